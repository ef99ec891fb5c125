//! Finds what is left of a server: sump gives each of its processes a session of its own.

use super::{Sandbox, is_running, wait_until};

/// `command`, run in a way that records each start in the sandbox.
pub fn recorded(sandbox: &Sandbox, command: &[&str]) -> Vec<String> {
    let file = sandbox.path("sessions").display().to_string();
    let launcher = ["sh", "-c", r#"echo $$ >> "$0"; exec "$@""#, &file];
    launcher.iter().chain(command).map(ToString::to_string).collect()
}

/// The ids of the processes that were started.
pub fn started(sandbox: &Sandbox) -> Vec<u32> {
    sandbox.read("sessions").lines().map(|pid| pid.parse().unwrap()).collect()
}

/// Those processes and their descendants, as far as they still run.
pub fn survivors(sandbox: &Sandbox) -> Vec<u32> {
    let sessions = started(sandbox);
    let session_of = |pid: u32| {
        let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
        stat.rsplit_once(") ")?.1.split(' ').nth(3)?.parse().ok()
    };
    let entries = std::fs::read_dir("/proc").unwrap().flatten();
    let pids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    pids.filter(|pid| session_of(*pid).is_some_and(|it| sessions.contains(&it)) && is_running(*pid))
        .collect()
}

#[track_caller]
pub fn expect_nothing_left(sandbox: &Sandbox) {
    assert!(!started(sandbox).is_empty(), "no process was ever started");
    wait_until("no process is left", || survivors(sandbox).is_empty().then_some(()));
}
