//! The conversations of `POST /api/ask`, by who holds them and what they call them.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use serde_json::Value;
use tokio::sync::{Mutex, Semaphore};
use tokio::time::{Instant, timeout};

use super::chat_process::{ChatProcess, Unanswered};
use super::peer::Peer;
use super::reply::Refusal;
use crate::sys::random::unguessable;

/// Each conversation is a process. A new one past this many ends the one that was used longest ago.
const MAX_CONVERSATIONS: usize = 16;
/// How long a new conversation waits for an ended one's process to go.
const ROOM_TIMEOUT: Duration = Duration::from_secs(5);

/// The hash of a profile's token, or `None` for the owner, and the conversation's name.
type Key = (Option<String>, String);

pub struct Conversations {
    open: Mutex<HashMap<Key, (ChatProcess, Instant)>>,
    /// A permit for each process, which may outlive its conversation to finish a call.
    processes: Arc<Semaphore>,
}

impl Default for Conversations {
    fn default() -> Self {
        Self { open: Mutex::default(), processes: Arc::new(Semaphore::new(MAX_CONVERSATIONS)) }
    }
}

impl Conversations {
    /// The assistant's reply. A sentence with no conversation stands alone, unless its reply needs
    /// a sequel, and then the reply names a new conversation.
    pub async fn say(
        &self,
        peer: &Peer,
        name: Option<String>,
        text: String,
    ) -> Result<Value, Refusal> {
        let is_named = name.is_some();
        let key = (peer.token_hash().map(str::to_owned), name.unwrap_or_else(unguessable));
        let process = self.process(peer, &key).await?;
        let answer = process.say(text).await;
        let goes_on =
            |reply: &Value| is_named || reply["outcome"] == "question" || reply["running"] == true;
        match answer {
            Ok(mut reply) if goes_on(&reply) => {
                reply["conversation"] = key.1.into();
                Ok(reply)
            }
            Ok(reply) => {
                self.open.lock().await.remove(&key);
                Ok(reply)
            }
            Err(Unanswered::Busy) => Err(Refusal::new(
                StatusCode::CONFLICT,
                "this conversation has not answered its last sentence yet",
            )),
            // The cause may quote the config, which is the owner's.
            Err(Unanswered::Ended(_)) if peer.holder.is_some() => {
                Err(Refusal::new(StatusCode::BAD_GATEWAY, "the assistant gave no reply"))
            }
            Err(Unanswered::Ended(cause)) => Err(Refusal::new(
                StatusCode::BAD_GATEWAY,
                format!("the assistant gave no reply: {cause}"),
            )),
        }
    }

    /// The late replies of a conversation, which its next response then lacks. `None` once it has
    /// ended and has no more.
    pub async fn take_late_replies(&self, peer: &Peer, name: String) -> Option<Vec<Value>> {
        let open = self.open.lock().await;
        let (process, _) = open.get(&(peer.token_hash().map(str::to_owned), name))?;
        let replies = process.take_late_replies();
        (!replies.is_empty() || !process.has_ended()).then_some(replies)
    }

    async fn process(&self, peer: &Peer, key: &Key) -> Result<ChatProcess, Refusal> {
        {
            let mut open = self.open.lock().await;
            open.retain(|_, (process, _)| !process.has_ended());
            if let Some((process, last_used)) = open.get_mut(key) {
                *last_used = Instant::now();
                return Ok(process.clone());
            }
            if self.processes.available_permits() == 0 {
                // A token's own go first, so that one token cannot easily end the others'.
                let idle = open.iter().filter(|it| it.1.0.is_idle());
                if let Some(oldest) =
                    idle.min_by_key(|it| (it.0.0 != key.0, it.1.1)).map(|it| it.0.clone())
                {
                    open.remove(&oldest);
                }
            }
        }
        let permit = timeout(ROOM_TIMEOUT, self.processes.clone().acquire_owned()).await;
        let permit = permit.ok().and_then(Result::ok);
        let permit = permit.ok_or_else(|| Refusal::busy("too many conversations are under way"))?;
        let mut open = self.open.lock().await;
        let start = || (ChatProcess::start(peer.holder.clone(), permit), Instant::now());
        Ok(open.entry(key.clone()).or_insert_with(start).0.clone())
    }
}
