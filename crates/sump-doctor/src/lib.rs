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
//! Only `live` and `describe` look at the system, through `sys`. All else is a function of a [`Snapshot`].
//!
//! This crate is internal to sump and may change in any release.

#![cfg_attr(not(target_os = "linux"), allow(dead_code, reason = "only Linux takes snapshots"))]

mod command_line;
mod describe;
mod display;
mod error;
mod findings;
mod fuzz;
mod graph;
#[cfg_attr(not(target_os = "linux"), path = "live/unsupported.rs")]
mod live;
mod names;
pub mod parse;
mod remedy;
mod report;
pub mod snapshot;
mod sock_diag;
mod sys;
mod target;

use std::time::Duration;

pub use describe::{describe_process, group_members, is_stopped, resident_bytes};
pub use error::Error;
pub use findings::diagnose;
pub use fuzz::parse_everything;
pub use live::{Drain, capture, enlarge};
pub use names::count;
pub use remedy::{Action, Remedy};
pub use report::{Evidence, Finding, Kind, Report, Server, Severity};
pub use snapshot::Snapshot;
pub use target::Target;

/// How long a pipe must stand still before it counts as unread.
pub const DEFAULT_PATIENCE: Duration = Duration::from_millis(2500);

/// Examines a process and those that it is joined to. Blocks for half a second if all is well,
/// and for [`DEFAULT_PATIENCE`] if a pipe stands still; three times that if its reader keeps waking.
pub fn examine(pid: u32) -> Result<Report, Error> {
    Ok(diagnose(&capture(&Target::Pid(pid), DEFAULT_PATIENCE)?))
}
