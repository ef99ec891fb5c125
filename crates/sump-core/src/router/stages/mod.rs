//! What the router does. The stages keep no state: they are functions over the [parts](super::parts).
//!
//! Every call takes one path:
//!
//! ```text
//! from_client ─► resolve ─► policy ─► cache ─► schedule ─► send ─► answers ─► finish
//! ```
//!
//! A call that must wait, for a list or a yes, is later sent down the path again from `resolve`.
//! So no check can be skipped by waiting.

mod address;
pub mod answers;
mod attach;
mod cache;
pub mod confirm;
pub mod deadlines;
pub mod deliver;
mod fetch;
mod finish;
pub mod from_client;
pub mod from_server;
mod jobs;
pub mod lifecycle;
mod listing;
pub mod memory;
mod opening;
mod policy;
mod record;
pub mod resolve;
pub mod retire;
pub mod roots;
mod schedule;
mod search;
pub mod send;
mod start;
pub mod status;
mod subscribe;
mod subscriptions;
mod tasks;
