//! What is particular to one client.

use serde_json::json;

use super::*;

#[test]
fn a_nested_transport_and_a_file_of_bare_entries_are_adopted_and_undone() {
    let entry = json!({"type": "stdio", "command": "npx", "env": {"K": "1"}});
    let cline = json!({"mcpServers": {"a": {"transport": entry, "timeout": 900}}}).to_string();
    for (file, text, words) in [
        ("cline_mcp_settings.json", cline, "wrap --name a --timeout 900s -- npx"),
        (".mcp.json", json!({"a": entry}).to_string(), "wrap --name a -- npx"),
    ] {
        let home = home_with(&[(file, &text)]);
        assert!(adopt(&home, &[file]).stdout.contains(words));
        assert!(adopt(&home, &["--share", file]).stdout.contains("connect a"));
        adopt(&home, &["--undo"]);
        assert_eq!(home.read(file), text);
    }
}

#[test]
fn a_server_that_codex_runs_elsewhere_is_left() {
    for (line, action) in [
        ("experimental_environment = 'remote'", "leave"),
        ("environment_id = 'devbox'", "leave"),
        ("environment_id = 'local'", "share"),
    ] {
        let home = home_with(&[(
            ".codex/config.toml",
            format!("[mcp_servers.a]\ncommand = 'npx'\n{line}"),
        )]);
        assert_eq!(
            adopt(&home, &["--share", "--json"]).json()["files"][0]["servers"][0]["action"],
            action
        );
    }
}

#[test]
fn a_server_of_vs_code_moves_with_its_home_folder_and_the_whole_path() {
    let entry = json!({"command": "~/bin/npx", "args": ["~/db", "a~"], "env": {"PATH": "/opt"}});
    let home = home_with(&[("mcp.json", json!({"servers": {"a": entry}}).to_string())]);
    adopt(&home, &["--share", "mcp.json"]);
    let server = &values(&home, CONFIG)["servers"]["a"];
    assert_eq!(server["command"], json!(home.path("bin/npx")));
    assert_eq!(server["args"], json!([home.path("db"), "a~"]));
    assert_eq!(server["env"]["PATH"], search_path(&home) + ":/opt");
}

#[test]
fn files_are_found_where_variables_move_them() {
    for (variable, value, file) in [
        ("UNUSED", "", ".copilot/mcp-config.json"),
        ("UNUSED", "", ".config/devin/mcp_config.json"),
        ("UNUSED", "", ".config/opencode/config.json"),
        ("COPILOT_HOME", "x", "x/mcp-config.json"),
        ("GEMINI_CLI_HOME", "x", "x/.gemini/settings.json"),
        ("CLINE_DIR", "x", "x/data/settings/cline_mcp_settings.json"),
        ("CLINE_DATA_DIR", "x", "x/settings/cline_mcp_settings.json"),
        ("CLINE_MCP_SETTINGS_PATH", "x.json", "x.json"),
        ("OPENCODE_CONFIG_DIR", "x", "x/opencode.jsonc"),
    ] {
        let home = home_with(&[(file, one_server(r#"{"command": "npx"}"#))]);
        finish(command(&home, &["--yes"]).env(variable, home.path(value))).expect_code(0);
        assert!(home.read(file).contains(SUMP), "{file}");
    }
}

#[test]
fn what_may_surprise_the_user_of_a_client_is_said() {
    let home = home_with(&clients());
    let output = adopt(&home, &[]).stdout;
    assert!(output.contains("`serverCommand`") && output.contains("may not find mcp-server-time"));
    assert!(!adopt(&home, &[]).stdout.contains("Note:"));
}
