//! Each client's file, as the daemon's config.

use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};
use sump_core::config::{Config, Transport};

use crate::config::document::Document;
use crate::config::read::from_document;

struct TestHome(tempfile::TempDir);

impl TestHome {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn write(&self, name: &str, text: impl ToString) -> PathBuf {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, text.to_string()).unwrap();
        path
    }

    fn load(&self, name: &str, text: impl ToString) -> Config {
        let environment = |name: &str| match name {
            "HOME" => self.0.path().to_str().map(String::from),
            "KEY" => Some("k$KEY".into()),
            "PATH" => Some("/bin".into()),
            _ => None,
        };
        from_document(&Document::read(&self.write(name, text)).unwrap(), &environment).unwrap()
    }

    /// The only server, on one line, with the home folder written as HOME.
    fn served(&self, name: &str, text: impl ToString) -> String {
        let config = self.load(name, text);
        let [server] = &config.servers[..] else { panic!("{config:?}") };
        let line = match &server.transport {
            Transport::Command { program, args, env, cwd, .. } => {
                let cwd = cwd.as_ref().map(|cwd| format!(" in {}", cwd.display()));
                format!("{program} {args:?} {env:?}{}", cwd.unwrap_or_default())
            }
            Transport::Url { url, headers, .. } => format!("{url} {headers:?}"),
        };
        line.replace(self.0.path().to_str().unwrap(), "HOME").replace('"', "")
    }
}

fn names(config: &Config) -> Vec<&str> {
    config.servers.iter().map(|server| server.name.as_str()).collect()
}

fn one(entry: Value) -> Value {
    json!({"mcpServers": {"a": entry}})
}

#[test]
fn every_shape_of_entry_gives_the_same_server() {
    let usual = json!({"command": "x", "args": ["y"], "env": {"A": "1"}});
    let older_zed = json!({"command": {"path": "x", "args": ["y"], "env": {"A": "1"}}});
    let opencode = json!({"type": "local", "command": ["x", "y"], "environment": {"A": "1"}});
    let home = TestHome::new();
    for file in [
        one(usual.clone()),
        one(json!({"transport": usual, "timeout": 60})),
        one(
            json!({"command": "x", "args": ["y"], "env": {"A": 1}, "url": "", "transport": "stdio"}),
        ),
        json!({"servers": {"a": usual}, "inputs": []}),
        json!({"mcp": {"servers": {"a": usual}}}),
        json!({"context_servers": {"a": older_zed}}),
        json!({"mcp": {"a": opencode}}),
    ] {
        assert_eq!(home.served("any.json", &file), "x [y] {A: 1}", "{file}");
    }
    let codex = "model = 'm'\n[mcp_servers.a]\ncommand = 'x'\nargs = ['y']\nenv.A = '1'\n\
                 tools.t.approval_mode = 'prompt'";
    assert_eq!(home.served("any.toml", codex), "x [y] {A: 1}");
    let bare = json!({"a": usual, "notes": {"text": "no server"}});
    assert_eq!(home.served("p/.mcp.json", bare), "x [y] {A: 1} in HOME/p");
}

#[test]
fn variables_mean_what_they_do_in_each_client() {
    let home = TestHome::new();
    home.write("p/key", "from a file\n");
    for (file, written, expected) in [
        (".gemini/settings.json", "$KEY|${KEY}|${NO:-d}|$NO|5$", "k$KEY|k$KEY|d|$NO|5$"),
        (".cursor/mcp.json", "${env:KEY}|${env:NO}|$KEY|${userHome}${/}", "k$KEY||$KEY|HOME/"),
        ("p/.vscode/mcp.json", "${workspaceFolder}|${workspaceFolderBasename}", "HOME/p|p"),
        ("p/.vscode/mcp.json", "~/db", "HOME/db"),
        ("p/.mcp.json", "${CLAUDE_PLUGIN_ROOT}|${KEY}|${NO:-d}", "HOME/p|k$KEY|d"),
        ("claude_desktop_config.json", "echo ${NO} ${1%x} ${", "echo ${NO} ${1%x} ${"),
        ("cline_mcp_settings.json", "${env:KEY}|${env:NO}", "k$KEY|${env:NO}"),
        (".codeium/windsurf/mcp_config.json", "${file:~/p/key}", "from a file"),
        (".copilot/mcp-config.json", "$KEY", "k$KEY"),
    ] {
        let served = home.served(file, one(json!({"command": "x", "args": [written]})));
        assert!(served.starts_with(&format!("x [{expected}] ")), "{file}: {served}");
    }
    let opencode = json!({"mcp": {"a": {"command": ["x", "{env:KEY}|{file:key}|${KEY}"]}}});
    assert_eq!(
        home.served("p/opencode.json", opencode),
        "x [k$KEY|from a file|${KEY}] {} in HOME/p"
    );
    let zed = json!({"context_servers": {"a": {"command": "x", "args": ["~", "${KEY}"]}}});
    assert_eq!(home.served("zed.json", zed), "x [~, ${KEY}] {}");

    let unset = home.load(".cursor/mcp.json", one(json!({"command": "x", "args": ["${env:NO}"]})));
    assert!(unset.warnings[0].contains(":1: mcpServers.a: the variable NO is not set"));
}

#[test]
fn a_relative_cwd_starts_where_the_client_would() {
    let home = TestHome::new();
    let app = if cfg!(target_os = "macos") { "Library/Application Support" } else { ".config" };
    let here = std::env::current_dir().unwrap();
    for (file, base) in [
        ("p/.gemini/settings.json", "HOME/p"),
        (".gemini/settings.json", here.to_str().unwrap()),
        (&format!("{app}/Code/User/mcp.json"), "HOME"),
        ("other/servers.json", "HOME/other"),
    ] {
        let served = home.served(file, one(json!({"command": "x", "cwd": "sub"})));
        assert_eq!(served, format!("x [] {{}} in {base}/sub"));
    }
}

#[test]
fn vs_code_adds_to_the_path() {
    let file = json!({"servers": {"a": {"command": "x", "env": {"PATH": "/opt"}}}});
    assert_eq!(TestHome::new().served("mcp.json", file), "x [] {PATH: /bin:/opt}");
}

#[test]
fn codex_takes_headers_from_variables_and_lists_of_tools() {
    let file = "[mcp_servers.a]\nurl = 'http://h'\nhttp_headers.A = '1'\n\
                env_http_headers = { B = 'KEY', C = 'NO' }\nbearer_token_env_var = 'KEY'\n\
                enabled_tools = ['x', 'y']\ndisabled_tools = ['y']\ntool_timeout_sec = 900";
    let home = TestHome::new();
    let headers = "{A: 1, Authorization: Bearer k$KEY, B: k$KEY}";
    assert_eq!(home.served("config.toml", file), format!("http://h {headers}"));
    let server = &home.load("config.toml", file).servers[0];
    assert_eq!(["x", "y", "z"].map(|tool| server.offers(tool)), [true, false, false]);
    assert_eq!(server.limits.timeout, Duration::from_secs(900));
}

#[test]
fn a_server_that_is_disabled_outside_its_entry_is_left_out() {
    let home = TestHome::new();
    let servers = json!({"On": {"command": "x"}, "Off": {"command": "x"}, "b": {"command": "x"}});
    home.write(".gemini/mcp-server-enablement.json", json!({"off": {"enabled": false}}));
    home.write(".gemini/settings.json", json!({"mcp": {"excluded": ["B"], "allowed": []}}));
    let gemini = home.load("p/.gemini/settings.json", json!({"mcpServers": servers}));
    assert_eq!(names(&gemini), ["On"]);
    assert!(gemini.files.iter().any(|file| file.ends_with("mcp-server-enablement.json")));

    home.write("p/.claude/settings.local.json", json!({"disabledMcpjsonServers": ["Off"]}));
    let project = home.0.path().join("p").display().to_string();
    home.write(".claude.json", json!({"projects": {project: {"disabledMcpServers": ["b"]}}}));
    assert_eq!(names(&home.load("p/.mcp.json", json!({"mcpServers": servers}))), ["On"]);
}

#[test]
fn a_timeout_that_is_set_outside_the_entry_counts() {
    let home = TestHome::new();
    home.write(".config/zed/settings.json", json!({"context_server_timeout": 1800}));
    home.write(".claude/settings.json", json!({"env": {"MCP_TOOL_TIMEOUT": "1800000"}}));
    let servers = json!({"a": {"command": "x"}});
    for (file, text) in [
        ("p/.zed/settings.json", json!({"context_servers": servers})),
        ("any.json", json!({"experimental": {"mcp_timeout": 1_800_000}, "mcp": servers})),
        (".claude.json", json!({"mcpServers": servers})),
    ] {
        assert_eq!(home.load(file, text).servers[0].limits.timeout, Duration::from_secs(1800));
    }
}

#[test]
fn only_the_present_projects_servers_of_claude_code_are_served() {
    let here = std::env::current_dir().unwrap().display().to_string();
    let projects =
        json!({here: one(json!({"command": "own"})), "/far": one(json!({"command": "x"}))});
    let file = json!({"mcpServers": {"a": {"command": "x"}}, "projects": projects});
    let home = TestHome::new();
    assert_eq!(home.served(".claude.json", &file), "own [] {}");
    assert!(home.load(".claude.json", &file).warnings[0].ends_with("started in /far"));
}

#[test]
fn an_entry_that_cannot_be_used_is_reported_and_the_others_are_served() {
    for (entry, cause) in [
        (json!({"command": "x", "args": ["${input:key}"]}), "only the client"),
        (json!({"command": "x", "args": ["${workspaceFolder}"]}), "only a project's own file"),
        (json!({"command": "x", "arg": []}), "did you mean `args`"),
        (json!({"command": "x", "remote": true}), "another machine"),
        (json!({"command": "x", "environment_id": "far"}), "another machine"),
        (json!({"command": "x", "sandboxEnabled": true}), "sandbox"),
        (json!({"command": "x", "envFile": "missing"}), "cannot be read"),
        (json!({"command": "sump", "args": ["connect", "a"]}), "call itself"),
        (json!({"url": "unix:///a.sock"}), "must start with http"),
        (json!({"settings": {}}), "has no `command`"),
    ] {
        let file =
            format!(r#"{{"servers": {{"good": {{"command": "x"}},{}"bad": {entry}}}}}"#, '\n');
        let config = TestHome::new().load("any.json", file);
        assert_eq!(names(&config), ["good"]);
        let [warning] = &config.warnings[..] else { panic!("{config:?}") };
        assert!(
            warning.contains("any.json:2: servers.bad") && warning.contains(cause),
            "{warning}"
        );
    }
}

#[test]
fn a_clients_own_key_that_resembles_one_of_sumps_does_not_cost_the_server() {
    let entry = json!({"command": "x", "scope": "project", "scopes": [], "timeoutMs": 5});
    let config = TestHome::new().load("any.json", one(entry));
    assert_eq!(names(&config), ["a"]);
    let [warning] = &config.warnings[..] else { panic!("{config:?}") };
    assert!(warning.contains("a.timeoutMs: unknown key; did you mean `timeout`"), "{warning}");
}

#[test]
fn a_clients_settings_for_a_login_are_read_and_its_stored_tokens_are_not() {
    let oauth = json!({"clientId": "me", "scope": "a b", "callbackPort": 8080, "tokens": {}});
    let config = TestHome::new().load("any.json", one(json!({"url": "https://h", "oauth": oauth})));
    let oauth = &config.servers[0].oauth;
    assert_eq!((oauth.client_id.as_deref(), oauth.callback_port), (Some("me"), Some(8080)));
    assert_eq!(oauth.scopes.as_deref().unwrap(), ["a", "b"]);
}
