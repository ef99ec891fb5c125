//! What the matcher is told about a tool.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

pub type Arguments = Map<String, Value>;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tool {
    pub server: String,
    pub name: String,
    pub description: String,
    pub input_schema: Value,
    pub effect: Effect,
    /// Whether it may destroy something, so that a model's word is not enough to call it.
    pub is_destructive: bool,
    /// Sentences that ask for it, with `{parameter}` where a value goes.
    pub examples: Vec<String>,
    /// The only values that a parameter takes, by the parameter's name.
    pub values: BTreeMap<String, Vec<NamedValue>>,
    /// Values that a parameter of free text is known to take, among others.
    pub suggestions: BTreeMap<String, Vec<NamedValue>>,
}

/// Whether a question may call a tool.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Effect {
    Read,
    #[default]
    Write,
    /// Nobody has said what it does, and each call waits for a yes. A question may lead to it if
    /// it is named like a read.
    Unstated,
}

/// A parameter's value, and what else people call it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedValue {
    pub value: String,
    pub aliases: Vec<String>,
}
