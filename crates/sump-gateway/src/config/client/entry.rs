//! Finds the servers in a client's config, and what the client's other settings say about each.

use std::collections::HashSet;
use std::time::Duration;

use sump_core::limits::Limits;

use super::context::FileContext;
use super::kind::Client;
use super::launch::Launch;
use crate::config::document::{Document, Member, Node, Syntax, Value};

/// What clients call a remote server's address. Of several in one entry, the first counts.
pub const URL_SPELLINGS: [&str; 3] = ["httpUrl", "serverUrl", "url"];

/// One server in a client's config.
pub struct Entry<'a> {
    /// The keys that lead to it, its own name last.
    pub keys: Vec<String>,
    pub member: &'a Member,
    /// The table of servers that it is a member of.
    pub siblings: &'a Node,
    pub client: Client,
    pub context: &'a FileContext,
    /// The table that holds the table of servers, and the settings that apply to them all.
    owner: &'a Node,
}

/// The format is told by its keys, since a file may have any name.
pub fn entries<'a>(document: &'a Document, context: &'a FileContext) -> Vec<Entry<'a>> {
    let root = &document.root;
    let mut entries = Vec::new();
    let mut add = |client, keys: &[&str], owner, siblings| {
        for member in live_members(siblings) {
            let keys = keys.iter().copied().chain([&*member.key]).map(String::from).collect();
            entries.push(Entry { keys, member, siblings, client, context, owner });
        }
    };
    for Member { key, node, .. } in live_members(root) {
        match (document.syntax, key.as_str()) {
            (Syntax::Toml, "mcp_servers") => add(Client::Codex, &[key], root, node),
            (Syntax::Toml, _) => {}
            (_, "mcpServers") => add(context.client, &[key], root, node),
            (_, "servers") => add(Client::VsCode, &[key], root, node),
            (_, "context_servers") => add(Client::Zed, &[key], root, node),
            // VS Code's settings.json nests its servers; opencode lists them right here.
            (_, "mcp") => match node.get("servers").filter(|it| !names_a_server(it)) {
                Some(servers) => add(Client::VsCode, &[key, "servers"], node, servers),
                None => add(Client::Opencode, &[key], root, node),
            },
            (_, "projects") => {
                for project in live_members(node) {
                    if let Some(servers) = project.node.get("mcpServers") {
                        let keys = [key, &project.key, "mcpServers"];
                        add(Client::ClaudeCode, &keys, &project.node, servers);
                    }
                }
            }
            _ => {}
        }
    }
    // A Claude Code plugin may list its servers at the top of the file.
    if document.path.ends_with(".mcp.json") && root.get("mcpServers").is_none() {
        add(Client::ClaudeCode, &[], root, root);
        let is_server = |entry: &Entry<'_>| entry.keys.len() > 1 || names_a_server(entry.node());
        entries.retain(is_server);
    }
    entries
}

fn names_a_server(table: &Node) -> bool {
    let values = ["command", "url"].into_iter().filter_map(|key| table.get(key));
    values.into_iter().any(|value| !matches!(value.value, Value::Table(_)))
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

    pub fn node(&self) -> &'a Node {
        &self.member.node
    }

    /// The folder of the one project that it is for, among Claude Code's servers for this user.
    pub fn only_for_project(&self) -> Option<&str> {
        match &self.keys[..] {
            [projects, project, _, _] if projects == "projects" => Some(project),
            _ => None,
        }
    }

    /// The name, with the project if it is for only one.
    pub fn label(&self) -> String {
        match self.only_for_project() {
            Some(project) => format!("{} in {project}", self.name()),
            None => self.name().to_owned(),
        }
    }

    /// The table that holds its command or address. Cline nests that under `transport`.
    pub fn transport(&self) -> &'a Node {
        self.node().get("transport").filter(|it| names_a_server(it)).unwrap_or(self.node())
    }

    /// The address, if it is a remote server.
    pub fn url(&self) -> Option<&'a Member> {
        let table = self.transport();
        let is_remote = matches!(
            table.get("type").and_then(Node::text),
            Some("http" | "sse" | "streamableHttp" | "streamable-http" | "remote")
        );
        let has_command = table.get("command").is_some_and(|it| !matches!(it.value, Value::Null));
        let mut urls = URL_SPELLINGS.iter().filter_map(|key| table.member(key));
        urls.find(|url| !matches!(url.node.value, Value::Null))
            .filter(|_| is_remote || !has_command)
    }

    pub fn headers(&self) -> Option<&'a Member> {
        self.transport().member("headers").or(self.transport().member("http_headers"))
    }

    /// How the server is started, or why that cannot be told.
    pub fn launch(&self) -> Result<Launch<'a>, &'static str> {
        if self.url().is_some() {
            return Err("it is a remote server");
        }
        let command = self.transport().member("command").ok_or("it has no `command`")?;
        Launch::read(self.transport(), command)
    }

    /// Whether the client starts its command on another machine, as Zed and Codex can.
    pub fn runs_elsewhere(&self) -> bool {
        let places = ["experimental_environment", "environment_id"].into_iter();
        self.node().get("remote").and_then(Node::flag) == Some(true)
            || places.filter_map(|key| self.node().get(key)?.text()).any(|place| place != "local")
    }

    /// The tables whose settings apply to it, nearest first.
    fn settings(&self) -> impl Iterator<Item = &'a Node> {
        [self.owner].into_iter().chain(self.context.settings())
    }

    pub fn is_disabled(&self) -> bool {
        let flag = |key| self.node().get(key).and_then(Node::flag);
        // `None` if there is no such list, or an empty one.
        let lists_it = |table: Option<&Node>, key| {
            let names = table?.get(key)?.list().filter(|names| !names.is_empty())?;
            let is_it = |name: &str| match self.client {
                Client::Gemini => name.trim().eq_ignore_ascii_case(self.name().trim()),
                _ => name == self.name(),
            };
            Some(names.iter().filter_map(Node::text).any(is_it))
        };
        let is_excluded_by = |settings: &Node| {
            lists_it(Some(settings), "disabledMcpServers") == Some(true)
                || lists_it(settings.get("mcp"), "excluded") == Some(true)
                || self.context.project.is_some()
                    && lists_it(Some(settings), "disabledMcpjsonServers") == Some(true)
        };
        flag("disabled") == Some(true)
            || flag("enabled") == Some(false)
            || self.settings().any(is_excluded_by)
            || self.settings().find_map(|it| lists_it(it.get("mcp"), "allowed")) == Some(false)
            || self.context.is_switched_off(self.name())
    }

    /// The limits, in seconds, that must rise so that sump waits as long as the client was told to.
    pub fn longer_timeouts(&self, limits: &Limits) -> Vec<(&'static str, u64)> {
        let call = self.call_timeout();
        let wanted = [
            ("start_timeout", self.start_timeout(), limits.start_timeout),
            ("timeout", call, limits.timeout),
            ("max_timeout", call, limits.max_timeout),
        ];
        let raise = |(key, wanted, limit): (_, Option<Duration>, _)| {
            Some((key, wanted.filter(|wanted| *wanted > limit)?.as_secs()))
        };
        wanted.into_iter().filter_map(raise).collect()
    }

    fn own_value(&self, key: &str) -> Option<&'a str> {
        self.node().get(key)?.scalar()
    }

    fn start_timeout(&self) -> Option<Duration> {
        match self.client {
            Client::ClaudeCode => milliseconds(self.context.timeout_variable("MCP_TIMEOUT")),
            _ => seconds(self.own_value("startup_timeout_sec"))
                .or(milliseconds(self.own_value("startup_timeout_ms"))),
        }
    }

    fn call_timeout(&self) -> Option<Duration> {
        let own = self.own_value("timeout");
        let setting = |keys: &[&str]| {
            let find = |table: &'a Node| keys.iter().try_fold(table, |table, key| table.get(key));
            self.settings().find_map(find)?.scalar()
        };
        match self.client {
            Client::Codex => seconds(self.own_value("tool_timeout_sec")),
            Client::Cline => seconds(own),
            Client::Zed => seconds(own.or(setting(&["context_server_timeout"]))),
            Client::Opencode => milliseconds(own.or(setting(&["experimental", "mcp_timeout"]))),
            Client::ClaudeCode => {
                milliseconds(own.or(self.context.timeout_variable("MCP_TOOL_TIMEOUT")))
            }
            _ => milliseconds(own),
        }
    }
}

fn seconds(number: Option<&str>) -> Option<Duration> {
    whole_seconds(number?.parse().ok()?)
}

fn milliseconds(number: Option<&str>) -> Option<Duration> {
    whole_seconds(number?.parse::<f64>().ok()? / 1000.0)
}

fn whole_seconds(seconds: f64) -> Option<Duration> {
    // People write a row of nines to mean forever, which no limit may be.
    let year = 365.0 * 24.0 * 3600.0;
    Duration::try_from_secs_f64(seconds.ceil().clamp(0.0, year)).ok()
}
