//! A server's processes: how one is started, its pipes, and how it is ended.

mod drain;
mod group;
mod helper;
mod launch;
mod orphans;
mod piped;
mod running;
mod starting;

pub use helper::{Ending, HelperOutput, run_helper};
pub use launch::{LateEnv, Launch};
pub use orphans::{reap_orphans, wait_for_ended_processes};
pub use piped::{Piped, Pipes};
pub use running::{Process, Stdout};
pub use starting::Starting;
