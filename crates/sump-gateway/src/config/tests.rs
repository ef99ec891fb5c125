use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use super::document::Document;
use sump_core::limits::LIMIT_KEYS;

use super::*;

fn load(file: impl AsRef<Path>, text: &str) -> Result<Config, ConfigError> {
    let set = [("HOME", "/home/me"), ("HUE_TOKEN", "t0ken")];
    let environment = |name: &str| set.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into());
    crate::config::from_document(&Document::parse(file.as_ref(), text.into())?, &environment)
}

fn pairs(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect()
}

fn manual() -> String {
    std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/config.md")).unwrap()
}

fn manual_example() -> String {
    manual().split("```toml\n").nth(1).unwrap().split("```").next().unwrap().to_owned()
}

#[test]
fn the_manuals_example_means_what_it_says() {
    let config = load("/etc/sump.toml", &manual_example()).unwrap();
    assert_eq!(config.daemon.http, Some(([127, 0, 0, 1], 7867).into()));
    let [hue, docs] = &config.servers[..] else { panic!("{config:?}") };
    let command = Transport::Command {
        program: "python3".into(),
        args: vec!["hue_server.py".into()],
        env: pairs(&[("HUE_TOKEN", "t0ken")]),
        cwd: Some("/home/me/home".into()),
    };
    assert_eq!(hue.transport, command);
    assert_eq!((hue.limits.timeout, hue.limits.max_in_flight), (Duration::from_secs(120), 1));
    assert_eq!((hue.lane.as_deref(), hue.scope, hue.restart), (Some("home"), Scope::Shared, true));
    let sunrise = ToolConfig { timeout: Some(Duration::from_secs(2400)), ..ToolConfig::default() };
    assert_eq!(hue.tools["sunrise"], sunrise);
    assert!(hue.offers("sunrise") && !hue.offers("delete_scene"));
    let headers = pairs(&[("Authorization", "Bearer none")]);
    assert_eq!(docs.transport, Transport::Url { url: "https://example.com/mcp".into(), headers });
}

#[test]
fn the_manual_lists_exactly_the_keys_and_limits_of_the_code() {
    let manual = manual();
    let rows_under = |heading: &str| -> Vec<&str> {
        let section = manual.split(&format!("# {heading}\n")).nth(1).unwrap();
        section.split("\n#").next().unwrap().lines().filter(|row| row.starts_with("| `")).collect()
    };
    let keys_under = |heading| -> Vec<&str> {
        rows_under(heading).iter().map(|row| row.split('`').nth(1).unwrap()).collect()
    };
    assert_eq!(keys_under("Top level"), read::TOP_KEYS);
    assert_eq!(keys_under("`[daemon]`"), read::DAEMON_KEYS);
    let server_keys = [server::COMMAND_KEYS, server::URL_KEYS, server::SERVER_KEYS].concat();
    assert_eq!(keys_under("`[servers.NAME]`"), server_keys);
    assert_eq!(keys_under("Rules"), policy::RULE_KEYS);
    assert_eq!(keys_under("`[profiles.NAME]`"), policy::PROFILE_KEYS);
    let limits = LIMIT_KEYS.iter().map(|key| {
        let default = key.default_value().unwrap_or("unset".into());
        format!("| `{}` | {default} | {} |", key.name, key.help)
    });
    assert_eq!(rows_under("Limits"), limits.collect::<Vec<_>>());
    let connections = DaemonConfig::default().max_connections;
    assert!(manual.contains(&format!("| `max_connections` | {connections} |")));
    for (spelling, _) in client::translate::SPELLINGS {
        assert!(manual.contains(&format!("`{spelling}`")), "{spelling}");
    }
}

#[test]
fn a_bom_and_crlf_change_nothing() {
    let saved = format!("\u{feff}{}", manual_example().replace('\n', "\r\n"));
    assert_eq!(load("/s.toml", &saved).unwrap(), load("/s.toml", &manual_example()).unwrap());
}

#[test]
fn a_clients_json_is_read_as_it_is() {
    let text = "\u{feff}".to_owned()
        + r#"{ "theme": "dark", // the client's own
        "mcpServers": {
            "My Files": { "command": "npx", "args": ["-y", 3], "env": { "A": 1, "B": null },
                          "timeout": 60, "autoApprove": [], "excludeTools": ["rm"], },
            "off": { "command": "x", "args": ["${input:key}"], "disabled": true },
            "web": { "type": "http", "serverUrl": "http://h/mcp", "timeout": "5s" },
        } }"#;
    let config = load("/mcp.json", &text).unwrap();
    let [files, web] = &config.servers[..] else { panic!("{config:?}") };
    let args = vec!["-y".into(), "3".into()];
    let env = pairs(&[("A", "1")]);
    let command = Transport::Command { program: "npx".into(), args, env, cwd: None };
    let expected = ServerConfig {
        deny: vec!["rm".into()],
        lines: pairs(&[("rm", "/mcp.json:4")]),
        ..ServerConfig::new("My-Files", command)
    };
    assert_eq!(files, &expected);
    assert_eq!(web.limits.timeout, Duration::from_secs(5));
}

#[test]
fn deny_wins_over_allow_and_an_empty_allow_offers_nothing() {
    let text = "servers.a = { command = 'x', allow = ['get_*'], deny = ['*_key'] }\n\
                servers.b = { command = 'x', allow = [] }";
    let config = load("/s.toml", text).unwrap();
    let offered = ["get_time", "get_key", "set_time"].map(|tool| config.servers[0].offers(tool));
    assert_eq!(offered, [true, false, false]);
    assert!(!config.servers[1].offers("get_time"));
}

#[test]
fn an_env_file_feeds_the_server_and_its_variables_and_is_watched_even_when_missing() {
    let folder = tempfile::tempdir().unwrap();
    let files = ["sump.toml", "keys.env"].map(|name| folder.path().join(name));
    let text = "[servers.a]\ncommand = 'x'\nenv_file = 'keys.env'\nargs = ['${HUE_TOKEN}']\n\
                env.B = 'own'\ncwd = 'sub'";
    let error = load(&files[0], text).unwrap_err();
    assert_eq!((error.line, error.missing, &error.files[..]), (Some(3), false, &files[..]));

    std::fs::write(&files[1], "HUE_TOKEN=filed\nB=filed").unwrap();
    let config = load(&files[0], text).unwrap();
    assert_eq!(config.files, files);
    let command = Transport::Command {
        program: "x".into(),
        args: vec!["filed".into()],
        env: pairs(&[("B", "own"), ("HUE_TOKEN", "filed")]),
        cwd: Some(folder.path().join("sub")),
    };
    assert_eq!(config.servers[0].transport, command);
}

#[test]
fn an_error_names_file_line_and_cause() {
    let server = |line: &str| format!("[servers.a]\ncommand = 'x'\n{line}");
    let toml = [
        (server("timeuot = '1s'"), "3: servers.a.timeuot: unknown key; did you mean `timeout`?"),
        (server("zzzzzz = 1"), "3: servers.a.zzzzzz: unknown key; the keys here are command, "),
        (server("timeout = 30"), "3: servers.a.timeout: \"30\" is not a duration"),
        (server("args = 'a b'"), "3: servers.a.args: must be a list"),
        (server("env.K = '${NOPE}'"), "3: servers.a.env.K: the variable NOPE is not set"),
        (server("url = 'http://h'"), "3: servers.a.url: is for a remote server"),
        (server("scope = 'all'"), "3: servers.a.scope: must be \"shared\""),
        (server("deny = ['{a,b}']"), "3: servers.a.deny: a pattern knows only"),
        (server("tools.t.max_log = 1"), "3: servers.a.tools.t.max_log: unknown key"),
        (server("[servers.A]\ncommand = 'x'"), "3: servers.A: is too like `a`"),
        (server("pass_env = ['A=1']"), "3: servers.a.pass_env: must list whole names"),
        ("daemon.list_timeout = '0s'".into(), "1: daemon.list_timeout: 0 is refused"),
        (server("lane = 'home.'"), "3: servers.a.lane: a name has"),
        ("servers.a.command = 'npx '".into(), "1: servers.a.command: is empty, or has spaces"),
        ("\n[servers.a]".into(), "2: servers.a: needs a `command` or a `url`"),
        ("[servers.a__b]".into(), "1: servers.a__b: a name has"),
        ("servers.a.command = 'npx -y x'".into(), "1: servers.a.command: must be a program alone"),
        (
            "servers.a = { command = '/bin/sump', args = ['connect'] }".into(),
            "1: servers.a.command",
        ),
        ("servers.a.url = 'h/mcp'".into(), "1: servers.a.url: must start with http"),
        ("servers.a = { url = 'http://h', headers.K = \"\\n\" }".into(), "1: servers.a.headers.K"),
        ("[server.a]".into(), "1: server: unknown key; did you mean `servers`?"),
        ("[daemon]\nmax_connections = 0".into(), "2: daemon.max_connections: must be a whole"),
        ("[daemon]\nhttp = 7867".into(), "2: daemon.http: must be an IP address and a port"),
        ("new = 1\nversion = 2".into(), "2: version: this sump reads version 1, not 2"),
    ];
    for (text, expected) in toml {
        let error = load("s.toml", &text).unwrap_err().to_string();
        assert!(error.starts_with(&format!("s.toml:{expected}")), "{error}");
    }
    for (text, expected) in [
        ("{\n\"mcpservers\": {}}", "2: mcpservers: unknown key; did you mean `mcpServers`?"),
        ("{\"servers\": {\"a\": {\n\"arg\": []}}}", "2: servers.a.arg: unknown key; did you mean"),
        ("{\"servers\": {\"a\": {},\n\"a\": {}}}", "2: servers.a: it has no `command`"),
        ("{\n\"a\": 1 \"b\": 2}", "2: not valid JSON: "),
        ("{}", " has no `mcpServers`"),
    ] {
        let error = load("s.json", text).unwrap_err().to_string();
        assert!(error.starts_with(&format!("s.json:{expected}")), "{error}");
    }
}

#[test]
fn what_a_paste_leaves_behind_is_named() {
    for (file, text, cause) in [
        ("s.toml", "```toml\nversion = 1\n```", "code fence"),
        ("s.toml", "a = “b”", "curly quote"),
        ("s.toml", "a\u{a0}= 1", "no-break space"),
        ("s.json", "```json\n{}\n```", "code fence"),
        ("s.json", "\u{1b}[32m{}", "colour code"),
        ("s.json", r#"{"a": NaN}"#, "NaN"),
    ] {
        assert!(load(file, text).unwrap_err().problem.contains(cause), "{text}");
    }
}

#[test]
fn the_keys_for_sharing_are_read_and_each_tool_pattern_knows_its_line() {
    let text = "daemon.list_timeout = '3s'\n[servers.a]\ncommand = 'x'\npass_env = ['AWS_PROFILE']\n\
                exclusive = true\nallow = ['a*',\n'b*']\ndeny = ['c']\n[servers.a.tools.d]";
    let config = load("/s.toml", text).unwrap();
    assert_eq!(config.daemon.list_timeout, Duration::from_secs(3));
    let server = &config.servers[0];
    assert!(server.exclusive && server.pass_env == ["AWS_PROFILE"]);
    let lines = [("a*", "/s.toml:6"), ("b*", "/s.toml:7"), ("c", "/s.toml:8"), ("d", "/s.toml:9")];
    assert_eq!(server.lines, pairs(&lines));
}

#[test]
fn no_nesting_overflows_the_stack() {
    let dotted = |parts| vec!["a"; parts].join(".");
    for (levels, parts) in [(1, 100_000), (100_000, 1), (70, 70), (79, 79), (7, 8), (30, 1)] {
        let key = dotted(parts);
        let nest = |open: &str, close: &str| open.repeat(levels) + "1" + &close.repeat(levels);
        let header = format!("[{}]", dotted(60));
        for value in [nest(&format!("{{{key}="), "}"), nest(&format!("[\n{{b=1, {key}="), "}]")] {
            load("s.toml", &format!("{header}\nx = {value}")).unwrap_err();
        }
    }
    for levels in [500, 100_000] {
        load("s.json", &("{\"a\":".repeat(levels) + "1" + &"}".repeat(levels))).unwrap_err();
    }
    let error = load("s.toml", &format!("\n{} = 1", dotted(70))).unwrap_err();
    assert_eq!(error.to_string(), "s.toml:2: nests more than 64 levels deep");
    let wide = format!("servers.a = {{ command = 'x', args = [{}] }}", "1.5,\n".repeat(100));
    load("s.toml", &wide).unwrap();
}

#[test]
fn variables_cannot_make_a_small_config_fill_the_memory() {
    let large = |_: &str| Some("x".repeat(1 << 20));
    for args in [format!("'{}'", "${A}".repeat(1 << 16)), "'${A}',".repeat(1 << 16)] {
        let text = format!("servers.a = {{ command = 'x', args = [{args}] }}");
        let document = Document::parse(Path::new("s.toml"), text).unwrap();
        assert!(from_document(&document, &large).unwrap_err().problem.contains("than 64 MiB"));
    }
}

#[test]
fn a_lane_is_the_same_in_any_case() {
    let config = load("/s.toml", "servers.a = { command = 'x', lane = 'Home' }").unwrap();
    assert_eq!(config.servers[0].lane.as_deref(), Some("home"));
}

#[test]
fn a_file_that_cannot_be_a_config_is_refused_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("sump.toml");
    assert!(crate::config::load(&file).unwrap_err().missing);
    assert!(crate::config::load(folder.path()).unwrap_err().problem.contains("not a regular file"));
    for bytes in [&b"\xff\xfe#\0"[..], b"#\0\n\0", b"# caf\xe9"] {
        std::fs::write(&file, bytes).unwrap();
        assert!(crate::config::load(&file).unwrap_err().problem.contains("save it as UTF-8"));
    }
    std::fs::File::create(&file).unwrap().set_len(65 << 20).unwrap();
    assert!(crate::config::load(&file).unwrap_err().problem.contains("larger than 64 MiB"));
}
