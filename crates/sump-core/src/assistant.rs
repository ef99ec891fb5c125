//! What a config says to the assistant. The daemon checks it, and only the assistant uses it.

use std::collections::BTreeMap;
use std::time::Duration;

#[derive(Clone, Debug, PartialEq)]
pub struct AssistantConfig {
    /// A code such as `en`.
    pub language: String,
    pub model: Option<ModelConfig>,
    pub tools: Vec<ToolWords>,
    pub scenes: Vec<Scene>,
}

impl Default for AssistantConfig {
    fn default() -> Self {
        Self { language: "en".into(), model: None, tools: vec![], scenes: vec![] }
    }
}

/// An endpoint that speaks OpenAI's chat API.
#[derive(Clone, Debug, PartialEq)]
pub struct ModelConfig {
    /// What comes before `/chat/completions`.
    pub url: String,
    pub name: String,
    pub api_key: Option<String>,
    pub timeout: Duration,
}

impl ModelConfig {
    /// A small model on a CPU needs most of this for its first answer.
    pub const DEFAULT_TIMEOUT: Duration = Duration::from_secs(20);
}

/// Something from the config with its `FILE:LINE`, since it can be checked only against a
/// server's list of tools.
#[derive(Clone, Debug, PartialEq)]
pub struct Placed<T> {
    pub value: T,
    pub place: String,
}

/// The examples and values of one tool.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolWords {
    pub tool: Placed<ToolName>,
    pub examples: Vec<Placed<String>>,
    /// By the parameter's name.
    pub values: BTreeMap<String, Placed<Values>>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ToolName {
    pub server: String,
    pub tool: String,
}

impl std::fmt::Display for ToolName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}.{}", self.server, self.tool)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Values {
    /// Each value, with what else people call it.
    Listed(Vec<(String, Vec<String>)>),
    /// The names in the result of this tool, which only reads.
    FromTool(ToolName),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Scene {
    pub name: String,
    pub examples: Vec<Placed<String>>,
    pub steps: Vec<Placed<Step>>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub tool: ToolName,
    /// Its arguments, as `sump call` takes them.
    pub words: Vec<String>,
}
