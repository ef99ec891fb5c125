//! Completes a status with what the wraps' files and /proc show. Reading those blocks for a moment.

use sump_core::overview::{Overview, ServerStatus, VERSION};

use super::home::Home;
use super::wraps;

/// Only a wait this long needs explaining. A server at work is busy on the CPU all the time.
const LONG_WAIT_MS: u64 = 500;

/// Adds the wrapped servers, and each server's memory and condition.
pub fn complete(overview: &mut Overview, home: &Home) {
    overview.version = VERSION;
    overview.servers.extend(wraps::read_all(home));
    overview.servers.iter_mut().for_each(describe_processes);
}

fn describe_processes(server: &mut ServerStatus) {
    let sizes = server.pids.iter().filter_map(|pid| sump_doctor::resident_bytes(*pid));
    server.memory_bytes = sizes.reduce(|sum, size| sum + size);
    let waits = server.calls.iter().chain(&server.waiting).any(|call| call.age_ms >= LONG_WAIT_MS);
    let pid = server.pid.filter(|pid| waits || sump_doctor::is_stopped(*pid));
    server.condition = pid.and_then(sump_doctor::describe_process).or(server.condition.take());
}
