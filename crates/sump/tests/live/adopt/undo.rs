//! `--undo` after the user or the client has edited the file.

use serde_json::json;

use super::*;

#[test]
fn later_edits_stay() {
    let home = home_with(&[(CURSOR, fixture("vscode.json"))]);
    let edits = [
        ("\"search-mcp\"", "\"search-mcp@2\", \"--fast\""),
        ("\"notes\": {", "\"mine\": { \"command\": \"npx\" }, // new\n\"renamed\": {"),
        ("// from nvm", "// from volta"),
    ];
    adopt(&home, &[]);
    let mut expected = fixture("vscode.json");
    for (old, new) in edits {
        edit(&home, CURSOR, old, new);
        expected = expected.replacen(old, new, 1);
    }
    edit(&home, CURSOR, "\"--\", \"npx\"", "\"--timeout\", \"5s\", \"--\", \"npx\"");
    adopt(&home, &["--undo"]);
    assert_eq!(home.read(CURSOR), expected);
}

#[test]
fn a_file_that_its_client_wrote_anew_gets_its_values_back() {
    let is_json = |(place, _): &(String, String)| !place.ends_with(".toml");
    let files: Vec<_> = clients().into_iter().filter(is_json).collect();
    for args in [&[][..], &["--share"]] {
        let home = home_with(&files);
        let all = || files.iter().map(|(place, _)| values(&home, place)).collect::<Vec<_>>();
        let before = all();
        adopt(&home, args);
        for ((place, _), mut values) in files.iter().zip(all()) {
            values.sort_all_objects();
            home.write(place, format!("{values:#}"));
        }
        adopt(&home, &["--undo"]);
        assert_eq!(all(), before);
    }
}

#[test]
fn a_variable_set_after_the_move_joins_those_that_come_back() {
    let place = ".codex/config.toml";
    let home = home_with(&[(place, fixture("codex.toml"))]);
    adopt(&home, &["--share"]);
    edit(&home, place, "# closest", "\nREGION = 'us'\nNEW = '1'");
    adopt(&home, &["--undo"]);
    let env = json!({"DOCS_TOKEN": "s3cret-docs", "REGION": "us", "NEW": "1"});
    assert_eq!(values(&home, place)["mcp_servers"]["docs"]["env"], env);
}

#[test]
fn variables_come_back_though_the_client_dropped_their_empty_table() {
    let entry = r#"{"command": "npx", "env": {"K": "s3cret"}}"#;
    let home = home_with(&[(CURSOR, one_server(entry))]);
    adopt(&home, &["--share"]);
    home.write(CURSOR, one_server(&json!({"command": SUMP, "args": ["connect", "a"]}).to_string()));
    adopt(&home, &["--undo"]);
    assert_eq!(
        values(&home, CURSOR)["mcpServers"]["a"],
        json!({"command": "npx", "env": {"K": "s3cret"}})
    );
}

#[test]
fn an_entry_that_the_user_wrapped_stays_wrapped() {
    let text = r#"{"mcpServers": {"a": {"command": "npx"},
        "b": {"command": "sump", "args": ["wrap", "--name", "a", "--", "uvx"]}}}"#;
    let home = home_with(&[(CURSOR, text)]);
    adopt(&home, &[]);
    adopt(&home, &["--share"]);
    adopt(&home, &["--undo"]);
    assert_eq!(home.read(CURSOR), text);
}

#[test]
fn a_server_stays_in_sumps_config_if_it_was_edited_or_no_client_took_it_back() {
    let check = |meanwhile: &dyn Fn(&Sandbox), reason: &str| {
        let home = home_with(&[(CURSOR, one_server(r#"{"command": "npx"}"#))]);
        adopt(&home, &["--share"]);
        meanwhile(&home);
        let config = home.read(CONFIG);
        let output = adopt(&home, &["--undo"]).stdout;
        assert!(output.contains(reason), "{output}");
        assert_eq!(home.read(CONFIG), config);
    };
    check(&|home| edit(home, CONFIG, "30m", "5m"), "edited here");
    check(&|home| drop(home.write(CONFIG, home.read(CONFIG) + "\nlane = 'x'\n")), "edited here");
    check(&|home| drop(home.write(CURSOR, "{}")), "no client has taken it back");
    check(&|home| edit(home, CURSOR, "\"a\"]", "\"b\"]"), "no longer runs just `sump connect a`");
}

#[test]
fn a_record_that_is_damaged_or_of_a_later_version_is_refused_and_kept() {
    for (old, new, cause) in [("\"version\": 1", "\"version\": 2", "upgrade"), ("{", "", "damaged")]
    {
        let home = home_with(&[(CURSOR, fixture("cursor.json"))]);
        adopt(&home, &[]);
        edit(&home, RECORD, old, new);
        let before = (home.read(CURSOR), home.read(RECORD));
        for args in [["--undo"], ["--share"]] {
            assert!(try_adopt(&home, &args).expect_code(2).stderr.contains(cause));
        }
        assert_eq!((home.read(CURSOR), home.read(RECORD)), before);
    }
}
