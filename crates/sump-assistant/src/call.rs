//! A call that the assistant makes, and how it ends.

use std::fmt;

use serde::Serialize;
use serde_json::Value;
use sump_language::Arguments;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Call {
    pub server: String,
    pub tool: String,
    pub arguments: Arguments,
    /// The name under which the daemon lists the tool.
    #[serde(skip)]
    pub listed_name: String,
    /// Whether the daemon will want a yes for it.
    #[serde(skip)]
    pub asks: bool,
    /// Whether `confirm_by` keeps that yes for the owner.
    #[serde(skip)]
    pub asks_owner: bool,
    /// Whether it wants that yes only because nobody has said what the tool does.
    #[serde(skip)]
    pub is_unstated: bool,
    #[serde(skip)]
    pub is_read: bool,
}

/// As `sump call` takes it, and in full, since a person may say yes to it.
impl fmt::Display for Call {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.server, self.tool)?;
        let is_plain = |text: &str| {
            !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "_-./:*".contains(c))
        };
        for (name, value) in &self.arguments {
            match value {
                Value::String(text) if is_plain(text) => write!(f, " {name}={text}")?,
                value => write!(f, " {name}={value}")?,
            }
        }
        Ok(())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The tool's result, as text.
    Done(String),
    /// The tool or its server reported this error.
    Error(String),
    /// It needed a yes, and got a no or no answer.
    Refused,
    /// The server gave no answer.
    Failed { problem: String, may_have_run: bool },
}
