//! What `sump wrap` decides about tool calls: which are offered, which need a yes, and what the
//! history is told.
//!
//! [`WrapPolicy`] stands between the client and the supervisor, and sees every message that passes
//! either way. With no rule set it only watches.

mod client;
mod interface;
mod machine;
mod pending;
mod records;
mod rounds;
mod tools;

pub use interface::{Action, Settings, WrapRules};
pub use machine::WrapPolicy;
