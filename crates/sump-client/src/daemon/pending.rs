//! Calls that wait for a person's yes.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

/// A call that the daemon holds until a person approves or refuses it.
///
/// All of its text comes from clients and servers. Escape it before you show it.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct PendingCall {
    /// What it is approved or refused by.
    pub id: PendingId,
    /// Who made the call.
    pub client: String,
    /// The server's name in the config.
    pub server: String,
    /// The tool's name on that server.
    pub tool: String,
    /// The arguments, exactly as the server would get them.
    pub arguments: Box<RawValue>,
    /// `read`, `write` or `destructive`, if the daemon said.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub effect: Option<String>,
    /// Whether the effect was declared. A tool that declares none counts as destructive.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub annotated: Option<bool>,
}

/// Names a [`PendingCall`]. It displays as `sump approve` takes it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct PendingId(Value);

impl fmt::Display for PendingId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Value::String(id) => f.write_str(id),
            id => id.fmt(f),
        }
    }
}
