//! Streams of lines to and from a peer: its descriptors, and its messages.

mod endpoint;
mod peer;
mod stdio;

pub use endpoint::Endpoint;
pub use peer::{Incoming, Peer};
pub use stdio::Stdio;
pub use sump_client::internal::READ_BYTES;
