//! An entry that is removed and added again, and runs that overlap or are cut short.

use std::process::Stdio;

use serde_json::json;

use super::*;
use crate::support::Running;

fn notes(token: &str) -> String {
    json!({"mcpServers": {"notes": {"command": "npx", "env": {"TOKEN": token}}}}).to_string()
}

fn servers(home: &Sandbox) -> Vec<String> {
    values(home, CONFIG)["servers"].as_object().unwrap().keys().cloned().collect()
}

#[test]
fn an_entry_that_is_added_again_replaces_its_copy_and_its_old_token() {
    let home = home_with(&[(CURSOR, notes("old-token"))]);
    adopt(&home, &["--share"]);
    home.write(CURSOR, notes("new-token"));
    assert!(adopt(&home, &["--share"]).stdout.contains("replaces its earlier copy"));
    assert_eq!(servers(&home), ["notes"]);
    assert_eq!(values(&home, CONFIG)["servers"]["notes"]["env"]["TOKEN"], "new-token");
    assert!(!(home.read(CONFIG) + &home.read(RECORD)).contains("old-token"));
    adopt(&home, &["--undo"]);
    assert_eq!(home.read(CURSOR), notes("new-token"));
    assert!(!home.path(CONFIG).exists() && !home.path(RECORD).exists());
}

#[test]
fn a_replaced_copy_keeps_what_the_user_added_to_it() {
    let home = home_with(&[(CURSOR, notes("old-token").replace("TOKEN", "OLD"))]);
    adopt(&home, &["--share"]);
    let own =
        "deny = ['drop'] # mine\nenv.MINE = '${HOME}'\n[servers.notes.tools.t]\ntimeout = '1s'\n";
    home.write(CONFIG, home.read(CONFIG) + own);
    home.write(CURSOR, notes("new-token").replace("npx", "uvx"));
    adopt(&home, &["--share"]);
    let expected = json!({"notes": {
        "command": "uvx", "args": [], "scope": "directory", "idle_timeout": "30m", "deny": ["drop"],
        "env": {"PATH": search_path(&home), "TOKEN": "new-token", "MINE": "${HOME}"},
        "tools": {"t": {"timeout": "1s"}},
    }});
    assert_eq!(values(&home, CONFIG)["servers"], expected);
    assert!(home.read(CONFIG).contains("# mine"));
}

#[test]
fn a_copy_that_another_client_uses_is_not_replaced() {
    let home = home_with(&[("1.json", notes("old-token")), ("2.json", notes("old-token"))]);
    adopt(&home, &["--share", "1.json", "2.json"]);
    home.write("1.json", notes("new-token"));
    adopt(&home, &["--share", "1.json"]);
    assert_eq!(servers(&home), ["notes", "notes-2"]);
    home.write("2.json", notes("new-token"));
    adopt(&home, &["--share", "2.json"]);
    assert_eq!(servers(&home), ["notes-2"]);
}

#[test]
fn undo_leaves_no_copy_of_an_entry_that_was_added_again() {
    let home = home_with(&[(CURSOR, notes("old-token"))]);
    adopt(&home, &["--share"]);
    home.write(CURSOR, notes("new-token"));
    adopt(&home, &["--undo"]);
    assert_eq!(home.read(CURSOR), notes("new-token"));
    assert!(!home.path(CONFIG).exists() && !home.path(RECORD).exists());
}

#[test]
fn undo_names_a_value_that_differs_from_what_it_restores() {
    for (token, differs) in [("old-token", false), ("rotated-token", true)] {
        let home = home_with(&[(CURSOR, notes("old-token"))]);
        adopt(&home, &["--share"]);
        edit(&home, CONFIG, "old-token", token);
        let output = adopt(&home, &["--undo"]).stdout;
        assert_eq!(output.contains("differs in: env.TOKEN\n"), differs, "{output}");
        assert!(!output.contains("-token"), "{output}");
    }
}

#[test]
fn parallel_runs_lose_nothing() {
    let file = |number| (format!("{number}.json"), notes(&format!("token-{number}.")));
    let files: Vec<_> = (0..12).map(file).collect();
    let home = home_with(&files);
    let run_all = |flag| {
        let start = |(name, _): &(String, _)| {
            Running::start(command(&home, &[flag, "--yes", name]).stdout(Stdio::null()))
        };
        let runs: Vec<_> = files.iter().map(start).collect();
        runs.into_iter().for_each(|mut run| assert_eq!(run.wait().code(), Some(0)));
    };
    run_all("--share");
    assert_eq!(home.read(CONFIG).matches("token-").count(), files.len());
    run_all("--undo");
    files.iter().for_each(|(name, text)| assert_eq!(&home.read(name), text));
    assert!(!home.path(CONFIG).exists() && !home.path(RECORD).exists());
}

/// The text of each of `order`, or nothing for a file that does not exist.
fn snapshot(home: &Sandbox, order: [&str; 3]) -> [String; 3] {
    order.map(|file| home.read(file))
}

/// Each file is replaced in one step, so a kill leaves the first few changed and the rest as before.
#[test]
fn after_a_kill_between_any_two_files_either_way_can_be_finished() {
    for (flag, order) in
        [("--share", [RECORD, CONFIG, CURSOR]), ("--undo", [CURSOR, CONFIG, RECORD])]
    {
        for (saved, next) in [(1, "--share"), (2, "--share"), (1, "--undo"), (2, "--undo")] {
            let home = home_with(&[(CURSOR, notes("token"))]);
            if flag == "--undo" {
                adopt(&home, &["--share"]);
            }
            let before = snapshot(&home, order);
            adopt(&home, &[flag]);
            for (file, text) in order.iter().zip(&before).skip(saved) {
                if text.is_empty() {
                    std::fs::remove_file(home.path(file)).unwrap();
                } else {
                    home.write(file, text);
                }
            }
            adopt(&home, &[next]);
            if next == "--share" {
                assert_eq!(servers(&home), ["notes"]);
                adopt(&home, &["--undo"]);
            }
            let clean = [notes("token"), String::new(), String::new()];
            assert_eq!(snapshot(&home, [CURSOR, CONFIG, RECORD]), clean, "{flag} {saved} {next}");
        }
    }
}
