//! The daemon's HTTP front: MCP, plain JSON routes, metrics and the dashboard, on the same router,
//! queues and limits as the socket.
//!
//! A request passes `connection`, then `guard`, and `routes` gives it to its handler. A handler that
//! reaches a server does so as a `Caller`, which opens a link to the router.

mod api;
mod approvals;
mod argument_headers;
mod ask;
mod caller;
mod chat_process;
mod connection;
mod conversations;
mod dashboard;
mod guard;
mod history;
mod login;
mod login_link;
mod mcp;
mod metered_link;
mod metrics;
mod parked;
mod peer;
mod profile_tokens;
mod reply;
mod request_body;
mod response;
mod routes;
mod session_task;
mod sessions;
mod state;
mod stateless;
mod token;
mod unread;

use std::io;
use std::net::SocketAddr;

pub use connection::Connections;
pub use login_link::login_link;
pub use token::load_token;

use crate::daemon::Daemon;
use guard::Guard;
use routes::Routes;
use state::Front;

/// Serves HTTP until the daemon stops. Without a token, the address must be on loopback.
pub async fn start(
    daemon: &Daemon,
    address: SocketAddr,
    token: Option<String>,
) -> io::Result<Connections> {
    let listener = connection::listen(address).map_err(|error| {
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
    let front = Front::new(daemon.clone(), Guard::new(daemon, token, address));
    Ok(Connections::accept(listener, daemon.clone(), Routes::new(front)))
}
