//! What a config says, once it has been read and checked. `sump-gateway` reads the files.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::assistant::AssistantConfig;
use crate::limits::Limits;
use crate::policy::{Caller, Profile, Rules, ToolPattern, ToolPolicy};

/// The variables by which a client tells its servers which project it works on. A process of a
/// server with a narrow scope gets its own client's, and a shared one gets none.
pub const PROJECT_VARIABLES: [&str; 14] = [
    "PWD",
    "OLDPWD",
    "INIT_CWD",
    "CLAUDE_PROJECT_DIR",
    "GEMINI_PROJECT_DIR",
    "GEMINI_CLI_IDE_WORKSPACE_PATH",
    "CURSOR_PROJECT_DIR",
    "WORKSPACE_FOLDER_PATHS",
    "VSCODE_CWD",
    "ZED_WORKTREE_ROOT",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "GIT_DIR",
    "GIT_WORK_TREE",
];

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    pub daemon: DaemonConfig,
    pub defaults: Limits,
    /// The enabled servers, in the file's order.
    pub servers: Vec<ServerConfig>,
    /// Without its model, which only the assistant's own process reads.
    pub assistant: AssistantConfig,
    pub profiles: BTreeMap<String, Profile>,
    /// The profiles' patterns, which can be checked only once a server has listed its tools.
    pub tool_mentions: Vec<ToolMention>,
    /// Every file that was read, the config first. An edit to any of them calls for a reload.
    pub files: Vec<PathBuf>,
    /// What is wrong in it but does not stop the rest from working, each with its file and line.
    pub warnings: Vec<String>,
}

impl Config {
    pub fn server(&self, name: &str) -> Option<&ServerConfig> {
        self.servers.iter().find(|server| server.name == name)
    }

    /// A warning for each pattern of a profile that names a tool which `server` does not have.
    /// `tools` is all that the server lists, before `allow` and `deny`.
    pub fn profile_warnings(&self, server: &str, tools: &[&str]) -> Vec<String> {
        let is_unmatched = |ToolMention { pattern, .. }: &&ToolMention| {
            pattern.matches_server(server)
                && !pattern.matches_every_tool(server)
                && !tools.iter().any(|tool| pattern.matches(server, tool))
        };
        self.tool_mentions.iter().filter(is_unmatched).map(|it| it.warning.clone()).collect()
    }
}

/// A pattern in a profile that names tools of one server.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolMention {
    pub pattern: ToolPattern,
    /// What to say, with the file and line, if the server has no such tool.
    pub warning: String,
}

/// The bounds of the history file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct HistoryConfig {
    pub max_bytes: usize,
    pub keep: Duration,
}

impl Default for HistoryConfig {
    fn default() -> Self {
        Self { max_bytes: 256 << 20, keep: Duration::from_secs(30 * 24 * 3600) }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct DaemonConfig {
    pub max_connections: usize,
    pub http: Option<SocketAddr>,
    pub allowed_hosts: Vec<String>,
    pub allowed_origins: Vec<String>,
    pub history: HistoryConfig,
    /// How long the list of all servers waits for a server's first start.
    pub list_timeout: Duration,
}

impl Default for DaemonConfig {
    fn default() -> Self {
        Self {
            max_connections: 1024,
            http: None,
            allowed_hosts: vec![],
            allowed_origins: vec![],
            history: HistoryConfig::default(),
            // Codex gives up on a list after 10 s.
            list_timeout: Duration::from_secs(8),
        }
    }
}

/// Checks a pattern of `watch`. Taken literally, another kind of pattern would match no file, and
/// so quietly restart nothing.
pub fn check_watch_pattern(pattern: &str) -> Result<(), &'static str> {
    if pattern.starts_with('~') {
        return Err("`~` is not expanded in a pattern; write the whole path, or one from `cwd`");
    }
    if pattern.is_empty() || pattern.contains('{') || pattern.starts_with('!') {
        return Err(
            "a pattern is a path in which only *, ? and ** are special, such as src/**/*.py",
        );
    }
    Ok(())
}

#[derive(Clone, Debug, PartialEq)]
pub struct ServerConfig {
    /// Safe as part of a file name, and free of the `__` that joins it to a tool's name.
    pub name: String,
    pub transport: Transport,
    /// Whether its `url` is known to speak the HTTP+SSE transport of 2024-11-05.
    pub uses_sse: bool,
    pub oauth: OAuthConfig,
    /// The values of its `env` or `headers` that come from commands. The transport has each of
    /// these names with an empty value.
    pub value_commands: BTreeMap<String, ValueCommand>,
    /// The defaults, overridden by the server's own keys.
    pub limits: Limits,
    pub restart: bool,
    /// Patterns of files whose change restarts it.
    pub watch: Vec<String>,
    pub lane: Option<String>,
    pub scope: Scope,
    /// Variables that it gets from its own client, beside the [`PROJECT_VARIABLES`].
    pub pass_env: Vec<String>,
    /// Whether a directory has only one process of it, however its clients differ.
    pub exclusive: bool,
    /// Whether it is opened with `initialize` even if it speaks both eras.
    pub handshake_first: bool,
    pub tools: BTreeMap<String, ToolConfig>,
    /// Globs of the only tools to offer. `None` offers all.
    pub allow: Option<Vec<String>>,
    /// Globs of tools never to offer.
    pub deny: Vec<String>,
    /// The server's own rules, with those of `[defaults]` where it sets none.
    pub rules: Rules,
    /// Where each pattern of `allow` and `deny` and each name in `tools` stands, as `FILE:LINE`.
    pub lines: BTreeMap<String, String>,
}

impl ServerConfig {
    /// A server with every other key at its default.
    pub fn new(name: impl Into<String>, transport: Transport) -> Self {
        Self {
            name: name.into(),
            transport,
            uses_sse: false,
            oauth: OAuthConfig::default(),
            value_commands: BTreeMap::new(),
            limits: Limits::default(),
            restart: true,
            watch: vec![],
            lane: None,
            scope: Scope::Shared,
            pass_env: vec![],
            exclusive: false,
            handshake_first: false,
            tools: BTreeMap::new(),
            allow: None,
            deny: vec![],
            rules: Rules::default(),
            lines: BTreeMap::new(),
        }
    }

    /// Whether clients may see and call this tool.
    pub fn offers(&self, tool: &str) -> bool {
        let listed = |globs: &[String]| globs.iter().any(|glob| WildMatch::new(glob).matches(tool));
        self.allow.as_deref().is_none_or(listed) && !listed(&self.deny)
    }

    /// The name under which clients see one of its tools.
    pub fn shown_name<'a>(&'a self, tool: &'a str) -> &'a str {
        self.tools.get(tool).and_then(|own| own.name.as_deref()).unwrap_or(tool)
    }

    /// The server's own name for the tool that clients see as `shown`.
    pub fn own_name<'a>(&'a self, shown: &'a str) -> &'a str {
        let renamed = self.tools.iter().find(|(_, tool)| tool.name.as_deref() == Some(shown));
        renamed.map_or(shown, |(own, _)| own)
    }

    /// The names that the config gives to one tool while another tool may still have them. A call
    /// of such a name reaches the renamed tool, so the other one must not be listed.
    pub fn taken_names(&self) -> BTreeSet<&str> {
        let given = self.tools.values().filter_map(|tool| tool.name.as_deref());
        given.filter(|name| self.tools.get(*name).is_none_or(|tool| tool.name.is_none())).collect()
    }

    /// What the config says about this caller's calls of this tool.
    pub fn policy(&self, tool: &str, caller: Caller) -> ToolPolicy {
        let own = self.tools.get(tool).map(|tool| tool.rules).unwrap_or_default();
        ToolPolicy::new(self.rules, own, caller)
    }

    /// Whether any of its tools is cached. If so the effect of every call matters, since a call
    /// that is no read empties the cache.
    pub fn caches(&self) -> bool {
        self.rules.caches() || self.tools.values().any(|tool| tool.rules.caches())
    }
}

/// How a server is reached. Variables and `~` are already expanded.
#[derive(Clone, Debug, PartialEq)]
pub enum Transport {
    Command {
        program: String,
        args: Vec<String>,
        /// Added to the daemon's environment. Includes what `env_file` holds.
        env: BTreeMap<String, String>,
        /// Absolute.
        cwd: Option<PathBuf>,
    },
    Url {
        url: String,
        headers: BTreeMap<String, String>,
    },
}

/// A command whose output is the value of a variable or header.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ValueCommand {
    pub program: String,
    pub args: Vec<String>,
    /// Where it runs.
    pub folder: PathBuf,
    /// Put before the output, as `Bearer ` is.
    pub prefix: String,
}

/// What sump cannot find out by itself about logging in to a remote server.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct OAuthConfig {
    /// A client that the user has registered, or the URL of a client ID metadata document.
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// In place of those that the server asks for.
    pub scopes: Option<Vec<String>>,
    pub callback_port: Option<u16>,
    /// Whether the client's secret alone is the login, with no person and no browser.
    pub client_credentials: bool,
    /// The authorization server, in place of the one that the server names.
    pub issuer: Option<String>,
    /// Added to the requests for a code and for tokens. An empty value leaves a parameter out.
    pub parameters: BTreeMap<String, String>,
}

/// Who shares one process of a server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Scope {
    #[default]
    Shared,
    /// The clients in one working directory.
    Directory,
    /// Nobody: each connection gets its own.
    Client,
}

/// One tool's own settings.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ToolConfig {
    /// What clients see in place of the server's own name and description.
    pub name: Option<String>,
    pub description: Option<String>,
    pub timeout: Option<Duration>,
    pub max_timeout: Option<Duration>,
    pub rules: Rules,
}
