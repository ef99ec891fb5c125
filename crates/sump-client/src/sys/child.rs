//! This program's child processes: signalling them, seeing how they ended, and reaping them.

use std::collections::BTreeSet;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustix::io::{Errno, retry_on_intr};
use rustix::process::{
    self, Signal, WaitId, WaitIdOptions, WaitOptions, kill_process_group, waitid, waitpid,
};
use sump_core::failure::Exit;

/// The ids of all that a [`Child`] stands for.
static UNREAPED: Mutex<BTreeSet<u32>> = Mutex::new(BTreeSet::new());
static ONE_WAS_REAPED: Condvar = Condvar::new();

fn unreaped() -> MutexGuard<'static, BTreeSet<u32>> {
    UNREAPED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A child that leads its own process group. The id is nobody else's until its [`Child`] is dropped.
#[derive(Clone, Copy)]
pub struct Pid(process::Pid);

/// Whether a child has ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Running,
    /// How it ended is unknown if something else in this program has reaped it.
    Ended(Option<Exit>),
}

impl Pid {
    pub fn number(self) -> u32 {
        self.0.as_raw_nonzero().get().unsigned_abs()
    }

    pub fn terminate_group(self) {
        self.signal_group(Signal::TERM);
        // A stopped process sees no SIGTERM until it runs again.
        self.signal_group(Signal::CONT);
    }

    pub fn kill_group(self) {
        self.signal_group(Signal::KILL);
    }

    fn signal_group(self, signal: Signal) {
        // It fails only if the group is empty or has changed its user; then nothing would help.
        let _ = kill_process_group(self.0, signal);
    }

    /// Looks without waiting, and leaves the child unreaped.
    pub fn progress(self) -> Progress {
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        match waitid(WaitId::Pid(self.0), peek) {
            // macOS also reports a child that was only stopped, which has neither of these.
            Ok(Some(status)) => {
                let code = status.exit_status().map(Exit::Code);
                let exit = code.or(status.terminating_signal().map(Exit::Signal));
                exit.map_or(Progress::Running, |exit| Progress::Ended(Some(exit)))
            }
            Ok(None) | Err(Errno::INTR) => Progress::Running,
            Err(_) => Progress::Ended(None),
        }
    }
}

/// Dropping it waits for the process to end, and reaps it.
pub struct Child(Pid);

impl Child {
    pub(super) fn new(pid: process::Pid) -> Self {
        unreaped().insert(Pid(pid).number());
        Self(Pid(pid))
    }

    pub fn pid(&self) -> Pid {
        self.0
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        let _ = retry_on_intr(|| waitpid(Some(self.0.0), WaitOptions::empty()));
        unreaped().remove(&self.0.number());
        ONE_WAS_REAPED.notify_all();
    }
}

/// Waits until every [`Child`] is reaped, but no longer than `timeout`.
pub fn wait_until_all_reaped(timeout: Duration) {
    drop(ONE_WAS_REAPED.wait_timeout_while(unreaped(), timeout, |pids| !pids.is_empty()));
}

/// Whether other processes' orphans become this one's children.
pub fn adopts_orphans() -> bool {
    #[cfg(target_os = "linux")]
    if process::child_subreaper().is_ok_and(|setting| setting.is_some()) {
        return true;
    }
    process::getpid().is_init()
}

/// The children of this program that have ended and are not reaped. It reads all of /proc.
pub fn zombies() -> Vec<u32> {
    let parent = std::process::id().to_string();
    let zombie = |entry: std::fs::DirEntry| {
        let pid = entry.file_name().to_str()?.parse().ok()?;
        let stat = std::fs::read(entry.path().join("stat")).ok()?;
        // The state and the parent follow the name, which may hold any bytes.
        let mut fields = stat[memchr::memrchr(b')', &stat)?..].split(|byte| *byte == b' ').skip(1);
        (fields.next()? == b"Z" && fields.next()? == parent.as_bytes()).then_some(pid)
    };
    std::fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(zombie).collect()
}

/// Reaps a child that has ended, unless a [`Child`] stands for it.
pub fn reap_if_unowned(pid: u32) {
    let unowned = i32::try_from(pid).ok().filter(|_| !unreaped().contains(&pid));
    if let Some(pid) = unowned.and_then(process::Pid::from_raw) {
        let _ = waitpid(Some(pid), WaitOptions::NOHANG);
    }
}
