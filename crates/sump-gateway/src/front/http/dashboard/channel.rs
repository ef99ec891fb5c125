//! One stream of events for all that a page awaits from servers. A browser opens only six
//! connections to a host, so a page cannot spend one on each call.
//!
//! `GET /api/channel` opens the stream, whose first message names the channel. The page posts MCP
//! messages to `/api/channel/ID/SERVER`, or to `/api/channel/ID` for all servers as one. Each of
//! those gets a link, whose messages come as events named `from/SERVER` or `from/`. The links end
//! with the stream, which cancels their calls.

use std::collections::HashMap;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Extension, Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use futures_util::future::OptionFuture;
use sump_wire::{Kind, Message};
use tokio::sync::{Mutex, mpsc};

use crate::front::http::caller::Caller;
use crate::front::http::metered_link::MeteredLink;
use crate::front::http::peer::Peer;
use crate::front::http::reply::{self, Refusal};
use crate::front::http::response::{self, Accepts, ResponseSender};
use crate::front::http::state::Front;
use crate::front::http::unread::Unread;
use crate::front::http::{mcp, request_body};
use crate::sys::random::unguessable;

/// The hash of the token that opened a channel, or none for the owner, and the channel's id.
type Key = (Option<String>, String);

#[derive(Clone, Default)]
pub struct Channels(Arc<Mutex<HashMap<Key, Channel>>>);

struct Channel {
    stream: ResponseSender,
    /// The way to the task of each link, by its server.
    links: HashMap<Option<Arc<str>>, mpsc::Sender<Message>>,
}

pub async fn open(
    State(front): State<Arc<Front>>,
    Extension(channels): Extension<Channels>,
    Extension(peer): Extension<Peer>,
) -> Result<Response, Refusal> {
    let caller = Caller::new(&front.daemon, &peer, None)?;
    let (mut stream, receiver) = response::channel(&caller, &Unread::default(), Accepts::Events, 0);
    let id = unguessable();
    stream.send(&Message::notification("sump/channel", &format!(r#"{{"id":"{id}"}}"#)));
    let channel = Channel { stream: stream.clone(), links: HashMap::new() };
    let key = (peer.token_hash().map(String::from), id);
    channels.0.lock().await.insert(key.clone(), channel);
    tokio::spawn(async move {
        tokio::select! {
            () = stream.closed() => {}
            Some(()) = OptionFuture::from(peer.holder.as_ref().map(|it| it.revoked())) => {}
            // The stream then ends with its last link, once the daemon has finished the calls.
            () = front.daemon.stopping() => {}
        }
        channels.0.lock().await.remove(&key);
    });
    Ok(receiver.into_stream())
}

#[derive(serde::Deserialize)]
pub struct Address {
    channel: String,
    server: Option<String>,
}

pub async fn post(
    State(front): State<Arc<Front>>,
    Extension(channels): Extension<Channels>,
    Extension(peer): Extension<Peer>,
    Path(Address { channel, server }): Path<Address>,
    body: Body,
) -> Result<StatusCode, Refusal> {
    let caller = Caller::resolve(&front.daemon, &peer, server.map(Arc::from)).await?;
    let message = Message::parse(request_body::read(&caller, body).await?);
    let message = message.map_err(|invalid| Refusal::bad(invalid.reply()))?;
    mcp::check_method(&message)?;
    let ended = || reply::not_found("this page's connection has ended; try again");
    let link = {
        let mut channels = channels.0.lock().await;
        channels
            .get_mut(&(peer.token_hash().map(String::from), channel))
            .ok_or_else(ended)?
            .link(&caller)?
    };
    link.send(message).await.map_err(|_| ended())?;
    Ok(StatusCode::ACCEPTED)
}

impl Channel {
    fn link(&mut self, caller: &Caller) -> Result<mpsc::Sender<Message>, Refusal> {
        if let Some(inbox) = self.links.get(&caller.server) {
            return Ok(inbox.clone());
        }
        let link = caller.connect_as_guest()?;
        let name = format!("from/{}", caller.server.as_deref().unwrap_or_default());
        let stream = self.stream.branch(&name, link.unread());
        let (inbox, posted) = mpsc::channel(1);
        tokio::spawn(relay(link, posted, stream));
        self.links.insert(caller.server.clone(), inbox.clone());
        Ok(inbox)
    }
}

async fn relay(
    mut link: MeteredLink,
    mut posted: mpsc::Receiver<Message>,
    mut stream: ResponseSender,
) {
    loop {
        tokio::select! {
            Some(message) = posted.recv() => link.send(message),
            message = link.recv() => match message {
                Some(message) if stream.send(&message) || message.kind() == Kind::Notification => {}
                // The page would wait for ever for what was lost, so it is made to start anew.
                _ => {
                    stream.send(&Message::notification("sump/channel_ended", "{}"));
                    return;
                }
            },
            () = stream.closed() => return,
        }
    }
}
