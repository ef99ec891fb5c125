//! `--share --remote`

use serde_json::json;

use super::*;

#[test]
fn remote_entries_move_when_asked_and_come_back_to_the_same_bytes() {
    let mut files = clients();
    let nested = r#"{"transport": {"type": "sse", "url": "https://u:s3cret@example.com/s3cret",
        "headers": { /* mine */ "K": "s3cret" }}, "autoApprove": ["x"]}"#;
    files.push((".copilot/mcp-config.json".into(), one_server(nested)));
    let home = home_with(&files);
    let output = adopt(&home, &["--share", "--remote"]).stdout;
    assert!(output.contains("- https://example.com/…") && !output.contains("s3cret"), "{output}");
    assert!(output.contains("only the client applies its `bearer_token_env_var`"), "{output}");

    let tracker = &values(&home, CONFIG)["servers"]["tracker"];
    assert_eq!(tracker["url"], "https://example.com/mcp");
    assert_eq!(tracker["headers"], json!({"Authorization": "Bearer s3cret-tracker"}));
    let env = json!({"SUMP_HOME": home.path("sump")});
    let entry =
        |name| json!({"type": "stdio", "command": SUMP, "args": ["connect", name], "env": env});
    assert_eq!(values(&home, ".claude.json")["mcpServers"]["tracker"], entry("tracker"));
    let nested = json!({"transport": entry("a"), "autoApprove": ["x"]});
    assert_eq!(values(&home, ".copilot/mcp-config.json")["mcpServers"]["a"], nested);
    // It has the same address as Cursor's `docs`, and no headers either.
    let opencode =
        json!({"type": "local", "command": [SUMP, "connect", "docs"], "environment": env});
    assert_eq!(values(&home, ".config/opencode/opencode.jsonc")["mcp"]["tickets"], opencode);

    assert!(!adopt(&home, &["--undo"]).stdout.contains("differs"));
    files.iter().for_each(|(place, text)| assert_eq!(&home.read(place), text));
    assert!(!home.path(CONFIG).exists() && !home.path(RECORD).exists());
}

#[test]
fn a_remote_entry_that_cannot_move_is_left_with_the_reason() {
    for (entry, reason) in [
        (json!({"url": "https://h", "headers": {"K": "${KEY}"}}), "names a variable"),
        (json!({"url": "https://h", "oauth": {"clientId": "x"}}), "`oauth`"),
        (json!({"url": "https://h", "disabled": true}), "disabled"),
        (json!({"url": "https://h", "httpUrl": "https://i"}), "second address"),
        (json!({"url": "unix:///a.sock"}), "does not start with http"),
    ] {
        let home = home_with(&[(CURSOR, one_server(&entry.to_string()))]);
        assert!(adopt(&home, &["--share", "--remote"]).stdout.contains(reason), "{entry}");
        assert_eq!(values(&home, CURSOR)["mcpServers"]["a"], entry);
    }
}
