//! The command line in a client's entry.

use std::path::Path;

use crate::config::document::{Member, Node, Value};

pub struct Launch<'a> {
    /// The table that holds the command, its arguments and its variables.
    pub table: &'a Node,
    pub command: &'a Member,
    /// The program and then its arguments, as nodes and as text. Never empty.
    pub words: Vec<&'a Node>,
    pub argv: Vec<&'a str>,
}

impl<'a> Launch<'a> {
    /// Reads `command`, a member of `table`, or says why it is no command line.
    pub(super) fn read(table: &'a Node, command: &'a Member) -> Result<Self, &'static str> {
        // Zed's older form is `"command": {"path", "args", "env"}`.
        let (table, command) = match command.node.member("path") {
            Some(path) => (&command.node, path),
            None => (table, command),
        };
        let words: Vec<&Node> = match (&command.node.value, table.get("args").map(|n| &n.value)) {
            (Value::List(words), _) => words.iter().collect(),
            (Value::Text(_), None | Some(Value::Null)) => vec![&command.node],
            (Value::Text(_), Some(Value::List(args))) => {
                [&command.node].into_iter().chain(args).collect()
            }
            (Value::Text(_), Some(_)) => return Err("its `args` is not a list"),
            _ => return Err("its `command` is not text"),
        };
        let argv: Option<Vec<&str>> = words.iter().map(|word| word.scalar()).collect();
        match argv {
            None => Err("one of its arguments is not text"),
            Some(argv) if argv.first().is_none_or(|program| program.trim().is_empty()) => {
                Err("its `command` is empty")
            }
            Some(argv) => Ok(Self { table, command, words, argv }),
        }
    }

    /// Whether `command` is opencode's one list of program and arguments.
    pub fn is_one_list(&self) -> bool {
        self.command.node.list().is_some()
    }

    pub fn env_key(&self) -> &'static str {
        if self.is_one_list() { "environment" } else { "env" }
    }

    /// Whether it runs `sump`, or a copy of it that the user named otherwise.
    pub fn runs_sump(&self, sump: &str) -> bool {
        self.argv[0] == sump || Path::new(self.argv[0]).ends_with("sump")
    }

    /// The server's name, if it runs `sump connect NAME` and nothing more.
    pub fn connects_to(&self) -> Option<&str> {
        match self.argv[..] {
            [_, "connect", name] => Some(name),
            _ => None,
        }
    }

    /// Where the server's own program stands, if it runs `sump wrap … -- PROGRAM`.
    pub fn wrapped_at(&self) -> Option<usize> {
        let at = self.argv.iter().position(|word| *word == "--")? + 1;
        (self.argv.get(1) == Some(&"wrap") && at < self.argv.len()).then_some(at)
    }
}
