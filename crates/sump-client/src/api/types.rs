//! What servers say, as types. Each keeps the members that it has no field for.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sump_core::router::{ASKS, EFFECT};

/// A tool that a server offers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Tool {
    /// What it is called by.
    pub name: String,
    /// What it does.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// The JSON Schema of its arguments.
    #[serde(default)]
    pub input_schema: Value,
    /// Its other members, such as `title`, `annotations` and `outputSchema`.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

impl Tool {
    /// `read`, `write` or `destructive`, as the daemon judges the tool. Only a
    /// [guest](crate::Attach::guest) is told.
    pub fn effect(&self) -> Option<&str> {
        self.other.get("_meta")?.get(EFFECT)?.as_str()
    }

    /// Whether the daemon will hold a call to it until a person says yes. Only a guest is told.
    pub fn asks(&self) -> bool {
        self.other.get("_meta").is_some_and(|meta| meta[ASKS] == true)
    }
}

/// A whole list, with what the daemon says of it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct List<T> {
    /// The items of all its pages.
    pub items: Vec<T>,
    /// Each server, or `SERVER__TOOL`, that the daemon had to leave out, with the reason.
    pub missing: BTreeMap<String, String>,
    /// Whether it came from the daemon's cache, and so may be out of date.
    pub cached: bool,
}

impl<T> Default for List<T> {
    fn default() -> Self {
        Self { items: Vec::new(), missing: BTreeMap::new(), cached: false }
    }
}

/// What a tool gave back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ToolResult {
    /// The result as text, images and the like.
    #[serde(default, deserialize_with = "null_as_empty")]
    pub content: Vec<Content>,
    /// The result as data.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub structured_content: Option<Value>,
    /// Whether the tool failed. `content` then says why.
    #[serde(default, deserialize_with = "null_as_empty")]
    pub is_error: bool,
    /// Its other members, such as `_meta`.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// Go writes `null` for an empty list.
fn null_as_empty<'a, T, D>(json: D) -> Result<T, D::Error>
where
    T: Default + Deserialize<'a>,
    D: serde::Deserializer<'a>,
{
    Option::deserialize(json).map(Option::unwrap_or_default)
}

impl ToolResult {
    /// All of its text, one item to a line.
    pub fn text(&self) -> String {
        let texts = self.content.iter().filter_map(|content| content.text.as_deref());
        texts.collect::<Vec<_>>().join("\n")
    }
}

/// One item of a tool's result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Content {
    /// `text`, `image`, `audio`, `resource` or `resource_link`.
    #[serde(rename = "type")]
    pub kind: String,
    /// The text, for that kind.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// Its other members, such as `data` and `mimeType`.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// How far a call has come.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct Progress {
    /// How much is done.
    pub progress: f64,
    /// Of how much, if the server knows.
    pub total: Option<f64>,
    /// What it is doing.
    pub message: Option<String>,
}

/// A notification from the server, such as a log message or `list_changed`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Notification {
    /// Its method.
    pub method: String,
    /// Its params.
    pub params: Value,
}

/// Something that the server asks of the client: elicitation, sampling or roots.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[non_exhaustive]
pub struct ServerRequest {
    /// Its method, such as `elicitation/create`.
    pub method: String,
    /// Its params.
    #[serde(default)]
    pub params: Value,
}

/// What a server said of itself.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ServerInfo {
    /// The revision of MCP that is spoken with it.
    pub protocol_version: String,
    /// Its own name for itself.
    pub name: Option<String>,
    /// Its own version.
    pub version: Option<String>,
    /// Its capabilities.
    pub capabilities: Value,
    /// How it wants to be used.
    pub instructions: Option<String>,
}
