//! What a tool call may do, and whether a person must say yes first. The daemon and `wrap` share it.
//!
//! [`ToolCall::of`] tells which tool a request names. [`ToolPolicy`] holds what the config says
//! about that tool for one caller. [`Question`] is what a person is asked.

mod effect;
mod json;
mod profile;
mod question;
pub mod refusal;
mod rules;
mod tool_call;

pub use effect::Effect;
pub(crate) use json::canonical;
pub use json::canonical as canonical_json;
pub use json::mask_secret_members;
pub use profile::{Profile, ToolPattern};
pub use question::{Question, accepts_forms, inert, is_yes};
pub use rules::{
    CACHED_WRITE, Caller, Confirm, ConfirmBy, HistoryLevel, Keyword, Rules, ToolPolicy,
};
pub use tool_call::{BadCall, ToolCall};
