//! The profiles' tokens, as the daemon knows them while `sump token` changes their file.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, OwnedMutexGuard, watch};

use super::reply::Refusal;
use crate::daemon::Daemon;
use crate::store::tokens::{self, Token, TokenFile};

/// What a revoked token has open ends within this time. Its next request is refused at once.
const RECHECK_EVERY: Duration = Duration::from_millis(500);
const READ_TIMEOUT: Duration = Duration::from_secs(5);

/// Whoever has shown one profile's token.
pub struct Holder {
    pub token: Token,
    is_revoked: watch::Sender<bool>,
}

impl Holder {
    pub async fn revoked(&self) {
        // The sender is a part of `self`, so the wait cannot fail.
        let _ = self.is_revoked.subscribe().wait_for(|is_revoked| *is_revoked).await;
    }
}

pub struct ProfileTokens(Arc<Mutex<Known>>);

struct Known {
    daemon: Daemon,
    /// By their hashes. How long a look-up takes tells nothing about a secret, only about its hash.
    holders: HashMap<String, Arc<Holder>>,
    /// When the last reading of the file began.
    read_at: Option<Instant>,
    problem: Option<String>,
    is_watched: bool,
}

impl ProfileTokens {
    pub fn new(daemon: Daemon) -> Self {
        let known = Known {
            daemon,
            holders: HashMap::new(),
            read_at: None,
            problem: None,
            is_watched: false,
        };
        Self(Arc::new(Mutex::new(known)))
    }

    /// Goes by the file as it is now, so a token works as soon as it is added, and no longer.
    pub async fn find(&self, secret: &str) -> Result<Option<Arc<Holder>>, Refusal> {
        if !secret.starts_with(tokens::PREFIX) {
            return Ok(None);
        }
        let known = tokio::time::timeout(READ_TIMEOUT, read(self.0.clone())).await.ok().flatten();
        let mut known = known.ok_or_else(|| Refusal::busy("the daemon cannot read its tokens"))?;
        let holder = known.holders.get(&tokens::hash(secret)).cloned();
        if holder.is_some() && !std::mem::replace(&mut known.is_watched, true) {
            tokio::spawn(watch_while_in_use(self.0.clone()));
        }
        Ok(holder)
    }
}

/// Notices a revocation while its token has a call or a stream open, and makes no new request.
async fn watch_while_in_use(known: Arc<Mutex<Known>>) {
    loop {
        tokio::time::sleep(RECHECK_EVERY).await;
        drop(read(known.clone()).await);
        let mut known = known.lock().await;
        known.is_watched = known.holders.values().any(|holder| Arc::strong_count(holder) > 1);
        if !known.is_watched {
            return;
        }
    }
}

/// Gives `None` if the file cannot be read. The reading thread holds the lock, so a stuck disk
/// costs one thread, and all who have waited for the lock share the next reading.
async fn read(known: Arc<Mutex<Known>>) -> Option<OwnedMutexGuard<Known>> {
    let asked_at = Instant::now();
    let mut known = known.lock_owned().await;
    if known.read_at.is_none_or(|read_at| read_at <= asked_at) {
        let read = move || {
            known.read();
            known
        };
        known = tokio::task::spawn_blocking(read).await.ok()?;
    }
    known.problem.is_none().then_some(known)
}

impl Known {
    fn read(&mut self) {
        self.read_at = Some(Instant::now());
        match TokenFile::of(self.daemon.home()).load() {
            Ok(tokens) => {
                self.problem = None;
                self.replace(tokens);
            }
            Err(error) => {
                let problem = format!("no profile's token is let in: {error}");
                if self.problem.as_ref() != Some(&problem) {
                    self.daemon.say(&problem);
                }
                self.problem = Some(problem);
            }
        }
    }

    fn replace(&mut self, tokens: Vec<Token>) {
        let mut before = std::mem::take(&mut self.holders);
        for token in tokens {
            let hash = token.sha256.clone();
            let is_unchanged = before.get(&hash).is_some_and(|holder| holder.token == token);
            let kept = if is_unchanged { before.remove(&hash) } else { None };
            let new = || Arc::new(Holder { token, is_revoked: watch::Sender::new(false) });
            self.holders.insert(hash, kept.unwrap_or_else(new));
        }
        for revoked in before.values() {
            revoked.is_revoked.send_replace(true);
        }
    }
}
