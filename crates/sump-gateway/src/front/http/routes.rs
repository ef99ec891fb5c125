//! The table of routes. Every route stands behind the guard, which knows the two that are open.

use std::sync::Arc;

use axum::Router;
use axum::http::Request;
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use hyper::body::Incoming;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;

use super::peer::Peer;
use super::state::Front;
use super::{api, ask, dashboard, login, mcp, metrics, reply};

pub struct Routes {
    front: Arc<Front>,
    /// Every route but MCP, whose calls are spared the allocations of axum's router.
    others: TowerToHyperService<Router>,
}

impl Routes {
    pub fn new(front: Front) -> Self {
        let front = Arc::new(front);
        let others = Router::new()
            .route("/healthz", get("ok\n"))
            .route("/login", get(login::log_in))
            .route("/api/login", post(login::make_link))
            .route("/api/ask", post(ask::ask))
            .route("/api/status", get(api::status))
            .route("/api/servers/{server}/restart", post(api::restart))
            .route("/api/servers/{server}/stop", post(api::stop))
            .route("/api/servers/{server}/tools/{tool}", post(api::call))
            .route("/metrics", get(metrics::serve))
            .merge(dashboard::routes())
            .fallback(async || reply::not_found("there is no such route; MCP is at /mcp"))
            .with_state(front.clone());
        Self { front, others: TowerToHyperService::new(others) }
    }

    /// A handler gets the peer as `Extension<Peer>`.
    pub async fn respond(&self, peer: &Peer, mut request: Request<Incoming>) -> Response {
        let pass = match self.front.guard.admit(&request, &self.front.daemon.config()) {
            Ok(pass) => pass,
            Err(response) => return *response,
        };
        pass.add_headers(match mcp::addressee(request.uri().path()) {
            Some(server) => mcp::serve(&self.front, peer, server, request).await.into_response(),
            None => {
                request.extensions_mut().insert(peer.clone());
                self.others.call(request).await.into_response()
            }
        })
    }
}
