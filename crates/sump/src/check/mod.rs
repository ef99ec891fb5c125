//! Verdicts on somebody's client or server, from what it was seen to do.

pub mod client;
mod output;
mod program;
pub mod report;
mod row;
mod runner;
pub mod server;

use std::ffi::OsString;
use std::time::Duration;

pub use row::{Row, Verdict};

/// What to check, and how patiently.
pub struct Job {
    pub command: Vec<OsString>,
    /// The checks to report. All, if empty.
    pub only: Vec<String>,
    pub timeout: Duration,
    /// How many checks may run at once.
    pub jobs: usize,
}

impl Job {
    fn wants(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|wanted| wanted == name)
    }
}

/// A duration to three figures or so: `12 ms`, `1.4 s`, `9 hours`.
fn roughly(duration: Duration) -> String {
    match duration.as_secs_f64() {
        seconds @ ..1.0 => format!("{:.0} ms", seconds * 1000.0),
        seconds @ ..120.0 => format!("{} s", (seconds * 10.0).round() / 10.0),
        seconds @ ..7200.0 => format!("{:.0} minutes", seconds / 60.0),
        seconds => format!("{:.0} hours", seconds / 3600.0),
    }
}
