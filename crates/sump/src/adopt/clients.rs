//! Where clients keep their configs.

use std::path::{Path, PathBuf};

/// What a repository may hold. Teammates may lack sump, so these are adopted only when named.
pub const PROJECT_FILES: &[&str] = &[
    ".mcp.json",
    ".cursor/mcp.json",
    ".vscode/mcp.json",
    ".zed/settings.json",
    ".codex/config.toml",
    ".gemini/settings.json",
    "opencode.json",
    "opencode.jsonc",
];

/// The path in a variable, unless it is unset or empty.
pub fn path_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// Each place where a client may keep this user's servers, with the client's name.
pub fn user_files(home: &Path) -> Vec<(&'static str, PathBuf)> {
    let xdg = path_in("XDG_CONFIG_HOME").unwrap_or(home.join(".config"));
    let (app, zed) = match cfg!(target_os = "macos") {
        true => (home.join("Library/Application Support"), home.join(".config")),
        false => (xdg.clone(), xdg.clone()),
    };
    let cline = "settings/cline_mcp_settings.json";
    let mut files = vec![
        ("Claude Desktop", app.join("Claude/claude_desktop_config.json")),
        ("Claude Code", path_in("CLAUDE_CONFIG_DIR").unwrap_or(home.into()).join(".claude.json")),
        ("Cursor", home.join(".cursor/mcp.json")),
        ("VS Code", app.join("Code/User/mcp.json")),
        ("Windsurf", home.join(".codeium/windsurf/mcp_config.json")),
        ("Windsurf", home.join(".codeium/mcp_config.json")),
        ("Zed", zed.join("zed/settings.json")),
        ("Codex CLI", path_in("CODEX_HOME").unwrap_or(home.join(".codex")).join("config.toml")),
        ("Gemini CLI", home.join(".gemini/settings.json")),
        ("opencode", xdg.join("opencode/opencode.json")),
        ("opencode", xdg.join("opencode/opencode.jsonc")),
        ("Cline", app.join("Code/User/globalStorage/saoudrizwan.claude-dev").join(cline)),
        ("Cline", home.join(".cline/data").join(cline)),
    ];
    files.extend(path_in("OPENCODE_CONFIG").map(|file| ("opencode", file)));
    files
}
