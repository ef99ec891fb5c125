//! Where clients keep their configs.

use std::path::{Path, PathBuf};

use super::kind::Client;
use crate::config::expand::Lookup;

/// What a project may hold, from its top folder. Those with a folder in their path come first,
/// since a path can also end with one of the others.
pub const PROJECT_FILES: &[(Client, &str)] = &[
    (Client::Cursor, ".cursor/mcp.json"),
    (Client::VsCode, ".vscode/mcp.json"),
    (Client::Zed, ".zed/settings.json"),
    (Client::Codex, ".codex/config.toml"),
    (Client::Gemini, ".gemini/settings.json"),
    (Client::Opencode, ".opencode/opencode.json"),
    (Client::Opencode, ".opencode/opencode.jsonc"),
    (Client::ClaudeCode, ".mcp.json"),
    (Client::Opencode, "opencode.json"),
    (Client::Opencode, "opencode.jsonc"),
];

/// The path in a variable, unless it is unset or empty.
pub fn path_in(variable: &str, environment: Lookup<'_>) -> Option<PathBuf> {
    environment(variable).filter(|path| !path.is_empty()).map(PathBuf::from)
}

/// Each place where a client may keep this user's servers. A client's first is the one to create
/// if it has none.
pub fn user_files(home: &Path, environment: Lookup<'_>) -> Vec<(Client, PathBuf)> {
    let moved = |variable| path_in(variable, environment);
    let xdg = moved("XDG_CONFIG_HOME").unwrap_or(home.join(".config"));
    let (app, zed) = if cfg!(target_os = "macos") {
        (home.join("Library/Application Support"), home.join(".config"))
    } else {
        (xdg.clone(), xdg.clone())
    };
    let claude = moved("CLAUDE_CONFIG_DIR").unwrap_or(home.into());
    let codex = moved("CODEX_HOME").unwrap_or(home.join(".codex"));
    let gemini = moved("GEMINI_CLI_HOME").unwrap_or(home.into());
    let copilot = moved("COPILOT_HOME").unwrap_or(home.join(".copilot"));
    let cline_file = "settings/cline_mcp_settings.json";
    let cline = moved("CLINE_DIR").unwrap_or(home.join(".cline"));
    let cline = moved("CLINE_DATA_DIR").unwrap_or(cline.join("data"));
    let cline = moved("CLINE_MCP_SETTINGS_PATH").unwrap_or(cline.join(cline_file));
    let older_cline = app.join("Code/User/globalStorage/saoudrizwan.claude-dev").join(cline_file);
    let mut files = vec![
        (Client::ClaudeDesktop, app.join("Claude/claude_desktop_config.json")),
        (Client::ClaudeCode, claude.join(".claude.json")),
        (Client::Cursor, home.join(".cursor/mcp.json")),
        (Client::VsCode, app.join("Code/User/mcp.json")),
        (Client::VsCode, app.join("Code - Insiders/User/mcp.json")),
        (Client::Windsurf, xdg.join("devin/mcp_config.json")),
        (Client::Windsurf, home.join(".codeium/windsurf/mcp_config.json")),
        (Client::Windsurf, home.join(".codeium/mcp_config.json")),
        (Client::Zed, zed.join("zed/settings.json")),
        (Client::Codex, codex.join("config.toml")),
        (Client::Gemini, gemini.join(".gemini/settings.json")),
        (Client::Cline, cline),
        (Client::Cline, older_cline),
        (Client::Copilot, copilot.join("mcp-config.json")),
    ];
    let folders = [Some(xdg.join("opencode")), moved("OPENCODE_CONFIG_DIR")].into_iter().flatten();
    let opencode = folders.flat_map(|it| [it.join("opencode.json"), it.join("opencode.jsonc")]);
    let opencode = opencode.chain([xdg.join("opencode/config.json")]);
    files.extend(opencode.chain(moved("OPENCODE_CONFIG")).map(|file| (Client::Opencode, file)));
    files
}

/// The client and top folder of the project that `file` belongs to, if it has a project file's path.
pub fn project_of(file: &Path) -> Option<(Client, PathBuf)> {
    let (client, ending) = PROJECT_FILES.iter().find(|(_, ending)| file.ends_with(ending))?;
    let depth = Path::new(ending).components().count();
    Some((*client, file.ancestors().nth(depth)?.into()))
}

/// The client that a file's name alone points to, as for a copy or another user's file.
pub fn client_by_name(file: &Path) -> Client {
    match file.file_name().and_then(|name| name.to_str()).unwrap_or_default() {
        "claude_desktop_config.json" => Client::ClaudeDesktop,
        ".claude.json" => Client::ClaudeCode,
        "mcp_config.json" => Client::Windsurf,
        "mcp-config.json" => Client::Copilot,
        name if name.ends_with("mcp_settings.json") => Client::Cline,
        _ => Client::Unknown,
    }
}
