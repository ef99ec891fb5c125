//! The HTTP client, set up once for remote servers and for their logins.

use std::time::Duration;

use bytes::Bytes;
use reqwest::redirect::{Action, Attempt, Policy};
use reqwest::{Body, Client, Response};
use url::{Host, Url};

use crate::streamable::body::{Budget, Unread, cause};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// Node and uvicorn close an idle connection after 5 s. A request that crosses that close fails,
/// and nobody can tell whether it ran, so sump closes first.
const IDLE_TIMEOUT: Duration = Duration::from_secs(4);
/// TCP's probes find out that the other end of a silent stream is gone.
const KEEPALIVE: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 3;

/// A client for requests to the origin of `url`. It keeps that origin's cookies, and uses the proxy
/// that the environment names.
pub fn client_for(url: &Url) -> Result<Client, String> {
    let mut builder = Client::builder()
        .user_agent(concat!("sump/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(CONNECT_TIMEOUT)
        .pool_idle_timeout(IDLE_TIMEOUT)
        .tcp_keepalive(KEEPALIVE)
        .cookie_store(true)
        .referer(false)
        .retry(reqwest::retry::never())
        .redirect(Policy::custom(follow_within_origin));
    // Tokens may go unencrypted to this machine, and so they must not pass through a proxy.
    if url.scheme() == "http" && is_loopback(url) {
        builder = builder.no_proxy();
    }
    #[cfg(not(target_os = "macos"))]
    {
        builder = builder.tls_backend_preconfigured(super::tls::config(url.scheme() == "https")?);
    }
    builder.build().map_err(|error| cause(&error))
}

/// Frameworks redirect `/mcp` to `/mcp/`. Headers and bodies hold secrets, so they follow to no
/// other origin. Other redirects than 307 and 308 would turn a POST into a GET.
fn follow_within_origin(attempt: Attempt) -> Action {
    let stays = attempt.previous().iter().all(|url| url.origin() == attempt.url().origin());
    let keeps_method = matches!(attempt.status().as_u16(), 307 | 308);
    if stays && keeps_method && attempt.previous().len() <= MAX_REDIRECTS {
        attempt.follow()
    } else {
        attempt.stop()
    }
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

/// The host and port. That is all that sump shows of a URL, since the rest may hold a key.
pub fn host_of(url: &Url) -> &str {
    &url[url::Position::BeforeHost..url::Position::AfterPort]
}

/// Why a request failed, in words that do not hold its URL.
pub fn explain(error: reqwest::Error) -> String {
    let error = error.without_url();
    #[cfg(not(target_os = "macos"))]
    if super::tls::is_untrusted(&error) {
        return "its certificate is not trusted. If it is self-signed or your company's own, \
                name its file in SSL_CERT_FILE"
            .into();
    }
    cause(&error)
}

/// A whole body of at most `max_bytes`, counted after it is unpacked.
pub async fn read_body(response: Response, max_bytes: usize) -> Result<Bytes, Unread> {
    Budget::new(max_bytes, max_bytes).read(Body::from(response)).await
}
