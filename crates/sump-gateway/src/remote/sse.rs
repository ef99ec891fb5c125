//! The HTTP+SSE transport of 2024-11-05. One long GET carries all that the server says, replies
//! included, and its first event names the address to which messages are posted.

use std::sync::Arc;
use std::time::Duration;

use reqwest::Body;
use reqwest::header::HeaderMap;
use sump_client::FailureKind;
use sump_wire::Message;
use tokio::sync::oneshot;
use tokio::task::JoinHandle;
use url::Url;

use super::error::RemoteError;
use super::events::{Bookmark, Events};
use super::exchange::Link;
use crate::streamable::body::next_chunk;

/// A server of this transport sends its first event at once.
const ADDRESS_TIMEOUT: Duration = Duration::from_secs(10);

pub struct SseSession {
    link: Arc<Link>,
    post_url: Url,
}

impl SseSession {
    /// Also gives the task that reads the stream. The session ends with it, and it says why.
    pub async fn open(link: Arc<Link>) -> Result<(Self, JoinHandle<RemoteError>), RemoteError> {
        let response = link.endpoint.get_stream(HeaderMap::new(), None).await?;
        let (sender, address) = oneshot::channel();
        let reader = tokio::spawn(read_stream(link.clone(), response.into(), sender));
        let address = tokio::time::timeout(ADDRESS_TIMEOUT, address).await;
        let url = link.endpoint.url();
        let problem = match address.ok().and_then(Result::ok).map(|address| url.join(&address)) {
            Some(Ok(post_url)) if post_url.origin() == url.origin() => {
                return Ok((Self { link, post_url }, reader));
            }
            // The headers and tokens are for the configured origin alone.
            Some(_) => "wants messages posted to another origin, which sump refuses.",
            None => "sent no `endpoint` event, as a server of HTTP+SSE must. Check `url`.",
        };
        reader.abort();
        Err(RemoteError::not_run(FailureKind::StartFailed, problem))
    }

    /// Posts a message. Its reply comes in the stream.
    pub async fn send(&self, message: &Message) -> Result<(), RemoteError> {
        let response = self.link.endpoint.post(&self.post_url, HeaderMap::new(), message).await?;
        if response.status().is_success() {
            return Ok(());
        }
        Err(self.link.endpoint.read_refusal(response).await.0)
    }
}

async fn read_stream(link: Arc<Link>, body: Body, address: oneshot::Sender<String>) -> RemoteError {
    let ended = forward_events(&link, body, address).await;
    ended.err().unwrap_or_else(|| RemoteError::unanswered("closed its stream of events."))
}

async fn forward_events(
    link: &Link,
    mut body: Body,
    address: oneshot::Sender<String>,
) -> Result<(), RemoteError> {
    let (mut bookmark, mut address) = (Bookmark::default(), Some(address));
    let mut events = Events::new(&link.budget, &mut bookmark);
    while let Some(chunk) = next_chunk(&mut body).await? {
        let mut rest = &chunk[..];
        while let Some(data) = events.next(&mut rest)? {
            match events.last_name() {
                b"" | b"message" => drop(link.output.forward(data, None).await),
                b"endpoint" if let Some(address) = address.take() => {
                    let _ = address.send(String::from_utf8_lossy(&data).into_owned());
                }
                _ => {}
            }
        }
    }
    Ok(())
}
