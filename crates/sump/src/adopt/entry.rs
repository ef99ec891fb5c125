//! Finds the servers in a client's config. The format is told by its keys, not by its file name.

use std::collections::HashSet;
use std::path::Path;
use std::time::Duration;

use sump_client::Limits;
use sump_gateway::config::document::{Document, Member, Node, Syntax, Value};

/// One server in a client's config.
pub struct Entry<'a> {
    /// The keys that lead to it, its own name last.
    pub keys: Vec<String>,
    pub node: &'a Node,
    document: &'a Document,
    /// The table that holds its table of servers, and the lists of disabled ones.
    owner: &'a Node,
}

pub fn entries(document: &Document) -> Vec<Entry<'_>> {
    let root = &document.root;
    let mut entries = Vec::new();
    let mut add = |keys: &[&str], owner, servers| {
        for member in live_members(servers) {
            let keys = keys.iter().copied().chain([&*member.key]).map(String::from).collect();
            entries.push(Entry { keys, node: &member.node, document, owner });
        }
    };
    for Member { key, node, .. } in live_members(root) {
        match (document.syntax, key.as_str()) {
            (Syntax::Toml, "mcp_servers") => add(&[key], root, node),
            (Syntax::Toml, _) => {}
            (_, "mcpServers" | "servers" | "context_servers") => add(&[key], root, node),
            // VS Code's settings.json nests its servers; opencode lists them right here.
            (_, "mcp") => match node.get("servers").filter(|it| it.get("command").is_none()) {
                Some(servers) => add(&[key, "servers"], node, servers),
                None => add(&[key], root, node),
            },
            (_, "projects") => {
                for project in live_members(node) {
                    if let Some(servers) = project.node.get("mcpServers") {
                        add(&[key, &project.key, "mcpServers"], &project.node, servers);
                    }
                }
            }
            _ => {}
        }
    }
    entries
}

/// The members that are tables, but for those that a later one of the same key overrides.
fn live_members(table: &Node) -> Vec<&Member> {
    let mut seen = HashSet::new();
    let last_first = table.members().iter().rev().filter(|member| seen.insert(&member.key));
    let mut live: Vec<_> = last_first.filter(|m| matches!(m.node.value, Value::Table(_))).collect();
    live.reverse();
    live
}

impl<'a> Entry<'a> {
    pub fn name(&self) -> &str {
        self.keys.last().map_or("", String::as_str)
    }

    /// The name, with the project if it is one of Claude Code's per-project servers.
    pub fn label(&self) -> String {
        match &self.keys[..] {
            [projects, project, _, name] if projects == "projects" => {
                format!("{name} in {project}")
            }
            _ => self.name().to_owned(),
        }
    }

    /// How the server is started, or why that cannot be told.
    pub fn launch(&self) -> Result<Launch<'a>, &'static str> {
        let Some(command) = self.node.member("command") else {
            let remote = ["url", "serverUrl", "httpUrl"].iter().any(|k| self.node.get(k).is_some());
            return Err(if remote { "it is a remote server" } else { "it has no `command`" });
        };
        // Zed's older form is `"command": {"path", "args", "env"}`.
        let (table, command) = match command.node.member("path") {
            Some(path) => (&command.node, path),
            None => (self.node, command),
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
            Some(argv) => Ok(Launch { table, command, words, argv }),
        }
    }

    pub fn is_disabled(&self) -> bool {
        let flag = |key| self.node.get(key).and_then(Node::flag);
        let lists_it = |table: Option<&Node>, key| {
            let names = table?.get(key)?.list()?;
            Some(names.iter().any(|name| name.text() == Some(self.name())))
        };
        let gemini = self.owner.get("mcp");
        flag("disabled") == Some(true)
            || flag("enabled") == Some(false)
            || lists_it(Some(self.owner), "disabledMcpServers") == Some(true)
            || lists_it(gemini, "excluded") == Some(true)
            || lists_it(gemini, "allowed") == Some(false)
    }

    /// The limits, in seconds, that must rise so that sump waits as long as the client was told to.
    pub fn patience(&self, limits: &Limits) -> Vec<(&'static str, u64)> {
        let time = |key, per_second: f64| {
            let number: f64 = self.node.get(key)?.scalar()?.parse().ok()?;
            // People write a row of nines to mean forever, which no limit may be.
            let year = 365.0 * 24.0 * 3600.0;
            Duration::try_from_secs_f64((number / per_second).ceil().clamp(0.0, year)).ok()
        };
        let in_seconds = self.keys[0] == "context_servers"
            || self.document.path.to_string_lossy().ends_with("mcp_settings.json");
        let call =
            time("tool_timeout_sec", 1.0).or(time("timeout", if in_seconds { 1.0 } else { 1e3 }));
        let start = time("startup_timeout_sec", 1.0).or(time("startup_timeout_ms", 1e3));
        let wanted = [
            ("start_timeout", start, limits.start_timeout),
            ("timeout", call, limits.timeout),
            ("max_timeout", call, limits.max_timeout),
        ];
        let raise = |(key, wanted, limit): (_, Option<Duration>, _)| {
            Some((key, wanted.filter(|wanted| *wanted > limit)?.as_secs()))
        };
        wanted.into_iter().filter_map(raise).collect()
    }
}

/// The command line of an entry.
pub struct Launch<'a> {
    /// The table that holds the command, its arguments and its variables.
    pub table: &'a Node,
    pub command: &'a Member,
    /// The program and then its arguments, as nodes and as text. Never empty.
    pub words: Vec<&'a Node>,
    pub argv: Vec<&'a str>,
}

impl Launch<'_> {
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
