//! Every client's format, there and back.

use serde_json::json;

use super::*;

/// Runs each list of arguments, twice, and then `--undo`.
#[track_caller]
fn round_trip(files: &[(String, String)], runs: &[&[&str]]) {
    let home = home_with(files);
    let texts = || files.iter().map(|(place, _)| home.read(place)).collect::<Vec<_>>();
    for args in runs {
        let output = adopt(&home, args);
        assert!(!format!("{output:?}").contains("s3cret"), "{output:?}");
        let adopted = (texts(), home.read(CONFIG), home.read(RECORD));
        for ((place, before), after) in files.iter().zip(&adopted.0) {
            assert!(after.contains(SUMP), "{place} was not adopted: {output:?}");
            let comments = before.split(['\r', '\n']).flat_map(|line| {
                ["// ", "# "].into_iter().filter_map(|mark| Some(line.split_once(mark)?.1))
            });
            comments.for_each(|comment| assert!(after.contains(comment), "{comment}: {after}"));
            let bare_line_feeds = after.matches('\n').count() - after.matches("\r\n").count();
            assert!(!before.contains('\r') || bare_line_feeds == 0, "{after:?}");
        }
        assert!(adopt(&home, args).stdout.ends_with("There is nothing to change.\n"));
        assert_eq!((texts(), home.read(CONFIG), home.read(RECORD)), adopted);
    }
    assert!(!adopt(&home, &["--undo"]).stdout.contains("s3cret"));
    for (place, before) in files {
        let after = home.read(place);
        // Entry by entry first, for a failure that can be read.
        after.split("\"s").zip(before.split("\"s")).for_each(|(now, then)| assert_eq!(now, then));
        assert_eq!(&after, before);
    }
    assert!(!home.path(CONFIG).exists() && !home.path(RECORD).exists());
}

const RUNS: [&[&[&str]]; 3] = [&[&[]], &[&["--share"]], &[&[], &["--share"]]];

#[test]
fn every_client_is_found_adopted_and_undone_to_the_same_bytes() {
    RUNS.iter().for_each(|runs| round_trip(&clients(), runs));
}

#[test]
fn a_bom_and_crlf_stay() {
    let as_on_windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let files = clients().into_iter().map(|(place, text)| (place, as_on_windows(&text)));
    let files: Vec<_> = files.collect();
    RUNS.iter().for_each(|runs| round_trip(&files, runs));
}

#[test]
fn odd_layouts_come_back_to_the_same_bytes() {
    let json = [
        r#"{"command":"npx"}"#,
        r#"{"command":"n\u0070x","args":null,"env":null}"#,
        r#"{ "args" : [ ] , "command" : "npx" , }"#,
        "{\"command\": \"npx\", \"args\": [ // none yet\n]}",
        "{\"command\": \"npx\" // last\n}",
        "{\"env\": {\"A\": \"1\" // why\n, \"B\": \"2\"}\n, \"command\": \"npx\"\n, \"args\": [\"--\"]}",
        r#"{"command": "overridden", "command": "npx", "args": [1, true]}"#,
    ];
    let toml = [
        "[mcp_servers.a]\ncommand = 'npx'",
        "mcp_servers.a.command = 'npx' # dotted\nmcp_servers.a.cwd = '/'\n",
        "[mcp_servers]\n  a = { command = '''npx''' }\n  b.command = 'uvx'\n  b.env.A = '1'\n",
        "[mcp_servers.a.env] # first\nA = '1'\n[mcp_servers.a]\ncommand = 'npx'\nargs = []\n",
        "[mcp_servers.a]\ncommand = 'npx'\n[mcp_servers.a.env]\n# empty\n",
    ];
    let json = json.map(|entry| (CURSOR.to_owned(), one_server(entry)));
    let toml = toml.map(|text| (".codex/config.toml".to_owned(), text.to_owned()));
    for file in json.into_iter().chain(toml) {
        RUNS.iter().for_each(|runs| round_trip(std::slice::from_ref(&file), runs));
    }
}

#[test]
fn any_order_spacing_and_comments_come_back_to_the_same_bytes() {
    let mut random = fastrand::Rng::with_seed(7);
    let gaps = ["", "", " ", "\n", "\n\t ", " /* a, ] */ ", " // b, \"c\" }\n  "];
    let mut text = String::from("{\"mcpServers\": {");
    for number in 0..300 {
        let args = ["[ ]", "[ 1 ]", r#"[ "a" , "--" , ]"#, "null"][random.usize(..4)];
        let env = ["{ }", r#"{ "A" : "1" }"#, r#"{ "A" : 1 , "B" : "2" , }"#][random.usize(..3)];
        let mut members =
            vec![format!(r#""args" : {args}"#), format!(r#""env" : {env}"#), r#""x" : 1"#.into()];
        members.retain(|_| random.bool());
        members.push(r#""command" : "npx""#.into());
        random.shuffle(&mut members);
        let comma = if random.bool() { "," } else { "" };
        for token in format!(r#""s{number}" : {{ {} {comma} }} ,"#, members.join(" , ")).split(' ')
        {
            text += token;
            text += gaps[random.usize(..gaps.len())];
        }
    }
    let file = [(CURSOR.to_owned(), text + "}}")];
    RUNS.iter().for_each(|runs| round_trip(&file, runs));
}

#[test]
fn wrapping_follows_the_files_layout() {
    let home = home_with(&[(".codex/config.toml", fixture("codex.toml"))]);
    adopt(&home, &[]);
    let text = home.read(".codex/config.toml").replace(SUMP, "SUMP");
    let docs = r#"
command = "SUMP"   # from nvm
args = [
  "wrap",
  "--name",
  "docs",
  "--start-timeout",
  "300s",
  "--",
  'npx',
  "-y",           # never ask
"#;
    let time = r#"
command = "SUMP" # no arguments
args = ["wrap", "--name", "time-zone", "--timeout", "7200s", "--max-timeout", "7200s", "--", "mcp-server-time"]
env = { TZ = "Europe/Oslo" }
"#;
    assert!(text.contains(docs) && text.contains(time), "{text}");
}

#[test]
fn a_clients_longer_timeout_is_read_in_that_clients_unit() {
    let home = home_with(&clients());
    edit(&home, ".gemini/settings.json", "15000", "900000");
    let output = adopt(&home, &[]).stdout;
    for line in [
        "--name fetch --timeout 1800s -- uvx …",
        "--name github-com-example-weather-mcp --timeout 3600s -- npx …",
        "--name reports --timeout 900s -- uvx …",
    ] {
        assert!(output.contains(line), "{output}");
    }
}

#[test]
fn an_entry_that_sump_could_not_start_is_left_with_the_reason() {
    for (entry, reason) in [
        (r#"{"url": "https://example.com"}"#, "remote"),
        (r#"{"command": "KEY=s3cret npx -y x"}"#, "move any arguments to `args`"),
        (r#"{"command": " npx"}"#, "spaces around"),
        (r#"{"command": "~/bin/x"}"#, "write the full path"),
        (r#"{"command": "npx", "args": "-y x"}"#, "not a list"),
        (r#"{"command": "npx", "args": [null]}"#, "not text"),
        (r#"{"command": []}"#, "empty"),
        (r#"{"command": "npx", "remote": true}"#, "another machine"),
        (r#"{"command": "sump", "args": ["wrap", "--", "npx"]}"#, "already runs sump"),
    ] {
        let home = home_with(&[(CURSOR, one_server(entry))]);
        let output = adopt(&home, &[]).stdout;
        assert!(output.contains(reason) && !output.contains("s3cret"), "{output}");
        assert_eq!(home.read(CURSOR), one_server(entry));
    }
}

#[test]
fn the_path_of_a_sump_that_moved_is_corrected() {
    let home = home_with(&[(CURSOR, fixture("cursor.json"))]);
    adopt(&home, &[]);
    let adopted = home.read(CURSOR);
    edit(&home, CURSOR, SUMP, "/no/longer/here/sump");
    assert!(adopt(&home, &[]).stdout.contains("sump has moved"));
    assert_eq!(home.read(CURSOR), adopted);
}

#[test]
fn sump_is_named_by_its_link_on_the_path() {
    let home = home_with(&[(CURSOR, one_server(r#"{"command": "npx"}"#))]);
    std::os::unix::fs::symlink(SUMP, home.path("bin/sump")).unwrap();
    adopt(&home, &[]);
    assert_eq!(values(&home, CURSOR)["mcpServers"]["a"]["command"], json!(home.path("bin/sump")));
}

#[test]
fn json_lists_each_change_and_a_name_cannot_act_on_the_terminal() {
    let text = r#"{"mcpServers": {"\u001b[2Ja": {"command": "npx", "args": ["s3cret"]}}}"#;
    let home = home_with(&[(CURSOR, text)]);
    assert!(adopt(&home, &["--dry-run"]).stdout.contains(r"\u{1b}[2Ja"));
    let change = json!({
        "name": "\u{1b}[2Ja", "action": "wrap", "reason": null,
        "before": "npx …", "after": format!("{SUMP} wrap --name 2Ja -- npx …"),
    });
    let files = json!([{"file": home.path(CURSOR), "servers": [change]}]);
    let expected = json!({"applied": true, "files": files, "notes": [], "problems": []});
    assert_eq!(adopt(&home, &["--json"]).json(), expected);
}
