//! The clients whose configs sump knows.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Client {
    ClaudeDesktop,
    ClaudeCode,
    Cursor,
    VsCode,
    Windsurf,
    Zed,
    Codex,
    Gemini,
    Opencode,
    Cline,
    Copilot,
    /// A file with `mcpServers` whose name and place do not tell whose it is.
    Unknown,
}

impl Client {
    /// Each known client, with the word for it on the command line and its usual name.
    pub const ALL: [(Self, &str, &str); 11] = [
        (Self::ClaudeDesktop, "claude-desktop", "Claude Desktop"),
        (Self::ClaudeCode, "claude-code", "Claude Code"),
        (Self::Cursor, "cursor", "Cursor"),
        (Self::VsCode, "vscode", "VS Code"),
        (Self::Windsurf, "windsurf", "Windsurf"),
        (Self::Zed, "zed", "Zed"),
        (Self::Codex, "codex", "Codex CLI"),
        (Self::Gemini, "gemini", "Gemini CLI"),
        (Self::Opencode, "opencode", "opencode"),
        (Self::Cline, "cline", "Cline"),
        (Self::Copilot, "copilot", "Copilot CLI"),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL.iter().find(|known| known.0 == self).map_or("the client", |known| known.2)
    }

    /// The top-level key under which it keeps its servers.
    pub fn servers_key(self) -> &'static str {
        match self {
            Self::VsCode => "servers",
            Self::Zed => "context_servers",
            Self::Codex => "mcp_servers",
            Self::Opencode => "mcp",
            _ => "mcpServers",
        }
    }
}
