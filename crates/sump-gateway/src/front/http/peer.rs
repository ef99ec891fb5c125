//! The other end of one connection.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::sync::Notify;

use super::profile_tokens::Holder;

#[derive(Clone)]
pub struct Peer {
    /// What the status and errors call it.
    pub label: Arc<str>,
    /// Whose token the current request has shown. `None` is the owner.
    pub holder: Option<Arc<Holder>>,
    close: Arc<Notify>,
}

impl Peer {
    pub fn new(address: SocketAddr) -> Self {
        Self { label: format!("http {address}").into(), holder: None, close: Arc::default() }
    }

    /// Sessions and parked calls belong to the token that began them. The owner has `None`.
    pub fn token_hash(&self) -> Option<&str> {
        self.holder.as_ref().map(|holder| holder.token.sha256.as_str())
    }

    /// No two open connections have the same.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.close).addr()
    }

    /// Closes the connection, even in the middle of a response.
    pub fn close(&self) {
        self.close.notify_one();
    }

    pub async fn close_requested(&self) {
        self.close.notified().await;
    }
}
