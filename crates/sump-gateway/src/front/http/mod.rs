//! The daemon's HTTP front: MCP, plain JSON routes and metrics, on the same router, queues and
//! limits as the socket.

mod api;
mod connection;
mod dashboard;
mod guard;
mod mcp;
mod metrics;
mod outlet;
mod reply;
mod session;
mod stateless;
mod token;

use std::collections::HashMap;
use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::http::{Request, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use bytes::Bytes;
use hyper::body::{Body, Incoming};
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use sump_client::Limits;
use sump_wire::{Kind, Message};
use tokio::net::TcpListener;
use tokio::sync::Mutex;

pub use connection::Connections;
pub use dashboard::login_link;
pub use token::load_token;

use crate::daemon::{Daemon, Link, Origin};
use crate::streamable::body::Budget;
use crate::streamable::mirror::Annotations;
use guard::Guard;
use reply::Refusal;

/// What all requests share.
struct Front {
    daemon: Daemon,
    guard: Guard,
    /// The bodies that are being read.
    requests: Budget,
    /// What clients have yet to read.
    responses: Budget,
    sessions: Mutex<HashMap<String, session::Session>>,
    parked: Mutex<stateless::Parked>,
    /// By server, from the lists that have passed.
    annotations: Mutex<HashMap<Option<Arc<str>>, Annotations>>,
}

/// Answers requests. Every route stands behind the guard, which knows the two that are open.
struct Routes {
    front: Arc<Front>,
    /// All but MCP, whose calls are spared a router's allocations.
    others: TowerToHyperService<Router>,
}

/// What status and errors call the other end of a connection.
#[derive(Clone)]
struct PeerLabel(Arc<str>);

impl Routes {
    fn new(front: Arc<Front>) -> Self {
        let others = Router::new()
            .route("/healthz", get("ok\n"))
            .route("/login", get(guard::log_in))
            .route("/api/login", post(guard::make_link))
            .route("/api/status", get(api::status))
            .route("/api/servers/{server}/restart", post(api::restart))
            .route("/api/servers/{server}/stop", post(api::stop))
            .route("/api/servers/{server}/tools/{tool}", post(api::call))
            .route("/metrics", get(metrics::serve))
            .merge(dashboard::routes())
            .fallback(async || reply::not_found("there is no such route; MCP is at /mcp".into()))
            .with_state(front.clone());
        Self { front, others: TowerToHyperService::new(others) }
    }

    async fn respond(&self, peer: &PeerLabel, mut request: Request<Incoming>) -> Response {
        let pass = match self.front.guard.admit(&request, &self.front.daemon.config()) {
            Ok(pass) => pass,
            Err(response) => return *response,
        };
        pass.sign(match mcp::addressee(request.uri().path()) {
            Some(server) => mcp::serve(&self.front, peer, server, request).await.into_response(),
            None => {
                request.extensions_mut().insert(peer.clone());
                self.others.call(request).await.into_response()
            }
        })
    }
}

/// Serves HTTP until the daemon stops. Without a token, the address must be on loopback.
pub async fn start(
    daemon: &Daemon,
    address: SocketAddr,
    token: Option<String>,
) -> io::Result<Connections> {
    let listener = TcpListener::bind(address).await.map_err(|error| {
        io::Error::new(error.kind(), format!("cannot serve HTTP on {address}: {error}"))
    })?;
    let address = listener.local_addr()?;
    daemon.note_http(address);
    match (&token, address.ip().is_loopback()) {
        (None, _) => daemon.say(
            "warning: with --no-auth, every user and program on this machine can call your servers",
        ),
        (Some(_), false) => {
            daemon.say("warning: HTTP is not encrypted; across a network, put TLS in front of it")
        }
        (Some(_), true) => {}
    }
    let file = daemon.home().token_file();
    let hint = token.as_ref().map(|_| format!(" (the token is in {})", file.display()));
    daemon.say(&format!("serving http://{address}/mcp{}", hint.unwrap_or_default()));
    let front = Front {
        daemon: daemon.clone(),
        guard: Guard::new(token, address),
        requests: Budget::default(),
        responses: Budget::default(),
        sessions: Mutex::default(),
        parked: Mutex::default(),
        annotations: Mutex::default(),
    };
    Ok(Connections::accept(listener, daemon.clone(), Routes::new(Arc::new(front))))
}

/// Who sent a request, and for which server. `None` is all as one.
struct Caller {
    peer: PeerLabel,
    server: Option<Arc<str>>,
    limits: Limits,
}

impl Front {
    fn caller(&self, peer: &PeerLabel, server: Option<Arc<str>>) -> Result<Caller, Refusal> {
        let limits = self.daemon.limits_for(server.as_deref()).map_err(reply::not_found)?;
        Ok(Caller { peer: peer.clone(), server, limits })
    }

    fn connect(&self, caller: &Caller) -> Result<Link, Refusal> {
        let (label, server) = (caller.peer.0.clone(), caller.server.clone());
        let origin = Origin { label, server, directory: None };
        self.daemon.connect(origin).map_err(reply::not_found)
    }

    /// How many sessions, and how many parked calls, may outlive their connections.
    fn most_kept(&self) -> usize {
        self.daemon.config().max_connections.div_ceil(4)
    }

    async fn read_body(
        &self,
        caller: &Caller,
        body: impl Body<Data = Bytes, Error: std::error::Error> + Unpin,
    ) -> Result<Bytes, Refusal> {
        let Limits { max_message, max_buffered, write_timeout, .. } = caller.limits;
        let budget = self.requests.resized(max_message, max_buffered / 2);
        let read = tokio::time::timeout(write_timeout, budget.read(body)).await.map_err(|_| {
            Refusal::new(
                StatusCode::REQUEST_TIMEOUT,
                "the body did not arrive within write_timeout",
            )
        })?;
        Ok(read?)
    }

    fn response_budget(&self, caller: &Caller) -> Budget {
        // A reply grows a little when it is translated.
        self.responses.resized(2 * caller.limits.max_message, caller.limits.max_buffered)
    }
}

/// Sends a request on a link that has no other, and waits for its reply.
async fn ask(link: &mut Link, request: Message) -> Message {
    let id = request.id().cloned();
    link.send(request);
    while let Some(message) = link.recv().await {
        if message.kind() == Kind::Response {
            return message;
        }
    }
    reply::cut_off().reply(id.as_ref())
}
