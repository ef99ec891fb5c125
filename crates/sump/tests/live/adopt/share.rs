//! `--share`

use std::time::Duration;

use serde_json::json;
use sump_gateway::config::{Scope, Transport};

use super::*;

#[test]
fn a_moved_server_keeps_its_meaning_and_the_path_that_finds_it() {
    let entry = r#"{"command": "npx", "args": ["~/a", "é\t\u007f", "5$"], "cwd": "${workspaceFolder}",
                    "env": {"A.B": "s3cret\n", "N": 1.10}, "timeout": 900000}"#;
    let home = home_with(&[(CURSOR, one_server(entry))]);
    adopt(&home, &["--share"]);

    let config = sump_gateway::config::load(home.path(CONFIG)).unwrap();
    let env = [("A.B", "s3cret\n"), ("N", "1.10"), ("PATH", &search_path(&home))];
    let command = Transport::Command {
        program: "npx".into(),
        args: ["~/a", "é\t\u{7f}", "5$"].map(String::from).into(),
        env: env.map(|(name, value)| (name.into(), value.into())).into(),
        cwd: None,
    };
    let server = config.server("a").unwrap();
    assert_eq!((&server.transport, server.scope), (&command, Scope::Directory));
    let minutes = |minutes: u64| Duration::from_secs(60 * minutes);
    assert_eq!(
        (server.limits.timeout, server.limits.idle_timeout),
        (minutes(15), Some(minutes(30)))
    );
    let client = json!({
        "command": SUMP, "args": ["connect", "a"], "cwd": "${workspaceFolder}",
        "env": {"SUMP_HOME": home.path("sump")}, "timeout": 900000,
    });
    assert_eq!(values(&home, CURSOR)["mcpServers"]["a"], client);
}

#[test]
fn identical_servers_merge_and_different_ones_of_one_name_do_not() {
    let with_token = |token| format!(r#"{{"command": "npx", "env": {{"TOKEN": "{token}"}}}}"#);
    let home = home_with(&[
        ("1.json", one_server(&with_token("work"))),
        ("2.json", one_server(&with_token("private"))),
        ("3.json", one_server(&with_token("work")).replace("\"a\"", "\"b\"")),
    ]);
    adopt(&home, &["--share", "1.json", "2.json"]);
    assert!(adopt(&home, &["--share", "3.json"]).stdout.contains("merged with the identical a"));
    let server = |file, name| values(&home, file)["mcpServers"][name]["args"][1].clone();
    let servers = [server("1.json", "a"), server("2.json", "a"), server("3.json", "b")];
    assert_eq!(servers, ["a", "a-2", "a"]);

    let names = || {
        sump_gateway::config::load(home.path(CONFIG)).unwrap().servers.into_iter().map(|it| it.name)
    };
    adopt(&home, &["--undo", "1.json", "2.json"]);
    assert_eq!(names().collect::<Vec<_>>(), ["a"]);
}

#[test]
fn a_server_that_cannot_move_is_wrapped_with_the_reason() {
    for (more, reason) in [
        (r#""args": ["${workspaceFolder}"]"#, "names a variable"),
        (r#""env": {"K": "$K"}"#, "names a variable"),
        (r#""args": ["{file:key}"]"#, "names a variable"),
        (r#""envFile": ".env""#, "`envFile`"),
        (r#""env_vars": ["K"]"#, "`env_vars`"),
        (r#""sandboxEnabled": true"#, "`sandboxEnabled`"),
        (r#""env": {"K": null}"#, "K has no text"),
        (r#""disabled": true"#, "disabled"),
        (r#""args": ["run", "-e", "K", "image"]"#, "into a container"),
        (r#""env": {"PATH": "/nowhere"}"#, "not on this PATH"),
    ] {
        let home =
            home_with(&[(CURSOR, one_server(&format!(r#"{{"command": "docker", {more}}}"#)))]);
        let change = &adopt(&home, &["--share", "--json"]).json()["files"][0]["servers"][0];
        assert_eq!(change["action"], "wrap");
        assert!(change["reason"].as_str().unwrap().contains(reason), "{change}");
        assert!(!home.path(CONFIG).exists());
    }
}

#[test]
fn a_wrapped_server_that_cannot_move_later_stays_wrapped_with_the_reason() {
    let home = home_with(&[(CURSOR, fixture("cursor.json"))]);
    adopt(&home, &[]);
    edit(&home, CURSOR, r#""--", "docker""#, r#""--no-restart", "--", "docker""#);
    let before = home.read(CURSOR);
    let output = adopt(&home, &["--share"]).stdout;
    assert!(
        output.contains("changed its flags") && output.contains("names a variable"),
        "{output}"
    );
    assert_eq!(home.read(CURSOR), before);
}

#[test]
fn a_server_that_a_list_of_names_disables_does_not_move() {
    let home = home_with(&clients());
    adopt(&home, &["--share"]);
    let config = sump_gateway::config::load(home.path(CONFIG)).unwrap();
    let moved = ["db", "git", "reports", "scratch"].map(|name| config.server(name).is_some());
    assert_eq!(moved, [true, false, true, false]);
    assert_eq!(values(&home, ".gemini/settings.json")["mcpServers"]["scratch"]["args"][0], "wrap");
}

#[test]
fn secrets_land_only_in_private_files_and_the_users_own_config_comes_back() {
    let own = "# mine\n[servers.github]\ncommand = 'x'\nenv.K = '${ONLY_SET_FOR_THE_DAEMON}'";
    let home = home_with(&[(CURSOR, &*fixture("cursor.json")), (CONFIG, own)]);
    set_mode(&home.path(CONFIG), 0o644);
    assert!(adopt(&home, &["--share"]).stdout.contains("only you will be able to read it"));
    assert!(home.read(CONFIG).contains("[servers.github-2]"));
    assert!(home.read(CONFIG).contains("s3cret") && !home.read(CURSOR).contains("s3cret"));
    assert_eq!([CONFIG, RECORD].map(|file| mode(&home.path(file))), [0o600; 2]);
    adopt(&home, &["--undo"]);
    assert_eq!(home.read(CONFIG), own);
}

#[test]
fn a_config_that_the_daemon_would_refuse_stops_the_move() {
    for own in ["[servers.x]\ncomand = 'x'", "servers = {}"] {
        let home = home_with(&[(CURSOR, &*fixture("cursor.json")), (CONFIG, own)]);
        assert!(try_adopt(&home, &["--share"]).expect_code(2).stderr.contains("sump.toml:"));
        assert_eq!((home.read(CURSOR), &*home.read(CONFIG)), (fixture("cursor.json"), own));
    }
}
