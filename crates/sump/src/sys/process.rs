//! System calls on this process and its children.

use std::process::Child;
use std::{fmt, io};

pub use rustix::process::Signal;
use rustix::process::{Pid, Resource, Rlimit, WaitId, WaitIdOptions, getrlimit, setrlimit, waitid};

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Code(i32),
    Signal(i32),
}

impl fmt::Display for Ending {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(f, "exited with code {code}"),
            Self::Signal(signal) => write!(f, "was killed by signal {signal}"),
        }
    }
}

/// How a child ended, if it has. It is left unreaped, so that its id cannot be given to another.
pub fn peek_ending(child: &Child) -> Option<Ending> {
    let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    let status = waitid(WaitId::Pid(Pid::from_child(child)), peek).ok()??;
    status.exit_status().map(Ending::Code).or(status.terminating_signal().map(Ending::Signal))
}

/// Signals the process group of an unreaped child that leads one. The group may be empty by now.
pub fn signal_group(leader: u32, signal: Signal) {
    if let Some(group) = Pid::from_raw(leader as i32) {
        let _ = rustix::process::kill_process_group(group, signal);
    }
}

/// The most that this process could raise its limit on descriptors to.
pub fn hard_descriptor_limit() -> u64 {
    getrlimit(Resource::Nofile).maximum.unwrap_or(u64::MAX)
}

/// Moves the limit on descriptors as near to `wanted` as is allowed, and gives the new limit.
pub fn set_descriptor_limit(wanted: u64) -> u64 {
    let current = Some(wanted.min(hard_descriptor_limit()));
    let _ = setrlimit(Resource::Nofile, Rlimit { current, ..getrlimit(Resource::Nofile) });
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// On Linux, has this process get SIGTERM when its parent ends. That holds across `exec`.
pub fn end_with_parent() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    rustix::process::set_parent_process_death_signal(Some(Signal::TERM))?;
    Ok(())
}
