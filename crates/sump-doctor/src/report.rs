//! What the doctor concluded. Serialised, this is `sump doctor --json`; displayed, it is the text.

use serde::Serialize;

use crate::Remedy;

#[derive(Clone, Debug, Serialize)]
pub struct Report {
    /// The gravest first, and a cause before its effects.
    pub findings: Vec<Finding>,
    pub servers: Vec<Server>,
    /// What could not be seen.
    pub unseen: Vec<String>,
    /// Too little could be seen to call anything healthy.
    pub blind: bool,
    /// How many processes were examined.
    pub examined: usize,
    pub watched_ms: u64,
    /// What `--rescue` would do.
    #[serde(skip)]
    pub remedies: Vec<Remedy>,
}

impl Report {
    /// Whether there is more than notes.
    pub fn has_problems(&self) -> bool {
        self.findings.iter().any(|finding| finding.severity != Severity::Note)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct Finding {
    pub kind: Kind,
    pub severity: Severity,
    pub pids: Vec<u32>,
    pub summary: String,
    pub evidence: Vec<Evidence>,
    pub fix: String,
    /// A deadlock's cycle: each process, and how it waits for the next.
    #[serde(skip)]
    pub cycle: Vec<(String, String)>,
}

/// In the order in which the text shows them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Stopped,
    UnreadPipe,
    Deadlock,
    ThreadPileup,
    FdExhaustion,
    ListenOverflow,
    Orphan,
    Duplicate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Frozen,
    Warning,
    Note,
}

/// A fact, and a shell command that shows it.
#[derive(Clone, Debug, Serialize)]
pub struct Evidence {
    pub claim: String,
    pub command: String,
}

/// A process that looks like an MCP server.
#[derive(Clone, Debug, Serialize)]
pub struct Server {
    pub pid: u32,
    pub name: String,
    /// The process that writes its input.
    pub client: Option<u32>,
    /// Where its stderr goes.
    pub stderr: String,
    pub resident_bytes: u64,
}
