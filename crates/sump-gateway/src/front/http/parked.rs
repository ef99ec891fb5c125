//! Keeps the link of a stateless call that was answered with `input_required`, until its retry
//! comes in another POST.

use std::collections::HashMap;
use std::sync::Arc;

use sump_core::bridge;
use sump_wire::Message;
use tokio::sync::{Mutex, oneshot};

use super::caller::Caller;
use super::metered_link::MeteredLink;
use super::reply;
use super::response::ResponseSender;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    server: Option<Arc<str>>,
    token_hash: Option<String>,
    request_state: String,
}

impl Key {
    fn new(caller: &Caller, request_state: String) -> Self {
        let token_hash = caller.peer.token_hash().map(str::to_owned);
        Self { server: caller.server.clone(), token_hash, request_state }
    }
}

/// Asks the task that holds a link to hand it over.
type Claim = oneshot::Sender<oneshot::Sender<MeteredLink>>;

#[derive(Default)]
pub struct ParkedCalls(Mutex<HashMap<Key, Claim>>);

impl ParkedCalls {
    pub async fn count(&self) -> usize {
        self.0.lock().await.len()
    }

    /// Sends `result`, which has this state, and holds the link until the retry claims it. If no
    /// retry comes in time, the link is dropped, which cancels the call.
    pub async fn park(
        &self,
        caller: &Caller,
        mut link: MeteredLink,
        state: String,
        result: &Message,
        mut response: ResponseSender,
    ) {
        let key = Key::new(caller, state);
        let (claim, claimed) = oneshot::channel();
        let mut table = self.0.lock().await;
        if table.len() >= caller.max_kept() {
            let failure = reply::busy("too many calls wait for input").maybe_delivered();
            response.send(&failure.reply(result.id()));
            return;
        }
        table.insert(key.clone(), claim);
        drop(table);
        let was_sent = response.send(result);
        drop(response);
        // The client may be asking a person for a yes, which can take longer than a call may.
        let wait = caller.limits.timeout.max(caller.limits.confirm_timeout);
        let retry = tokio::select! {
            retry = tokio::time::timeout(wait, claimed), if was_sent => retry.ok(),
            () = async { while link.recv().await.is_some() {} }, if was_sent => None,
            else => None,
        };
        if let Some(Ok(retry)) = retry {
            let _ = retry.send(link);
        }
        self.0.lock().await.remove(&key);
    }

    /// The link of the call that `retry` resumes, if it is one.
    pub async fn claim(&self, caller: &Caller, retry: &Message) -> Option<MeteredLink> {
        let key = Key::new(caller, bridge::parked_state(retry)?);
        let (sender, link) = oneshot::channel();
        self.0.lock().await.remove(&key)?.send(sender).ok()?;
        link.await.ok()
    }
}
