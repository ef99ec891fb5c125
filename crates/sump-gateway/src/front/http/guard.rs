//! Decides who gets in: by `Host`, by `Origin`, and by the token or the dashboard's cookie.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use axum::http::uri::Authority;
use axum::http::{Method, Request, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;
use tokio::sync::Mutex;

use super::Front;
use super::reply::{self, Refusal};
use crate::config::DaemonConfig;
use crate::sys::random::unguessable;

const CODE_TIME: Duration = Duration::from_secs(300);
const MOST_CODES: usize = 16;

pub struct Guard {
    /// `None` lets everybody in.
    token: Option<String>,
    /// `NAME=VALUE`. Browsers send a cookie to every port of a host, so it is not the token, and
    /// ends with this process.
    cookie: String,
    /// Unused login codes. A link gets into histories and process lists, so it is not the token.
    codes: Mutex<VecDeque<(String, Instant)>>,
    is_loopback: bool,
}

fn same(given: &str, secret: &str) -> bool {
    given.as_bytes().ct_eq(secret.as_bytes()).into()
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

impl Guard {
    pub fn new(token: Option<String>, address: SocketAddr) -> Self {
        Self {
            token,
            cookie: format!("sump-{}={}", address.port(), unguessable()),
            codes: Mutex::default(),
            is_loopback: address.ip().is_loopback(),
        }
    }

    /// A name is what a foreign site can point at this machine. A bare address is not.
    fn knows_host(&self, host: &str, config: &DaemonConfig) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let name = authority.host();
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        let is = |known: &str| known.eq_ignore_ascii_case(name) || known.eq_ignore_ascii_case(host);
        address.is_ok_and(|address| address.is_loopback() || !self.is_loopback)
            || is("localhost")
            || config.allowed_hosts.iter().any(|known| is(known))
    }

    fn check_place(&self, headers: &HeaderMap, config: &DaemonConfig) -> Result<(), Refusal> {
        let refuse = |header: &str, key: &str| {
            let problem = format!("this {header} is not allowed; to allow it, add it to {key}");
            Err(Refusal::new(StatusCode::FORBIDDEN, problem))
        };
        let host = text(headers, header::HOST).unwrap_or_default();
        if !self.knows_host(host, config) {
            return refuse("Host", "daemon.allowed_hosts");
        }
        let Some(origin) = text(headers, header::ORIGIN) else { return Ok(()) };
        let site = origin.strip_prefix("http://").or(origin.strip_prefix("https://"));
        let is_listed = |known: &String| known.trim_end_matches('/').eq_ignore_ascii_case(origin);
        match site.is_some_and(|site| site.eq_ignore_ascii_case(host))
            || config.allowed_origins.iter().any(is_listed)
        {
            true => Ok(()),
            false => refuse("Origin", "daemon.allowed_origins"),
        }
    }

    fn check_secret(&self, method: &Method, headers: &HeaderMap) -> Result<(), Refusal> {
        let Some(token) = &self.token else { return Ok(()) };
        let refuse = |problem| Err(Refusal::new(StatusCode::UNAUTHORIZED, problem));
        let bearer = text(headers, header::AUTHORIZATION)
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        if let Some((_, given)) = bearer {
            return if same(given.trim(), token) { Ok(()) } else { refuse("the token is wrong") };
        }
        let lines = headers.get_all(header::COOKIE).iter().map(|line| line.as_bytes());
        let has_cookie = lines
            .flat_map(|line| line.split(|byte| *byte == b';'))
            .any(|cookie| cookie.trim_ascii().ct_eq(self.cookie.as_bytes()).into());
        // A browser adds the cookie for any page, so a change must show which page asks for it.
        match has_cookie && (method.is_safe() || headers.contains_key(header::ORIGIN)) {
            true => Ok(()),
            false => refuse(
                "send \"Authorization: Bearer TOKEN\" with the contents of sump's token file, \
                 or log in with: sump dashboard",
            ),
        }
    }

    /// Stands before every route. A request that may not pass gets its response here.
    pub fn admit<B>(
        &self,
        request: &Request<B>,
        config: &DaemonConfig,
    ) -> Result<Pass, Box<Response>> {
        let (method, headers, path) = (request.method(), request.headers(), request.uri().path());
        // A load balancer's probe has any `Host`, and learns nothing.
        if path == "/healthz" {
            return Ok(Pass { origin: None, is_stranger: true });
        }
        self.check_place(headers, config).map_err(|refusal| closing(refusal.into_response()))?;
        let pass = Pass { origin: headers.get(header::ORIGIN).cloned(), is_stranger: true };
        match (method, path) {
            (&Method::OPTIONS, _) => Err(pass.sign(preflight(headers)).into()),
            (_, "/login") => Ok(pass),
            _ => match self.check_secret(method, headers) {
                Ok(()) => Ok(Pass { is_stranger: false, ..pass }),
                Err(refusal) => {
                    let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
                    Err(pass.sign((challenge, refusal).into_response()).into())
                }
            },
        }
    }
}

/// What the response to a request that was let in must say besides.
pub struct Pass {
    origin: Option<HeaderValue>,
    is_stranger: bool,
}

impl Pass {
    pub fn sign(self, mut response: Response) -> Response {
        let headers = response.headers_mut();
        headers
            .insert(header::X_CONTENT_TYPE_OPTIONS, const { HeaderValue::from_static("nosniff") });
        headers
            .entry(header::CACHE_CONTROL)
            .or_insert(const { HeaderValue::from_static("no-store") });
        if let Some(origin) = self.origin {
            headers.insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
            let exposed = HeaderValue::from_static("mcp-session-id, retry-after");
            headers.insert(header::ACCESS_CONTROL_EXPOSE_HEADERS, exposed);
        }
        if self.is_stranger { closing(response) } else { response }
    }
}

/// Whoever has not shown the secret may not keep a connection.
fn closing(response: Response) -> Response {
    ([(header::CONNECTION, "close")], response).into_response()
}

fn preflight(asked: &HeaderMap) -> Response {
    let mut allowed = HeaderMap::new();
    let methods = HeaderValue::from_static("GET, POST, DELETE");
    allowed.insert(header::ACCESS_CONTROL_ALLOW_METHODS, methods);
    if let Some(headers) = asked.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
        allowed.insert(header::ACCESS_CONTROL_ALLOW_HEADERS, headers.clone());
    }
    (StatusCode::NO_CONTENT, allowed).into_response()
}

/// `POST /api/login`: the path of a link that logs one browser in.
pub async fn make_link(State(front): State<Arc<Front>>) -> Response {
    let code = unguessable();
    let path = format!("/login?code={code}");
    let mut codes = front.guard.codes.lock().await;
    codes.truncate(MOST_CODES - 1);
    codes.push_front((code, Instant::now() + CODE_TIME));
    reply::json(StatusCode::OK, serde_json::json!({"path": path}).to_string())
}

/// `GET /login?code=…`
pub async fn log_in(State(front): State<Arc<Front>>, uri: Uri) -> Result<Response, Refusal> {
    let given = uri.query().and_then(|query| query.strip_prefix("code=")).unwrap_or_default();
    let mut codes = front.guard.codes.lock().await;
    let at = codes.iter().position(|(code, until)| same(given, code) && Instant::now() < *until);
    let problem = "this link was already used or has expired; get another with: sump dashboard";
    at.and_then(|at| codes.remove(at)).ok_or(Refusal::new(StatusCode::UNAUTHORIZED, problem))?;
    let cookie = format!("{}; Path=/; HttpOnly; SameSite=Lax", front.guard.cookie);
    let headers = [(header::SET_COOKIE, cookie), (header::LOCATION, "/".into())];
    Ok((StatusCode::SEE_OTHER, headers).into_response())
}
