//! Asks a daemon for a link that logs one browser in.

use std::error::Error;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Empty, Limited};
use hyper::Request;
use hyper::header::AUTHORIZATION;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde_json::Value;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 4096;

/// `address` is where the daemon listens.
pub async fn login_link(mut address: SocketAddr, token: &str) -> io::Result<String> {
    if address.ip().is_unspecified() {
        address.set_ip(match address {
            SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
        });
    }
    let site = format!("http://{address}");
    let path = tokio::time::timeout(ANSWER_TIMEOUT, ask_for_path(&site, token)).await;
    let path = path.unwrap_or_else(|_| Err(format!("no answer within {ANSWER_TIMEOUT:?}").into()));
    let path =
        path.map_err(|cause| io::Error::other(format!("cannot log in at {site}: {cause}")))?;
    Ok(site + &path)
}

async fn ask_for_path(site: &str, token: &str) -> Result<String, Box<dyn Error + Send + Sync>> {
    let request = Request::post(format!("{site}/api/login"))
        .header(AUTHORIZATION, format!("Bearer {token}"))
        .body(Empty::<Bytes>::new())?;
    let response = Client::builder(TokioExecutor::new()).build_http().request(request).await?;
    let body = Limited::new(response.into_body(), MAX_ANSWER_BYTES).collect().await?.to_bytes();
    let answer: Value = serde_json::from_slice(&body)?;
    match answer["path"].as_str() {
        Some(path) => Ok(path.to_owned()),
        None => Err(answer["error"]["message"].as_str().unwrap_or("it gave no link").into()),
    }
}
