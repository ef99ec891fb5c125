//! Typed access to one table of a config, with errors that name the line and the nearest key.

use std::collections::HashSet;
use std::time::Duration;

use sump_core::limits::Limits;
use sump_core::limits::{LIMIT_KEYS, parse_duration};
use sump_language::spelling::{distance, suggestion};

use super::document::{Document, Member, Node, Value};
use super::error::ConfigError;

pub struct Table<'a> {
    pub document: &'a Document,
    /// The dotted path that errors call it by. Empty at the top.
    path: String,
    at: usize,
    pub members: Vec<&'a Member>,
}

impl<'a> Table<'a> {
    pub fn root(document: &'a Document) -> Result<Self, ConfigError> {
        Self::new(document, String::new(), 0, &document.root)
    }

    /// The table that `member` holds, which errors call `path`.
    pub fn of(
        document: &'a Document,
        path: String,
        member: &'a Member,
    ) -> Result<Self, ConfigError> {
        Self::new(document, path, member.key_span.start, &member.node)
    }

    fn new(
        document: &'a Document,
        path: String,
        at: usize,
        node: &'a Node,
    ) -> Result<Self, ConfigError> {
        // In JSON, null is a way to leave a key out.
        let members = node.members().iter().filter(|m| !matches!(m.node.value, Value::Null));
        let table = Self { document, path, at, members: members.collect() };
        let mut seen = HashSet::new();
        match table.members.iter().find(|member| !seen.insert(&member.key)) {
            Some(repeated) => Err(table.error(repeated, "is given twice")),
            None => Ok(table),
        }
    }

    fn path_of(&self, member: &Member) -> String {
        format!("{}.{}", self.path, member.key).trim_start_matches('.').to_owned()
    }

    pub fn error(&self, member: &Member, problem: impl AsRef<str>) -> ConfigError {
        let problem = format!("{}: {}", self.path_of(member), problem.as_ref());
        self.document.error(member.key_span.start, problem)
    }

    /// A problem with the table as a whole.
    pub fn own_error(&self, problem: &str) -> ConfigError {
        self.document.error(self.at, format!("{}: {problem}", self.path))
    }

    pub fn get(&self, key: &str) -> Option<&'a Member> {
        self.members.iter().copied().find(|member| member.key == key)
    }

    pub fn table(&self, member: &'a Member) -> Result<Self, ConfigError> {
        match member.node.value {
            Value::Table(_) => Self::of(self.document, self.path_of(member), member),
            _ => Err(self.error(member, "must be a table of keys and values")),
        }
    }

    pub fn text(&self, member: &'a Member) -> Result<&'a str, ConfigError> {
        member.node.text().ok_or_else(|| self.error(member, "must be text in quotes"))
    }

    pub fn scalar(&self, member: &'a Member) -> Result<&'a str, ConfigError> {
        member.node.scalar().ok_or_else(|| self.error(member, "must be a single value"))
    }

    pub fn flag(&self, member: &Member) -> Result<bool, ConfigError> {
        member.node.flag().ok_or_else(|| self.error(member, "must be true or false, unquoted"))
    }

    pub fn list(&self, member: &'a Member) -> Result<Vec<&'a str>, ConfigError> {
        let items = member.node.list().and_then(|items| items.iter().map(Node::scalar).collect());
        items.ok_or_else(|| self.error(member, r#"must be a list of text, such as ["a", "b"]"#))
    }

    /// A duration under the rules of a limit: it has a unit, and is neither zero nor absurd.
    pub fn duration(&self, member: &'a Member) -> Result<Duration, ConfigError> {
        parse_duration(self.scalar(member)?).map_err(|bad| self.error(member, bad.to_string()))
    }

    /// Sets the limit that `member` names.
    pub fn set_limit(&self, member: &'a Member, limits: &mut Limits) -> Result<(), ConfigError> {
        limits.set(&member.key, self.scalar(member)?).map_err(|error| {
            self.document.error(member.key_span.start, format!("{}.{error}", self.path))
        })
    }

    /// Refuses the first key that is not one of `valid`.
    pub fn allow_only(&self, valid: &[&str]) -> Result<(), ConfigError> {
        match self.members.iter().find(|member| !valid.contains(&member.key.as_str())) {
            Some(member) => Err(self.unknown(member, valid)),
            None => Ok(()),
        }
    }

    /// Lets a client's own keys be, but refuses one that is a slip of the finger away from `valid`.
    pub fn refuse_typos(&self, valid: &[&str]) -> Result<(), ConfigError> {
        match self.members.iter().find(|member| nearly_one_of(&member.key, valid)) {
            Some(member) => Err(self.unknown(member, valid)),
            None => Ok(()),
        }
    }

    fn unknown(&self, member: &Member, valid: &[&str]) -> ConfigError {
        let advice = suggestion(&member.key, valid, "keys here");
        self.error(member, format!("unknown key; {advice}"))
    }
}

/// Whether `key` is not one of `valid`, but only a slip of the finger away from one.
pub fn nearly_one_of(key: &str, valid: &[&str]) -> bool {
    let slips = if key.len() < 7 { 1 } else { 2 };
    let is_near =
        |valid: &&str| key.len().abs_diff(valid.len()) <= 8 && distance(key, valid) <= slips;
    !valid.contains(&key) && valid.iter().any(is_near)
}

pub fn limit_keys() -> Vec<&'static str> {
    LIMIT_KEYS.iter().map(|key| key.name).collect()
}
