//! One HTTP exchange with the remote server.

use std::collections::BTreeMap;
use std::time::Duration;

use bytes::Bytes;
use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::{HeaderMap, Method, Request, Response, Uri};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use sump_client::FailureKind;
use sump_wire::secrets::Secrets;

use super::mishap::Mishap;
use crate::streamable::body::cause;
use crate::streamable::{EVENT_STREAM, JSON};

const CONNECT_TIME: Duration = Duration::from_secs(10);
/// Node and uvicorn close an idle connection after 5 s. A request that crosses the close fails,
/// and nobody can tell whether it ran.
const IDLE_TIME: Duration = Duration::from_secs(4);
/// Finds out that a silent stream's other end is gone.
const KEEPALIVE: Duration = Duration::from_secs(30);
const MOST_REDIRECTS: usize = 3;
const QUOTED_CHARS: usize = 200;

#[cfg(not(target_os = "macos"))]
type Connector = hyper_rustls::HttpsConnector<HttpConnector>;
#[cfg(target_os = "macos")]
type Connector = hyper_tls::HttpsConnector<HttpConnector>;

#[cfg(not(target_os = "macos"))]
fn with_tls(tcp: HttpConnector, is_needed: bool) -> Result<Connector, String> {
    use hyper_rustls::ConfigBuilderExt;

    #[allow(deprecated, reason = "the provider that is advised instead needs a large C build")]
    let ring = rustls::crypto::ring::default_provider();
    let config = rustls::ClientConfig::builder_with_provider(ring.into());
    let config = config.with_safe_default_protocol_versions().map_err(|e| e.to_string())?;
    let config = match is_needed {
        true => config.with_native_roots().map_err(|e| format!("cannot load certificates: {e}"))?,
        // Plain HTTP must work on a machine that has no certificates.
        false => config.with_root_certificates(rustls::RootCertStore::empty()),
    };
    let builder = hyper_rustls::HttpsConnectorBuilder::new();
    let builder = builder.with_tls_config(config.with_no_client_auth());
    Ok(builder.https_or_http().enable_http1().wrap_connector(tcp))
}

#[cfg(target_os = "macos")]
fn with_tls(tcp: HttpConnector, _is_needed: bool) -> Result<Connector, String> {
    Ok(Connector::new_with_connector(tcp))
}

pub struct Remote {
    client: Client<Connector, Full<Bytes>>,
    url: Uri,
    headers: HeaderMap,
    secrets: Secrets,
}

impl Remote {
    /// No error quotes the URL or a header's value: either may hold a key.
    pub fn new(url: &str, configured: &BTreeMap<String, String>) -> Result<Self, String> {
        let url: Uri = url.parse().map_err(|error| format!("`url` is not valid: {error}"))?;
        if !matches!(url.scheme_str(), Some("http" | "https")) {
            return Err("`url` must begin with http:// or https://".into());
        }
        if url.authority().is_some_and(|authority| authority.as_str().contains('@')) {
            return Err("`url` holds a user name: put an Authorization in `headers` instead".into());
        }
        let mut headers = HeaderMap::new();
        let agent = concat!("sump/", env!("CARGO_PKG_VERSION"));
        headers.insert(header::USER_AGENT, HeaderValue::from_static(agent));
        for (name, value) in configured {
            let bad = |part| format!("the header {name:?} has a {part} that HTTP does not allow");
            let name: HeaderName = name.parse().map_err(|_| bad("name"))?;
            headers.insert(name, value.trim().parse().map_err(|_| bad("value"))?);
        }
        // A server may echo `Bearer abc` or only `abc`, and likewise a key in the query.
        let words =
            configured.values().flat_map(|v| [v.as_str(), v.rsplit(' ').next().unwrap_or(v)]);
        let query = url.query().unwrap_or_default().split('&').filter_map(|p| p.split('=').nth(1));
        let secrets = Secrets::of(words.chain(query).map(|value| ("SECRET", value)));

        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(CONNECT_TIME));
        tcp.set_keepalive(Some(KEEPALIVE));
        let client = Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(IDLE_TIME)
            .build(with_tls(tcp, url.scheme_str() == Some("https"))?);
        Ok(Self { client, url, headers, secrets })
    }

    pub fn host(&self) -> &str {
        self.url.authority().map_or("", |authority| authority.as_str())
    }

    /// The start of something that the server said, fit for an error or a log.
    pub fn quote(&self, said: &[u8]) -> String {
        let masked = self.secrets.mask(said);
        let text = String::from_utf8_lossy(&masked);
        let words = text.split_whitespace().flat_map(|word| word.chars().chain([' ']));
        sump_wire::text::printable(words.take(QUOTED_CHARS).collect::<String>().trim()).into()
    }

    pub async fn send(
        &self,
        method: Method,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Incoming>, Mishap> {
        let mut request = Request::new(Full::new(body));
        *request.uri_mut() = self.url.clone();
        *request.headers_mut() = self.headers.clone();
        request.headers_mut().extend(headers);
        let mut accept = EVENT_STREAM;
        if method == Method::POST {
            accept = "application/json, text/event-stream";
            request.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(JSON));
        }
        request.headers_mut().insert(header::ACCEPT, HeaderValue::from_static(accept));
        *request.method_mut() = method;
        let mut redirects = 0..MOST_REDIRECTS;
        loop {
            let response = self.client.request(request.clone()).await.map_err(|error| {
                let cause = cause(&error);
                match error.is_connect() {
                    true => Mishap::unsent(
                        FailureKind::StartFailed,
                        format!("cannot be reached: {cause}."),
                    ),
                    false => Mishap::lost(format!("gave no answer: {cause}.")),
                }
            })?;
            match redirects.next().and_then(|_| self.moved_to(&response)) {
                Some(url) => *request.uri_mut() = url,
                None => return Ok(response),
            }
        }
    }

    /// Frameworks redirect `/mcp` to `/mcp/`. The headers follow to no other origin.
    fn moved_to(&self, response: &Response<Incoming>) -> Option<Uri> {
        matches!(response.status().as_u16(), 307 | 308).then_some(())?;
        let location = response.headers().get(header::LOCATION)?.to_str().ok()?;
        let origin = format!("{}://{}", self.url.scheme_str()?, self.host());
        let path = location.strip_prefix(&origin).unwrap_or(location);
        (path.starts_with('/') && !path.starts_with("//")).then_some(())?;
        format!("{origin}{path}").parse().ok()
    }
}
