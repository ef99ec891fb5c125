//! Kills and stops the soak's own servers.

use std::fs;
use std::os::fd::OwnedFd;
use std::thread::sleep;
use std::time::{Duration, Instant};

use fastrand::Rng;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal};

use crate::sandbox::Sandbox;

#[derive(Default)]
pub struct Signals {
    pub kills: u64,
    /// SIGSTOP, and SIGCONT a little later: before sump's deadlines or among them.
    pub pauses: u64,
    /// SIGSTOP for good.
    pub stops: u64,
}

/// The process that the server last reported, if it still runs. A descriptor is signalled rather
/// than the pid, and only once it is seen to run in the sandbox's folder: pids are reused.
pub fn process_of(sandbox: &Sandbox, server: &str) -> Option<OwnedFd> {
    let pid = fs::read_to_string(sandbox.path(&format!("{server}.pid"))).ok()?.parse().ok()?;
    let process = pidfd_open(Pid::from_raw(pid)?, PidfdFlags::empty()).ok()?;
    let folder = fs::read_link(format!("/proc/{pid}/cwd")).ok()?;
    let words = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
    let is_ours = words == format!("./bench\0server\0--journal\0{server}\0");
    (is_ours && folder == sandbox.path("").canonicalize().ok()?).then_some(process)
}

/// Strikes one server every few seconds, and now and then twice in quick succession.
pub fn strike(sandbox: &Sandbox, server: &str, mut random: Rng, until: Instant) -> Signals {
    let mut signals = Signals::default();
    loop {
        let longest = if random.u8(..4) == 0 { 100 } else { 8000 };
        let next = Instant::now() + Duration::from_millis(random.u64(..longest));
        if next > until {
            return signals;
        }
        sleep(next.saturating_duration_since(Instant::now()));
        let Some(process) = process_of(sandbox, server) else { continue };
        let send = |signal| u64::from(pidfd_send_signal(&process, signal).is_ok());
        match random.u8(..8) {
            0 => signals.stops += send(Signal::STOP),
            1..=2 => {
                signals.pauses += send(Signal::STOP);
                sleep(Duration::from_millis(random.u64(..2500)));
                send(Signal::CONT);
            }
            _ => signals.kills += send(Signal::KILL),
        }
    }
}
