//! Decides who gets in: by `Host`, by `Origin`, and by a token or the dashboard's cookie.

use std::collections::VecDeque;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::header::{self, HeaderMap, HeaderName, HeaderValue};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;
use tokio::sync::Mutex;

use super::profile_tokens::{Holder, ProfileTokens};
use super::reply::Refusal;
use crate::config::DaemonConfig;
use crate::daemon::Daemon;
use crate::sys::random::unguessable;

const CODE_LIFETIME: Duration = Duration::from_secs(300);
/// Browsers keep no cookie for longer.
const PROFILE_COOKIE_SECONDS: u32 = 400 * 24 * 60 * 60;
const MAX_CODES: usize = 16;

pub struct Guard {
    /// The owner's. `None` takes everybody for the owner.
    token: Option<String>,
    profile_tokens: ProfileTokens,
    /// Browsers send a cookie to every port of a host, so its name holds the port.
    cookie_name: String,
    /// The value of the owner's cookie. For the same reason it is not the token, and ends with this
    /// process. The value of a profile's cookie is a token of that profile.
    owners_cookie: String,
    /// The unused ones, the newest first.
    codes: Mutex<VecDeque<LoginCode>>,
    is_loopback: bool,
}

/// A link gets into histories and process lists, so it holds this code in place of a secret.
struct LoginCode {
    code: String,
    expires_at: Instant,
    /// The `Set-Cookie` header that it is traded for.
    cookie: String,
}

fn same(given: &str, secret: &str) -> bool {
    given.as_bytes().ct_eq(secret.as_bytes()).into()
}

fn text(headers: &HeaderMap, name: HeaderName) -> Option<&str> {
    headers.get(name).map(|value| value.to_str().unwrap_or_default())
}

impl Guard {
    pub fn new(daemon: &Daemon, token: Option<String>, address: SocketAddr) -> Self {
        Self {
            token,
            profile_tokens: ProfileTokens::new(daemon.clone()),
            cookie_name: format!("sump-{}", address.port()),
            owners_cookie: unguessable(),
            codes: Mutex::default(),
            is_loopback: address.ip().is_loopback(),
        }
    }

    /// Makes a code that logs one browser in as the owner.
    pub async fn owners_login_code(&self) -> String {
        self.add_login_code(&self.owners_cookie, "").await
    }

    /// Makes a code that logs one browser in with a profile's token, and gives that profile too.
    pub async fn profiles_login_code(&self, token: &str) -> Result<(String, String), Refusal> {
        let refuse = |problem| Refusal::new(StatusCode::BAD_REQUEST, problem);
        if self.token.is_none() {
            return Err(refuse("with --no-auth everybody is the owner, so no login has a profile"));
        }
        let holder = self.profile_tokens.find(token).await?;
        let holder = holder.ok_or_else(|| refuse("there is no such token of a profile"))?;
        let code = self.add_login_code(token, &format!("; Max-Age={PROFILE_COOKIE_SECONDS}")).await;
        Ok((code, holder.token.profile.clone()))
    }

    async fn add_login_code(&self, secret: &str, lifetime: &str) -> String {
        let (code, expires_at) = (unguessable(), Instant::now() + CODE_LIFETIME);
        let cookie =
            format!("{}={secret}; Path=/; HttpOnly; SameSite=Lax{lifetime}", self.cookie_name);
        let mut codes = self.codes.lock().await;
        codes.truncate(MAX_CODES - 1);
        codes.push_front(LoginCode { code: code.clone(), expires_at, cookie });
        code
    }

    /// Uses a code up, and gives the value of the `Set-Cookie` header that it earns.
    pub async fn redeem_login_code(&self, given: &str) -> Option<String> {
        let mut codes = self.codes.lock().await;
        let at =
            codes.iter().position(|it| same(given, &it.code) && Instant::now() < it.expires_at)?;
        codes.remove(at).map(|used| used.cookie)
    }

    /// The values of this daemon's cookie. Other services' cookies may be any bytes.
    fn cookies<'a>(&self, headers: &'a HeaderMap) -> Vec<&'a str> {
        let lines = headers.get_all(header::COOKIE).iter().map(HeaderValue::as_bytes);
        let cookies = lines.flat_map(|line| line.split(|byte| *byte == b';'));
        let pairs = cookies.filter_map(|it| str::from_utf8(it.trim_ascii()).ok()?.split_once('='));
        pairs.filter(|(name, _)| *name == self.cookie_name).map(|(_, value)| value).collect()
    }

    /// A foreign site can point a name of its own at this machine, so names must be known. It
    /// cannot do that with a bare address.
    fn knows_host(&self, host: &str, config: &DaemonConfig) -> bool {
        let Ok(authority) = host.parse::<Authority>() else { return false };
        let name = authority.host();
        let address = name.trim_matches(['[', ']']).parse::<IpAddr>();
        let is = |known: &str| known.eq_ignore_ascii_case(name) || known.eq_ignore_ascii_case(host);
        address.is_ok_and(|address| address.is_loopback() || !self.is_loopback)
            || is("localhost")
            || config.allowed_hosts.iter().any(|known| is(known))
    }

    fn check_host_and_origin(
        &self,
        headers: &HeaderMap,
        config: &DaemonConfig,
    ) -> Result<(), Refusal> {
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
        let is_own = site.is_some_and(|site| site.eq_ignore_ascii_case(host));
        if is_own || config.allowed_origins.iter().any(is_listed) {
            return Ok(());
        }
        refuse("Origin", "daemon.allowed_origins")
    }

    /// Gives the holder of a profile's token, or `None` for the owner.
    async fn identify(
        &self,
        method: &Method,
        headers: &HeaderMap,
    ) -> Result<Option<Arc<Holder>>, Refusal> {
        let refuse = |problem| Err(Refusal::new(StatusCode::UNAUTHORIZED, problem));
        let bearer = text(headers, header::AUTHORIZATION)
            .and_then(|value| value.split_once(' '))
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
            .map(|(_, given)| given.trim());
        if let Some(given) = bearer {
            if self.token.as_ref().is_some_and(|token| same(given, token)) {
                return Ok(None);
            }
            return match self.profile_tokens.find(given).await? {
                None if self.token.is_some() => refuse("the token is wrong, or was revoked"),
                holder => Ok(holder),
            };
        }
        if self.token.is_none() {
            return Ok(None);
        }
        // A browser adds the cookie for any page, so a change must show which page asks for it.
        if method.is_safe() || headers.contains_key(header::ORIGIN) {
            let cookies = self.cookies(headers);
            if cookies.iter().any(|given| same(given, &self.owners_cookie)) {
                return Ok(None);
            }
            if let Some(given) = cookies.first() {
                return match self.profile_tokens.find(given).await? {
                    None => refuse("this login has ended; the owner can give a new one"),
                    holder => Ok(holder),
                };
            }
        }
        refuse(
            "send \"Authorization: Bearer TOKEN\" with the contents of sump's token file, \
             or log in with: sump dashboard",
        )
    }

    /// Stands before every route. A request that may not pass gets its response here.
    pub async fn admit(
        &self,
        request: &Parts,
        config: &DaemonConfig,
    ) -> Result<Pass, Box<Response>> {
        let (method, headers, path) = (&request.method, &request.headers, request.uri.path());
        // A load balancer's probe has any `Host`, and learns nothing.
        if path == "/healthz" {
            return Ok(Pass { origin: None, access: Access::Stranger });
        }
        self.check_host_and_origin(headers, config)
            .map_err(|refusal| closing(refusal.into_response()))?;
        let pass = Pass { origin: headers.get(header::ORIGIN).cloned(), access: Access::Stranger };
        match (method, path) {
            (&Method::OPTIONS, _) => Err(pass.add_headers(preflight(headers)).into()),
            (_, "/login") => Ok(pass),
            _ => match self.identify(method, headers).await {
                Ok(holder) => {
                    Ok(Pass { access: holder.map_or(Access::Owner, Access::Token), ..pass })
                }
                Err(refusal) => {
                    let challenge = [(header::WWW_AUTHENTICATE, "Bearer")];
                    Err(pass.add_headers((challenge, refusal).into_response()).into())
                }
            },
        }
    }
}

/// What a request has shown.
pub enum Access {
    /// Nothing, which is enough for the two open routes.
    Stranger,
    Token(Arc<Holder>),
    Owner,
}

/// Whom a request that was let in comes from, and what its response must say besides.
pub struct Pass {
    origin: Option<HeaderValue>,
    pub access: Access,
}

impl Pass {
    pub fn add_headers(self, mut response: Response) -> Response {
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
        if matches!(self.access, Access::Stranger) { closing(response) } else { response }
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
