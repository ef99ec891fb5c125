//! Streams of lines to and from a peer: its descriptors, and its messages.

mod endpoint;
mod peer;
mod stdio;

pub use endpoint::Endpoint;
pub use peer::{Incoming, Peer};
pub use stdio::Stdio;

/// The size of a pipe, so that one read can empty it.
pub const READ_BYTES: usize = 64 * 1024;
