//! MCP messages as bytes: framing, the JSON-RPC envelope, and the two eras. No I/O and no clock.
//!
//! This crate is internal to sump and may change in any release. Programs use `sump-client`.

mod framer;
mod id;
mod invalid;
mod kind;
mod line;
mod message;
mod outbox;
mod parsed;
mod parts;
mod scan;
mod skim;

pub mod batch;
pub mod code;
pub mod era;
pub mod meta;
pub mod paging;
pub mod raw;
pub mod resource;
pub mod secrets;
pub mod text;

pub use framer::{Frame, Framer};
pub use id::Id;
pub use invalid::Invalid;
pub use kind::Kind;
pub use line::Line;
pub use message::Message;
pub use outbox::Outbox;
pub use skim::{Envelope, SplitMessage};
