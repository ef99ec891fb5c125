//! Counts the bytes that were made into responses for one client, and that it has not yet read.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Waker};

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::peer::Peer;

/// A large body is written in chunks of this size, so that the count falls while it is read.
pub const CHUNK_BYTES: usize = 64 * 1024;

/// A body up to this size is not counted. A connection has only one at a time in each direction,
/// so `max_connections` bounds them.
pub const UNCOUNTED_BYTES: usize = 8 * 1024;

/// A cheap handle. The client may have several connections, if it has a session.
#[derive(Clone, Default)]
pub struct Unread(Arc<Mutex<Counts>>);

#[derive(Default)]
struct Counts {
    total: usize,
    by_peer: FxHashMap<usize, (Peer, usize)>,
    watcher: Option<Waker>,
}

impl Unread {
    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Cuts `bytes` into chunks without copying them. Each counts until it is dropped, which hyper
    /// does once it is written.
    pub fn count(&self, peer: &Peer, mut bytes: Bytes, chunks: &mut Vec<Bytes>) {
        if bytes.is_empty() {
            return;
        }
        let mut counts = self.counts();
        counts.total += bytes.len();
        counts.by_peer.entry(peer.id()).or_insert_with(|| (peer.clone(), 0)).1 += bytes.len();
        drop(counts);
        while !bytes.is_empty() {
            let bytes = bytes.split_to(bytes.len().min(CHUNK_BYTES));
            chunks.push(Bytes::from_owner(Chunk { bytes, unread: self.clone(), peer: peer.id() }));
        }
    }

    /// Gives the total, and has the task woken when it falls.
    pub fn watch(&self, cx: &Context<'_>) -> usize {
        let mut counts = self.counts();
        if counts.total > 0 {
            counts.watcher = Some(cx.waker().clone());
        }
        counts.total
    }

    pub fn total(&self) -> usize {
        self.counts().total
    }

    pub fn of(&self, peer: &Peer) -> usize {
        self.counts().by_peer.get(&peer.id()).map_or(0, |(_, bytes)| *bytes)
    }

    /// Closes the connections that have more than `bytes` unread, which frees their bytes.
    pub fn close_peers_above(&self, bytes: usize) {
        for (peer, _) in self.counts().by_peer.values().filter(|(_, unread)| *unread > bytes) {
            peer.close();
        }
    }
}

struct Chunk {
    bytes: Bytes,
    unread: Unread,
    peer: usize,
}

impl AsRef<[u8]> for Chunk {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        let mut counts = self.unread.counts();
        counts.total -= self.bytes.len();
        if let Some((_, bytes)) = counts.by_peer.get_mut(&self.peer) {
            *bytes -= self.bytes.len();
            if *bytes == 0 {
                counts.by_peer.remove(&self.peer);
            }
        }
        if let Some(watcher) = counts.watcher.take() {
            watcher.wake();
        }
    }
}
