//! Explains a frozen process: a snapshot of /proc, a wait-for graph, then findings.
//!
//! ```no_run
//! let report = sump_doctor::examine(4021)?;
//! if report.has_problems() {
//!     print!("{report}");
//! }
//! # Ok::<(), sump_doctor::Error>(())
//! ```
//!
//! Only `live` and `glance` touch the system. All else is a function of a [`Snapshot`].
//!
//! This crate is internal to sump and may change in any release.

#![cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux takes snapshots"))]

mod command_line;
mod findings;
mod glance;
mod graph;
#[cfg_attr(not(target_os = "linux"), path = "live/unsupported.rs")]
mod live;
mod names;
pub mod parse;
mod procfs;
mod remedy;
mod report;
pub mod snapshot;
mod sock_diag;
mod story;

use std::time::Duration;

pub use findings::diagnose;
pub use glance::{glance, group_members, resident_bytes};
pub use live::{Drain, capture, enlarge};
pub use names::count;
pub use remedy::{Action, Remedy};
pub use report::{Evidence, Finding, Kind, Report, Server, Severity};
pub use snapshot::Snapshot;

/// How long a pipe must stand still before it counts as unread.
pub const PATIENCE: Duration = Duration::from_millis(2500);

/// What to examine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// Every process of this user; for root, every process.
    Mine,
    Pid(u32),
    /// The processes that listen on this Unix socket.
    Socket(std::path::PathBuf),
    /// The processes whose program or script has this name.
    Name(String),
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the doctor reads Linux's /proc; here it can only explain a snapshot (--load FILE)")]
    Unsupported,
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    BadSnapshot(String),
    #[error("cannot read /proc: {0}")]
    Proc(std::io::Error),
}

/// Examines a process and those that it is joined to. Blocks for half a second if all is well,
/// and for [`PATIENCE`] if a pipe stands still; three times that if its reader is lively.
pub fn examine(pid: u32) -> Result<Report, Error> {
    Ok(diagnose(&capture(&Target::Pid(pid), PATIENCE)?))
}
