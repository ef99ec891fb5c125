//! Requests to addresses that a server has named. Neither they nor their answers are trusted.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{ACCEPT, HeaderMap, HeaderValue};
use reqwest::{Method, StatusCode};
use url::Url;

use crate::remote::http::{self, host_of, is_loopback};
use crate::remote::mask::Mask;
use crate::remote::settings::Settings;
use crate::streamable::JSON;
use crate::streamable::body::Unread;

pub const FETCH_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_BODY_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct Fetcher {
    pub mask: Arc<Mask>,
    /// A server elsewhere must not be able to send sump to a service of this machine.
    allows_loopback: bool,
}

pub struct Fetched {
    pub status: StatusCode,
    pub body: Bytes,
}

impl Fetcher {
    pub fn new(settings: &Settings, mask: Arc<Mask>) -> Self {
        let issuer = settings.oauth.issuer.as_ref().and_then(|issuer| Url::parse(issuer).ok());
        Self { mask, allows_loopback: issuer.iter().chain([&settings.url]).any(is_loopback) }
    }

    /// The address as a URL, if it may be fetched or opened in a browser.
    pub fn check(&self, address: &str) -> Result<Url, String> {
        let shown = || self.mask.quote(address.as_bytes());
        let url = Url::parse(address).map_err(|_| format!("\"{}\" is not a URL", shown()))?;
        match (url.scheme(), is_loopback(&url)) {
            ("https", false) => Ok(url),
            ("https" | "http", true) if self.allows_loopback => Ok(url),
            ("https" | "http", true) => {
                Err(format!("\"{}\" is on this machine, and the server is not", shown()))
            }
            _ => Err(format!("\"{}\" does not begin with https://", shown())),
        }
    }

    pub async fn get(&self, address: &str) -> Result<Fetched, String> {
        self.send(Method::GET, address, HeaderMap::new(), Vec::new()).await
    }

    pub async fn send(
        &self,
        method: Method,
        address: &str,
        mut headers: HeaderMap,
        body: Vec<u8>,
    ) -> Result<Fetched, String> {
        let url = self.check(address)?;
        let host = host_of(&url);
        headers.insert(ACCEPT, HeaderValue::from_static(JSON));
        let request = http::client_for(&url)?.request(method, url.clone());
        let response = request.headers(headers).body(body).timeout(FETCH_TIMEOUT).send().await;
        let response =
            response.map_err(|error| format!("{host} gave no answer: {}", http::explain(error)))?;
        let status = response.status();
        match http::read_body(response, MAX_BODY_BYTES).await {
            Ok(body) => Ok(Fetched { status, body }),
            Err(Unread::Broken(cause)) => Err(format!("{host} broke off its answer: {cause}")),
            Err(_) => Err(format!("{host} sent more than 1 MiB")),
        }
    }

    /// An unwelcome answer in words, as in "HTTP 403 Forbidden: not allowed".
    pub fn describe(&self, fetched: &Fetched) -> String {
        let said = self.mask.quote(&fetched.body);
        format!("HTTP {}{}{said}", fetched.status, if said.is_empty() { "" } else { ": " })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_https_is_allowed_and_loopback_only_for_a_server_that_is_there() {
        for allows_loopback in [false, true] {
            let fetcher = Fetcher { mask: Arc::default(), allows_loopback };
            assert!(fetcher.check("https://example.com/a").is_ok());
            for local in ["http://localhost:1/a", "http://127.0.0.2/", "https://[::1]/"] {
                assert_eq!(fetcher.check(local).is_ok(), allows_loopback, "{local}");
            }
            for bad in ["http://example.com/", "http://localhost.example.com/", "file:///a", "-a"] {
                assert!(fetcher.check(bad).is_err(), "{bad}");
            }
        }
    }
}
