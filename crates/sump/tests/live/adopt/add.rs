//! `sump add` and `sump remove`

use serde_json::json;
use sump_gateway::config::client::Client;

use super::*;
use crate::support::served::{Served, fault_table};
use crate::support::site::Site;

fn sump(home: &Sandbox, args: &[&str]) -> Finished {
    finish(home.sump(args).env("PATH", search_path(home)))
}

fn every_client() -> String {
    Client::ALL.map(|known| known.1).join(",")
}

#[test]
fn a_server_is_tried_and_added_and_the_daemon_starts_it_in_the_same_way() {
    let own = "# mine\n[defaults]\ntimeout = '1m' # short\n";
    let home = home_with(&[(CONFIG, own), ("project/data.db", "")]);
    let mut add = home.sump(&["add", "a", "--env", "K=${s3cret}", "--", "npx", "--db=data.db"]);
    add.env("PATH", search_path(&home)).current_dir(home.path("project"));
    let output = finish(&mut add).expect_code(0).stdout;
    assert!(output.contains("echo") && !output.contains("s3cret"), "{output}");
    assert_eq!(mode(&home.path(CONFIG)), 0o600);

    home.write("started", "");
    let called = home.run(&["call", "a.echo", "text=hello"]);
    home.run(&["stop"]);
    assert_eq!(called.stdout, "hello\n", "{called:?}");
    let project = home.path("project").canonicalize().unwrap();
    let started = home.read("started");
    assert!(
        started.starts_with(&format!("npx|--db=data.db|\n{}\n", project.display())),
        "{started}"
    );
    assert!(started.contains("\nK=${s3cret}\n"));

    sump(&home, &["remove", "a"]).expect_code(0);
    assert_eq!(home.read(CONFIG), own);
}

#[test]
fn a_relative_path_counts_in_a_variable_and_before_its_file_exists() {
    for (words, is_relative) in [
        ("-- server --db ./new.db", true),
        ("-- server --db=data/new.db", true),
        ("--env DB=data/old.db -- server", true),
        ("--env MODE=data -- server owner/repository word", false),
    ] {
        let home = home_with(&[("project/data/old.db", "")]);
        let mut add = home.sump(&["add", "a", "--no-try"]);
        finish(add.args(words.split(' ')).current_dir(home.path("project"))).expect_code(0);
        assert_eq!(
            values(&home, CONFIG)["servers"]["a"]["cwd"].is_string(),
            is_relative,
            "{words}"
        );
    }
}

#[test]
fn an_entry_for_another_sump_home_is_neither_removed_nor_taken_for_ones_own() {
    let home = Sandbox::new();
    sump(&home, &["add", "a", "--no-try", "--to", "cursor", "--", "server"]).expect_code(0);
    let before = home.read(CURSOR);
    let elsewhere = |args: &[&str]| finish(home.sump(args).env("SUMP_HOME", home.path("other")));
    elsewhere(&["add", "a", "--no-try", "--", "server"]).expect_code(0);
    assert!(elsewhere(&["add", "a", "--to", "cursor"]).expect_code(2).stderr.contains("SUMP_HOME"));
    assert!(elsewhere(&["remove", "a"]).expect_code(0).stdout.contains("another SUMP_HOME"));
    assert_eq!(home.read(CURSOR), before);
}

#[test]
fn a_server_that_fails_shows_its_error_and_is_added_only_on_demand() {
    let home = Sandbox::new();
    let command = ["--", "sh", "-c", "echo no bridge >&2; exit 7"];
    let mut add = home.sump(&[&["add", "a", "--to", "cursor"], &command[..]].concat());
    let failed = finish(add.env("PATH", search_path(&home)).current_dir("/"));
    let said = failed.expect_code(3).stderr;
    assert!(said.contains("no bridge") && said.contains("--cwd ."), "{said}");
    assert!(!home.path(CONFIG).exists() && !home.path(CURSOR).exists());
    sump(&home, &[&["add", "a", "--no-try"], &command[..]].concat()).expect_code(0);
    assert_eq!(values(&home, CONFIG)["servers"]["a"]["command"], "sh");
}

#[test]
fn a_daemon_that_serves_another_config_is_said_not_to_have_the_server() {
    let mut served = Served::configured(Sandbox::new(), "");
    let other = served.sandbox.write("other.toml", "");
    let add = |home: &Sandbox, name| home.run(&["add", name, "--no-try", "--", "true"]).stdout;
    assert!(!add(&served.sandbox, "a").contains("does not have"));
    served.run(served.sandbox.sump(&["serve", "--config", other.to_str().unwrap()]));
    served.status();
    let said = add(&served.sandbox, "b");
    assert!(said.contains("other.toml, and so does not have b"), "{said}");
}

#[test]
fn a_remote_server_is_tried_with_its_headers() {
    let far = Site::new(&fault_table("a", "none", ""));
    let home = Sandbox::new();
    let add = |token: &str| {
        let header = format!("Authorization: Bearer {token}");
        sump(&home, &["add", "far", &far.url("/mcp/a"), "--header", &header])
    };
    assert!(!add("wrong-token").expect_code(3).stderr.contains("wrong-token"));
    assert!(add(&far.token).expect_code(0).stdout.contains("echo"));
    let headers = json!({"Authorization": format!("Bearer {}", far.token)});
    assert_eq!(values(&home, CONFIG)["servers"]["far"]["headers"], headers);
}

#[test]
fn a_mistake_is_named_and_changes_nothing() {
    let own = "[servers.a]\ncommand = 'x'\n[scenes.s]\nexamples = ['go']\nsteps = ['a.go']\n";
    let home = home_with(&[(CONFIG, own), (CURSOR, &fixture("cursor.json"))]);
    for (args, cause) in [
        (&["add", "A", "--", "npx"][..], "already has a;"),
        (&["add", "git", "--to", "cursor", "--", "npx"], "already has git;"),
        (&["add", "my server", "--", "npx"], "try `my-server`"),
        (&["add", "b"], "its command after --"),
        (&["add", "b", "npx"], "a command comes after --"),
        (&["add", "b", "--", "npx -y x"], "must be a program alone"),
        (&["add", "b", "--env", "s3cret", "--", "npx"], "NAME=VALUE"),
        (&["add", "b", "--to", "emacs", "--", "npx"], "claude-code"),
        (&["add", "a", "--scope", "client", "--to", "cursor"], "set `scope` in sump.toml"),
        (&["remove", "a"], "afterwards it would have this mistake"),
        (&["remove", "aa"], "did you mean `a`"),
    ] {
        let stderr = sump(&home, args).expect_code(2).stderr;
        assert!(stderr.contains(cause) && !stderr.contains("s3cret"), "{stderr}");
        assert_eq!((&*home.read(CONFIG), home.read(CURSOR)), (own, fixture("cursor.json")));
    }
}

#[test]
fn every_client_gets_an_entry_and_then_its_old_bytes_back() {
    for way_back in
        [&[&["remove", "two"][..], &["remove", "one"]][..], &[&["adopt", "--undo", "-y"]]]
    {
        for files in [clients(), vec![]] {
            let home = home_with(&files);
            let adopted = |home: &Sandbox| {
                let listed = adopt(home, &["--dry-run", "--json"]).json();
                listed.to_string().matches("it already runs sump").count()
            };
            for name in ["one", "two"] {
                sump(&home, &["add", name, "--to", &every_client(), "--", "npx"]).expect_code(0);
            }
            assert_eq!(adopted(&home), 2 * Client::ALL.len());
            let entry = json!({"command": SUMP, "args": ["connect", "two"], "env": {"SUMP_HOME": home.path("sump")}});
            assert_eq!(values(&home, ".codex/config.toml")["mcp_servers"]["two"], entry);

            way_back.iter().for_each(|args| drop(sump(&home, args).expect_code(0)));
            files.iter().for_each(|(place, text)| assert_eq!(&home.read(place), text));
            assert_eq!(home.path(CURSOR).exists(), !files.is_empty());
            assert!(!home.path(RECORD).exists());
            assert_eq!(home.read(CONFIG).contains("[servers.one]"), way_back.len() == 1);
        }
    }
}

#[test]
fn removing_in_any_order_leaves_strict_json() {
    for text in ["{}", "{\n}\n", "", r#"{"mcpServers":{}}"#, r#"{"x": 1, "mcpServers": {"y": {}}}"#]
    {
        let home = home_with(&[(CURSOR, text)]);
        let strict = || serde_json::from_str::<Value>(&home.read(CURSOR)).unwrap();
        for name in ["a", "b", "c"] {
            sump(&home, &["add", name, "--to", "cursor", "--no-try", "--", "npx"]).expect_code(0);
            assert_eq!(strict()["mcpServers"][name]["args"][1], name);
        }
        for name in ["a", "c", "b"] {
            sump(&home, &["remove", name]).expect_code(0);
            assert_eq!(strict()["mcpServers"][name], Value::Null);
        }
    }
}

#[test]
fn a_server_is_removed_however_it_is_written_and_the_comments_around_it_stay() {
    for (before, after) in [
        (
            "# top\n[servers.a]\ncommand = 'x' # gone\nargs = [\n 1,\n]\n\n# about b\n[servers.b]\n\
             command = 'y'\n\n[servers.a.tools.t]\ntimeout = '1s'\n",
            "# top\n\n# about b\n[servers.b]\ncommand = 'y'\n",
        ),
        (
            "[servers]\na.command = 'x'\nb.command = 'y'\na.env.K = '1'\n",
            "[servers]\nb.command = 'y'\n",
        ),
        ("\u{feff}[servers.a]\r\ncommand = 'x'\r\n# end\r\n", "\u{feff}\r\n# end\r\n"),
        (
            "servers = { b = { command = 'y' }, a = { command = 'x' } }",
            "servers = { b = { command = 'y' } }",
        ),
        ("version = 1\n\r\n[servers.a]\r\ncommand = 'x'\r\n", "version = 1\r\n"),
        ("version = 1\n[servers.a]\ncomand = 'a mistake'\n", "version = 1\n"),
    ] {
        let home = home_with(&[(CONFIG, before)]);
        sump(&home, &["remove", "a"]).expect_code(0);
        assert_eq!(home.read(CONFIG), after);
    }
}

#[test]
fn removing_a_moved_server_takes_its_entries_and_its_secrets_along() {
    let home = home_with(&[(CURSOR, fixture("cursor.json"))]);
    adopt(&home, &["--share"]);
    sump(&home, &["remove", "github"]).expect_code(0);
    assert!(![CURSOR, CONFIG, RECORD].map(|file| home.read(file)).concat().contains("github"));
    adopt(&home, &["--undo"]);
    assert_eq!(values(&home, CURSOR)["mcpServers"]["git"]["command"], "uvx");
}
