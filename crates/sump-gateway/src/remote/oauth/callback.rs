//! Receives the browser when the provider sends it back with a code.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::Ipv4Addr;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use url::form_urlencoded;

use super::error::{LoginError, Step};

const PATH: &str = "/callback";
/// Browsers open connections that they never use. Past this many, all that are open get closed.
const MAX_CONNECTIONS: usize = 64;

/// The parameters with which the provider has answered.
pub type Answer = HashMap<String, String>;

/// The answer in an address that a browser was sent to, if it belongs to the login with `state`.
pub fn answer_in(address: &str, state: &str) -> Option<Answer> {
    let query = address.trim().split('#').next()?.split_once('?')?.1;
    let answer: Answer = form_urlencoded::parse(query.as_bytes()).into_owned().collect();
    (answer.get("state")? == state).then_some(answer)
}

pub struct Callback {
    listener: TcpListener,
    pub url: String,
}

impl Callback {
    /// Listens on `port`, or on any that is free.
    pub async fn listen(port: Option<u16>) -> Result<Self, LoginError> {
        let port = port.unwrap_or(0);
        let failed = |error| {
            Step::Authorization.failed(format!(
                "sump cannot listen on port {port}: {error}. Free it, or change `oauth.callback_port`."
            ))
        };
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.map_err(failed)?;
        let url = format!("http://{}{PATH}", listener.local_addr().map_err(failed)?);
        Ok(Self { listener, url })
    }

    /// Waits for the answer that has `state`. Any other request is turned away and ends nothing.
    pub async fn answer(&self, state: &str) -> Result<Answer, LoginError> {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                biased;
                Some(served) = connections.join_next() => {
                    if let Ok(Some(answer)) = served {
                        return Ok(answer);
                    }
                }
                accepted = self.listener.accept() => {
                    let (stream, _) = accepted.map_err(|error| Step::Authorization.failed(error))?;
                    if connections.len() >= MAX_CONNECTIONS {
                        connections.shutdown().await;
                    }
                    connections.spawn(serve(stream, state.to_owned()));
                }
            }
        }
    }
}

/// Answers one request. It returns only once the browser has its page, since sump may then exit.
async fn serve(stream: TcpStream, state: String) -> Option<Answer> {
    let (sender, mut received) = mpsc::channel(1);
    let respond = service_fn(|request: Request<_>| {
        let answer = answer_in(&request.uri().to_string(), &state);
        let (status, text) = match answer.filter(|_| request.uri().path() == PATH) {
            Some(answer) => {
                let _ = sender.try_send(answer);
                (
                    StatusCode::OK,
                    "sump has the answer. Close this page, and return to the terminal.",
                )
            }
            None => (StatusCode::BAD_REQUEST, "This is not the answer that sump is waiting for."),
        };
        let mut response = Response::new(text.to_owned());
        *response.status_mut() = status;
        std::future::ready(Ok::<_, Infallible>(response))
    });
    let mut server = http1::Builder::new();
    let _ = server.keep_alive(false).serve_connection(TokioIo::new(stream), respond).await;
    received.try_recv().ok()
}
