//! Reads one server's entry.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use sump_core::config::{Scope, ServerConfig, ToolConfig, Transport, ValueCommand};
use sump_core::limits::Limits;

use super::document::{Member, Value, read_text};
use super::env_file;
use super::error::ConfigError;
use super::expand::{Lookup, is_variable_name, too_large};
use super::name::{NAME_RULE, is_valid_name};
use super::oauth;
use super::policy::{self, RULE_KEYS};
use super::table::{Table, limit_keys};

pub const URL_KEYS: &[&str] = &["url", "headers", "type", "oauth"];
pub const COMMAND_KEYS: &[&str] = &["command", "args", "env", "env_file", "cwd", "watch"];
pub const SERVER_KEYS: &[&str] = &[
    "enabled",
    "restart",
    "lane",
    "scope",
    "pass_env",
    "exclusive",
    "era",
    "allow",
    "deny",
    "tools",
];
pub const TOOL_KEYS: &[&str] = &["name", "description", "timeout", "max_timeout"];

/// Every key that a server's entry may have.
pub fn server_keys() -> Vec<&'static str> {
    [COMMAND_KEYS, URL_KEYS, SERVER_KEYS, RULE_KEYS, &limit_keys()].concat()
}

type Variables = BTreeMap<String, String>;

pub struct ServerReader<'a> {
    pub table: Table<'a>,
    /// Where relative paths start.
    pub folder: &'a Path,
    pub environment: Lookup<'a>,
    /// Expands the variables in one value, by sump's rules or a client's.
    pub expand: &'a dyn Fn(&str, Lookup<'_>) -> Result<String, String>,
    /// What is left of the bytes that all the servers' values may take.
    pub bytes_left: &'a Cell<usize>,
}

impl<'a> ServerReader<'a> {
    /// The caller has refused the keys that do not belong. Adds the env file to `files`.
    pub fn read(
        &self,
        name: String,
        defaults: &Limits,
        files: &mut Vec<PathBuf>,
    ) -> Result<ServerConfig, ConfigError> {
        let limits = limit_keys();
        let from_file = self.env_file(files)?;
        let mut server = ServerConfig::new(name, self.transport(&from_file)?);
        server.value_commands = self.value_commands(&from_file)?;
        if let Some(member) = self.get("oauth") {
            let expand = |text: &str| self.expand(text, &from_file);
            server.oauth = oauth::read(&self.table.table(member)?, &expand)?;
        }
        server.uses_sse = self.uses_sse()?;
        server.limits = defaults.clone();
        for member in self.table.members.iter().filter(|member| limits.contains(&&*member.key)) {
            self.table.set_limit(member, &mut server.limits)?;
        }
        server.restart = self.flag("restart")?.unwrap_or(true);
        if let Some(member) = self.get("lane") {
            // Two spellings of one lane would quietly be two locks.
            let lane = self.table.text(member)?.to_ascii_lowercase();
            if !is_valid_name(&lane) {
                return Err(self.table.error(member, NAME_RULE));
            }
            server.lane = Some(lane);
        }
        if let Some(member) = self.get("scope") {
            server.scope = self.scope(member)?;
        }
        server.watch = self.watch()?;
        server.pass_env = self.pass_env()?;
        server.exclusive = self.flag("exclusive")?.unwrap_or(false);
        if let Some(member) = self.get("era") {
            server.handshake_first = match self.table.text(member)? {
                "auto" => false,
                "handshake" => true,
                _ => return Err(self.table.error(member, r#"must be "auto" or "handshake""#)),
            };
        }
        server.rules = policy::rules(&self.table)?;
        server.allow = self.globs("allow")?;
        server.deny = self.globs("deny")?.unwrap_or_default();
        if let Some(member) = self.get("tools") {
            server.tools = tools(&self.table.table(member)?)?;
        }
        server.lines = self.lines();
        Ok(server)
    }

    /// Warnings about the keys of `server` that cannot do what they were most likely set for.
    pub fn warnings(&self, server: &ServerConfig) -> Vec<String> {
        let mut warnings = Vec::new();
        let needs_scope =
            [("pass_env", !server.pass_env.is_empty()), ("exclusive", server.exclusive)];
        for (key, is_set) in needs_scope {
            if let Some(member) = self.get(key).filter(|_| is_set && server.scope == Scope::Shared)
            {
                let problem = r#"does nothing for a shared server; set scope = "directory""#;
                warnings.push(self.table.error(member, problem).to_string());
            }
        }
        if let Some(Ok(tools)) = self.get("tools").map(|member| self.table.table(member)) {
            warnings.extend(policy::cache_warnings(&tools, server));
        }
        warnings
    }

    fn get(&self, key: &str) -> Option<&'a Member> {
        self.table.get(key)
    }

    fn flag(&self, key: &str) -> Result<Option<bool>, ConfigError> {
        self.get(key).map(|member| self.table.flag(member)).transpose()
    }

    fn scope(&self, member: &'a Member) -> Result<Scope, ConfigError> {
        match self.table.text(member)? {
            "shared" => Ok(Scope::Shared),
            "directory" => Ok(Scope::Directory),
            "client" => Ok(Scope::Client),
            _ => Err(self.table.error(member, r#"must be "shared", "directory" or "client""#)),
        }
    }

    fn watch(&self) -> Result<Vec<String>, ConfigError> {
        let Some(member) = self.get("watch") else { return Ok(Vec::new()) };
        let check = |pattern: &str| {
            sump_core::config::check_watch_pattern(pattern).map(|()| pattern.to_owned())
        };
        let patterns = self.table.list(member)?.into_iter().map(check);
        patterns.collect::<Result<_, _>>().map_err(|problem| self.table.error(member, problem))
    }

    fn pass_env(&self) -> Result<Vec<String>, ConfigError> {
        let Some(member) = self.get("pass_env") else { return Ok(Vec::new()) };
        let names = self.table.list(member)?;
        if !names.iter().all(|name| is_variable_name(name)) {
            let problem = "must list whole names of variables, with only letters, digits and `_`; \
                           a value goes in `env`";
            return Err(self.table.error(member, problem));
        }
        Ok(names.into_iter().map(str::to_owned).collect())
    }

    /// Where each pattern of `allow` and `deny` and each name in `tools` stands.
    fn lines(&self) -> BTreeMap<String, String> {
        let lists = self.get("allow").into_iter().chain(self.get("deny"));
        let patterns = lists.flat_map(|member| member.node.list().unwrap_or_default());
        let patterns = patterns.filter_map(|item| Some((item.scalar()?, item.span.start)));
        let tools = self.get("tools").map_or(&[][..], |member| member.node.members());
        let names = tools.iter().map(|tool| (tool.key.as_str(), tool.key_span.start));
        let place = |(text, at): (&str, _)| (text.to_owned(), self.table.document.place(at));
        patterns.chain(names).map(place).collect()
    }

    fn uses_sse(&self) -> Result<bool, ConfigError> {
        let Some(member) = self.get("type") else { return Ok(false) };
        match member.node.text() {
            Some("sse") => Ok(true),
            Some("http" | "stdio") => Ok(false),
            _ => Err(self.table.error(member, r#"must be "stdio", "http" or "sse""#)),
        }
    }

    fn globs(&self, key: &str) -> Result<Option<Vec<String>>, ConfigError> {
        let Some(member) = self.get(key) else { return Ok(None) };
        let globs = self.table.list(member)?;
        // Taken literally they would match nothing, and a `deny` would quietly let calls in.
        if globs.iter().any(|glob| glob.contains(['[', '{', '|', ','])) {
            let problem = "a pattern knows only `*` and `?`; list each alternative by itself";
            return Err(self.table.error(member, problem));
        }
        Ok(Some(globs.into_iter().map(str::to_owned).collect()))
    }

    /// The values of `env` or `headers` that are written `{ command = […] }`.
    fn value_commands(
        &self,
        from_file: &Variables,
    ) -> Result<BTreeMap<String, ValueCommand>, ConfigError> {
        let mut commands = BTreeMap::new();
        let Some(member) = self.get("env").or(self.get("headers")) else { return Ok(commands) };
        let values = self.table.table(member)?;
        for &member in values.members.iter().filter(|member| is_table(member)) {
            let table = values.table(member)?;
            table.allow_only(&["command", "prefix"])?;
            let wrong = || table.own_error(r#"needs a `command`, such as ["pass", "show", "hue"]"#);
            let mut words = Vec::new();
            for word in table.list(table.get("command").ok_or_else(wrong)?)? {
                words.push(self.expand(word, from_file).map_err(|e| values.error(member, e))?);
            }
            let (program, args) = words.split_first().ok_or_else(wrong)?;
            let prefix = table.get("prefix").map(|member| table.text(member)).transpose()?;
            let command = ValueCommand {
                program: program.clone(),
                args: args.to_vec(),
                folder: self.folder.join("."),
                prefix: prefix.unwrap_or_default().to_owned(),
            };
            commands.insert(member.key.clone(), command);
        }
        Ok(commands)
    }

    fn transport(&self, from_file: &Variables) -> Result<Transport, ConfigError> {
        let refuse_any = |keys: &[&str], problem| match keys.iter().find_map(|key| self.get(key)) {
            Some(member) => Err(self.table.error(member, problem)),
            None => Ok(()),
        };
        match (self.get("command"), self.get("url")) {
            (Some(command), _) => {
                let problem = "is for a remote server, and this one has a `command`";
                refuse_any(&["url", "headers", "oauth"], problem)?;
                self.command(command, from_file.clone())
            }
            (None, Some(url)) => {
                refuse_any(&["args", "env", "cwd"], "is for a `command`, and this is a `url`")?;
                self.url(url, from_file)
            }
            (None, None) => Err(self.table.own_error("needs a `command` or a `url`")),
        }
    }

    fn env_file(&self, files: &mut Vec<PathBuf>) -> Result<Variables, ConfigError> {
        let Some(member) = self.get("env_file") else { return Ok(Variables::new()) };
        let path = self.folder.join(self.expanded(member, &Variables::new())?);
        if !files.contains(&path) {
            files.push(path.clone());
        }
        let text = read_text(&path).map_err(|error| self.table.error(member, error.to_string()))?;
        self.count_bytes(&text).map_err(|problem| self.table.error(member, problem))?;
        env_file::parse(&path, &text)
    }

    fn command(&self, member: &'a Member, from_file: Variables) -> Result<Transport, ConfigError> {
        let program = self.expanded(member, &from_file)?;
        let first_word = program.split_once(' ').map(|words| words.0);
        if program.is_empty() || program.trim() != program {
            return Err(self.table.error(member, "is empty, or has spaces around it"));
        }
        if first_word.is_some_and(|word| !word.contains('/')) {
            return Err(self
                .table
                .error(member, "must be a program alone; the rest goes in `args`"));
        }
        let mut args = Vec::new();
        if let Some(member) = self.get("args") {
            for arg in self.table.list(member)? {
                args.push(self.expand(arg, &from_file).map_err(|e| self.table.error(member, e))?);
            }
        }
        if Path::new(&program).ends_with("sump") && args.first().is_some_and(|a| a == "connect") {
            return Err(self
                .table
                .error(member, "`sump connect` would make the daemon call itself"));
        }
        let cwd = self.get("cwd").map(|member| self.expanded(member, &from_file)).transpose()?;
        let own = self.pairs("env", &from_file, |name, _| {
            (name.is_empty() || name.contains(['=', '\0'])).then_some("is not a variable's name")
        })?;
        let env = from_file.into_iter().chain(own).collect();
        Ok(Transport::Command { program, args, env, cwd: cwd.map(|cwd| self.folder.join(cwd)) })
    }

    fn url(&self, member: &'a Member, from_file: &Variables) -> Result<Transport, ConfigError> {
        let url = self.expanded(member, from_file)?.trim().to_owned();
        if !matches!(url.split_once("://"), Some(("http" | "https", rest)) if !rest.is_empty()) {
            return Err(self.table.error(member, "must start with http:// or https://"));
        }
        let headers = self.pairs("headers", from_file, |name, value| {
            let in_token = |c: char| c.is_ascii_alphanumeric() || "!#$%&'*+-.^_`|~".contains(c);
            if name.is_empty() || !name.chars().all(in_token) {
                return Some("is not a header's name");
            }
            value.contains(char::is_control).then_some("holds a line end or a control character")
        })?;
        Ok(Transport::Url { url, headers })
    }

    /// A table of names and expanded values, each of which `problem` may refuse.
    fn pairs(
        &self,
        key: &str,
        from_file: &Variables,
        problem: impl Fn(&str, &str) -> Option<&'static str>,
    ) -> Result<Variables, ConfigError> {
        let Some(member) = self.get(key) else { return Ok(Variables::new()) };
        let table = self.table.table(member)?;
        let pair = |member: &&'a Member| {
            // A value from a command is empty here, until the command has run.
            let text = if is_table(member) { "" } else { table.scalar(member)? };
            let value = self.expand(text, from_file);
            let value = value.map_err(|problem| table.error(member, problem))?;
            match problem(&member.key, &value) {
                Some(problem) => Err(table.error(member, problem)),
                None => Ok((member.key.clone(), value)),
            }
        };
        table.members.iter().map(pair).collect()
    }

    fn expanded(&self, member: &'a Member, from_file: &Variables) -> Result<String, ConfigError> {
        self.expand(self.table.text(member)?, from_file).map_err(|e| self.table.error(member, e))
    }

    fn expand(&self, text: &str, from_file: &Variables) -> Result<String, String> {
        if text.contains('\0') {
            return Err("holds a NUL character, which no process can be given".into());
        }
        let lookup = |name: &str| from_file.get(name).cloned().or_else(|| (self.environment)(name));
        let expanded = (self.expand)(text, &lookup)?;
        self.count_bytes(&expanded)?;
        Ok(expanded)
    }

    fn count_bytes(&self, text: &str) -> Result<(), String> {
        let left = self.bytes_left.get().checked_sub(text.len());
        self.bytes_left.set(left.unwrap_or(0));
        left.map(drop).ok_or_else(too_large)
    }
}

fn is_table(member: &Member) -> bool {
    matches!(member.node.value, Value::Table(_))
}

fn tools(table: &Table<'_>) -> Result<BTreeMap<String, ToolConfig>, ConfigError> {
    let mut tools = BTreeMap::new();
    for member in &table.members {
        let tool = table.table(member)?;
        tool.allow_only(&[TOOL_KEYS, RULE_KEYS, super::assistant::WORD_KEYS].concat())?;
        let mut limits = Limits::default();
        for member in ["timeout", "max_timeout"].into_iter().filter_map(|key| tool.get(key)) {
            tool.set_limit(member, &mut limits)?;
        }
        let text = |key| tool.get(key).map(|it| tool.text(it).map(str::to_owned)).transpose();
        let name = text("name")?;
        let is_taken = |other: &ToolConfig| other.name.is_some() && other.name == name;
        if name.as_deref() == Some("") || tools.values().any(is_taken) {
            return Err(table.error(member, "needs a `name` that is not empty and no other tool's"));
        }
        let limits = ToolConfig {
            name,
            description: text("description")?,
            timeout: tool.get("timeout").map(|_| limits.timeout),
            max_timeout: tool.get("max_timeout").map(|_| limits.max_timeout),
            rules: policy::tool_rules(table, member)?,
        };
        tools.insert(member.key.clone(), limits);
    }
    Ok(tools)
}
