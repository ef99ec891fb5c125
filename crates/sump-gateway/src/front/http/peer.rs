//! The other end of one connection.

use std::net::SocketAddr;
use std::sync::Arc;

use tokio::sync::Notify;

#[derive(Clone)]
pub struct Peer {
    /// What the status and errors call it.
    pub label: Arc<str>,
    close: Arc<Notify>,
}

impl Peer {
    pub fn new(address: SocketAddr) -> Self {
        Self { label: format!("http {address}").into(), close: Arc::default() }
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
