//! What `status --json`, `sump/status` and `state.json` hold. The fields are stable.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::config::Scope;
use crate::policy::Effect;
use crate::status::{State, Status};
use crate::tally::{Latency, Tally};

/// The version of `state.json` and of the files that wraps keep.
pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Overview {
    pub version: u32,
    /// The daemon's, if one runs.
    pub pid: Option<u32>,
    /// The daemon's version of sump. The first release does not give it.
    pub daemon_version: Option<String>,
    /// Whether the daemon's program has been replaced on disk since it started.
    pub program_changed: bool,
    pub uptime_ms: Option<u64>,
    pub connections: usize,
    pub max_connections: Option<usize>,
    /// Where the daemon serves HTTP, if it does.
    pub http: Option<SocketAddr>,
    /// Whether the daemon is finishing its calls, and takes no new ones.
    pub stopping: bool,
    /// The path of the daemon's config.
    pub config: Option<String>,
    /// Why the last edit of the config is not in force.
    pub config_error: Option<String>,
    pub servers: Vec<ServerStatus>,
    pub lanes: Vec<LaneStatus>,
    /// The calls that wait for a yes, the oldest first.
    pub pending: Vec<PendingCall>,
    /// What is wrong but stops nothing, such as a `deny` that matches no tool.
    pub warnings: Vec<String>,
    /// How many calls the history had no time or room for.
    pub history_dropped: u64,
}

/// A call that waits for a person's yes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PendingCall {
    pub id: String,
    /// The name that the client gave, or else the daemon's name for it.
    pub client: String,
    pub server: String,
    pub tool: String,
    /// As the client wrote them, and as the server will get them.
    pub arguments: Box<RawValue>,
    pub effect: Effect,
    /// Whether the server or the config has stated that effect. If neither has, it is destructive.
    pub annotated: bool,
    pub age_ms: u64,
}

/// One of a server's processes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProcessStatus {
    pub pid: Option<u32>,
    pub state: State,
    /// Its clients' directory, unless the server is shared.
    pub directory: Option<String>,
    /// The daemon's names for the first of its clients.
    pub clients: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ServerStatus {
    pub name: String,
    pub state: State,
    /// Of its first process, if its scope gives it several.
    pub pid: Option<u32>,
    pub pids: Vec<u32>,
    #[serde(default)]
    pub processes: Vec<ProcessStatus>,
    /// `shared`, `directory` or `client`, if the daemon runs it.
    #[serde(default)]
    pub scope: Option<Scope>,
    /// The `sump wrap` that runs it, unless the daemon does.
    pub wrap_pid: Option<u32>,
    pub lane: Option<String>,
    pub uptime_ms: Option<u64>,
    /// Resident, over its processes and their descendants.
    pub memory_bytes: Option<u64>,
    /// What the process is doing, if that explains a wait, as in "is stopped (SIGSTOP)".
    pub condition: Option<String>,
    pub restarts: u64,
    pub last_failure: Option<String>,
    /// Whether its last start failed.
    #[serde(default)]
    pub cannot_start: bool,
    pub in_flight: usize,
    pub queued: usize,
    /// The oldest calls in flight.
    pub calls: Vec<CallStatus>,
    /// The calls that have waited longest for a slot, the lane or a start.
    pub waiting: Vec<CallStatus>,
    /// How many calls ended in each way.
    pub outcomes: BTreeMap<String, u64>,
    /// How many of those were answered with an equal call's result.
    #[serde(default)]
    pub cached: u64,
    pub latency_ms: Option<Latency>,
    /// Over the calls that ended in `result` or `error`. Two readings give the mean between them.
    #[serde(default)]
    pub latency_sum_ms: f64,
    pub log_bytes: u64,
    pub log_dropped_lines: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CallStatus {
    pub server: String,
    pub method: String,
    pub tool: Option<String>,
    /// The daemon's name for the caller, such as `pid 812`.
    pub client: Option<String>,
    pub age_ms: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LaneStatus {
    pub name: String,
    pub holder: Option<CallStatus>,
    pub queued: usize,
}

/// A status lists no more calls of a server than this, so that its size is bounded.
pub const LISTED_CALLS: usize = 20;

pub fn millis(time: Duration) -> u64 {
    u64::try_from(time.as_millis()).unwrap_or(u64::MAX)
}

impl ServerStatus {
    /// A server with no process.
    pub fn new(name: &str, tally: &Tally) -> Self {
        Self {
            name: name.to_owned(),
            state: State::Idle,
            pid: None,
            pids: Vec::new(),
            processes: Vec::new(),
            scope: None,
            wrap_pid: None,
            lane: None,
            uptime_ms: None,
            memory_bytes: None,
            condition: None,
            restarts: 0,
            last_failure: None,
            cannot_start: false,
            in_flight: 0,
            queued: 0,
            calls: Vec::new(),
            waiting: Vec::new(),
            outcomes: tally.outcomes.iter().map(|(name, count)| ((*name).into(), *count)).collect(),
            cached: tally.cached,
            latency_ms: tally.latency.latency(),
            latency_sum_ms: tally.latency.sum.as_micros() as f64 / 1000.0,
            log_bytes: 0,
            log_dropped_lines: 0,
        }
    }

    /// Adds what one of its supervisors knows, but for the calls.
    pub fn add(&mut self, status: &Status) {
        if self.pid.is_none() && status.state != State::Idle {
            (self.state, self.pid) = (status.state, status.pid);
            self.uptime_ms = status.uptime.map(millis);
        }
        self.pids.extend(status.pid);
        self.restarts += status.restarts;
        self.condition = self.condition.take().or_else(|| status.condition.clone());
        self.last_failure = status.last_failure.clone().or(self.last_failure.take());
    }
}
