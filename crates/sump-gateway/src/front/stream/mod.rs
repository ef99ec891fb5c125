//! Streams of lines to and from a peer: its descriptors, and its messages.

mod endpoint;
mod stdio;

pub use endpoint::Endpoint;
pub use stdio::Stdio;
pub use sump_client::internal::READ_BYTES;
pub use sump_core::codec::{Incoming, Peer};
