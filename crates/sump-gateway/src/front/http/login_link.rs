//! Asks a daemon for a link that logs one browser in.

use std::error::Error;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::Request;
use hyper::header::AUTHORIZATION;
use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use serde_json::{Value, json};

const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: usize = 4096;

/// `address` is where the daemon listens, and `token` is the owner's. With a profile's token, the
/// browser gets only what that token reaches.
pub async fn login_link(
    mut address: SocketAddr,
    token: &str,
    profile_token: Option<&str>,
) -> io::Result<String> {
    if address.ip().is_unspecified() {
        address.set_ip(match address {
            SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
            SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
        });
    }
    let site = format!("http://{address}");
    let path =
        tokio::time::timeout(ANSWER_TIMEOUT, ask_for_path(&site, token, profile_token)).await;
    let path = path.unwrap_or_else(|_| Err(format!("no answer within {ANSWER_TIMEOUT:?}").into()));
    let path =
        path.map_err(|cause| io::Error::other(format!("cannot log in at {site}: {cause}")))?;
    Ok(site + &path)
}

async fn ask_for_path(
    site: &str,
    token: &str,
    profile_token: Option<&str>,
) -> Result<String, Box<dyn Error + Send + Sync>> {
    let body = profile_token.map(|token| json!({"token": token}).to_string()).unwrap_or_default();
    let request = Request::post(format!("{site}/api/login"))
        .header(AUTHORIZATION, format!("Bearer {token}"))
        .body(Full::<Bytes>::from(body))?;
    let response = Client::builder(TokioExecutor::new()).build_http().request(request).await?;
    let body = Limited::new(response.into_body(), MAX_ANSWER_BYTES).collect().await?.to_bytes();
    let answer: Value = serde_json::from_slice(&body)?;
    match answer["path"].as_str() {
        // An older daemon ignores the body, and its link would make the browser the owner.
        Some(_) if profile_token.is_some() && answer["profile"].is_null() => {
            Err("this daemon has no logins for profiles; run: sump serve --replace".into())
        }
        Some(path) => Ok(path.to_owned()),
        None => Err(answer["error"]["message"].as_str().unwrap_or("it gave no link").into()),
    }
}
