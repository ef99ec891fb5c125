//! What a server is doing.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// Where a server is in its life.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum State {
    /// No process runs. The next call starts one.
    Idle,
    /// A process runs, and is not ready yet.
    Starting,
    /// A process runs and takes calls.
    Ready,
    /// A process is being stopped.
    Stopping,
    /// It failed again and again. For a while calls fail at once.
    Backoff,
    /// It failed and restarts are off.
    Failed,
    /// It was stopped on purpose, and calls do not start it.
    Stopped,
    /// A remote server has turned sump away, and its calls fail until `sump login`.
    NeedsLogin,
}

impl State {
    /// The word for it in JSON and on the command line.
    pub fn name(self) -> &'static str {
        match self {
            Self::Idle => "idle",
            Self::Starting => "starting",
            Self::Ready => "ready",
            Self::Stopping => "stopping",
            Self::Backoff => "backoff",
            Self::Failed => "failed",
            Self::Stopped => "stopped",
            Self::NeedsLogin => "needs_login",
        }
    }
}

/// A server at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Status {
    /// Where it is in its life.
    pub state: State,
    /// Its process, which also leads its process group.
    pub pid: Option<u32>,
    /// How long that process has run.
    pub uptime: Option<Duration>,
    /// How many processes have taken the place of one that failed or was restarted.
    pub restarts: u64,
    /// Why the last process that failed did so.
    pub last_failure: Option<String>,
    /// A sign of trouble that the state does not show, such as a probe that is unanswered.
    pub condition: Option<String>,
    /// The calls that were sent to it and wait for their answers, oldest first.
    pub in_flight: Vec<CallStatus>,
    /// How many calls wait to be sent.
    pub queued: usize,
}

/// A call that waits for its answer.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct CallStatus {
    /// The request's method.
    pub method: String,
    /// For `tools/call`, the tool.
    pub tool: Option<String>,
    /// The time since it was first sent, to this process or an earlier one.
    pub age: Duration,
}
