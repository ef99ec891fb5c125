//! What is learnt about a server before the other checks run.

use std::time::Duration;

use serde_json::Value;
use sump_wire::era::Era;

/// What the first process showed, and every later check builds on.
pub struct ServerFacts {
    pub era: Era,
    pub tools: Vec<Value>,
    pub ready_in: Duration,
    /// The params of the tool call.
    pub call: Option<String>,
}

impl ServerFacts {
    /// The method and params of a request that makes the server do something.
    pub fn work(&self) -> (&str, &str) {
        self.call.as_ref().map_or(("tools/list", "{}"), |call| ("tools/call", call))
    }
}

/// A limit with room to spare for something that was measured to take `took`.
pub fn generous_limit(took: Duration) -> String {
    format!("{}s", (took * 4).as_secs() + 1)
}
