//! A server's process group, and the watchdog that ends it if sump cannot.

use std::io::{self, PipeWriter};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use crate::Exit;

/// It learns the group, waits for the end of a pipe that only sump holds open, and kills the group.
/// A parent-death signal would miss grandchildren, and fire when the spawning thread ends.
const WATCHDOG: &str =
    r#"trap '' HUP INT TERM; read -r group && { read -r _; kill -s KILL -- "-$group"; }"#;

/// Dropping it kills the group.
pub struct Group {
    /// It stays unreaped for as long as the group may be signalled, so the id is nobody else's.
    leader: Option<Child>,
    pid: Pid,
    _watchdog: Watchdog,
}

struct Watchdog {
    process: Child,
    lifeline: PipeWriter,
}

impl Watchdog {
    fn start() -> io::Result<Self> {
        let (watched, lifeline) = io::pipe()?;
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", WATCHDOG, "sump-watchdog"]).env_clear().current_dir("/");
        // In a group of its own it outlives a SIGKILL of sump's whole group.
        shell.stdin(watched).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0);
        let explain = |error| io::Error::other(format!("its watchdog, /bin/sh, failed: {error}"));
        Ok(Self { process: shell.spawn().map_err(explain)?, lifeline })
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Group {
    /// Runs `command` in a session of its own, where a prompt on the terminal fails at once.
    #[allow(unsafe_code, reason = "setsid must run between fork and exec")]
    pub fn start(mut command: Command) -> io::Result<Self> {
        let watchdog = Watchdog::start()?;
        let lifeline = watchdog.lifeline.as_raw_fd();
        // The child itself tells the watchdog, so that there is no moment in which it is unwatched.
        let enter_session = move || {
            let group = rustix::process::setsid()?;
            // SAFETY: `watchdog` keeps the descriptor open until `spawn` has returned.
            let lifeline = unsafe { BorrowedFd::borrow_raw(lifeline) };
            let mut digits = itoa::Buffer::new();
            let line = [digits.format(group.as_raw_nonzero().get()), "\n"];
            rustix::io::writev(lifeline, &line.map(|part| io::IoSlice::new(part.as_bytes())))?;
            Ok(())
        };
        // SAFETY: the closure makes two system calls, and neither allocates nor locks.
        let leader = unsafe { command.pre_exec(enter_session) }.spawn()?;
        Ok(Self { pid: Pid::from_child(&leader), leader: Some(leader), _watchdog: watchdog })
    }

    pub fn pid(&self) -> u32 {
        self.pid.as_raw_nonzero().get().unsigned_abs()
    }

    pub fn terminate(&self) {
        self.signal(Signal::TERM);
        // A stopped process sees no SIGTERM until it runs again.
        self.signal(Signal::CONT);
    }

    pub fn kill(&self) {
        self.signal(Signal::KILL);
    }

    fn signal(&self, signal: Signal) {
        if self.leader.is_some() {
            // It fails only if the group is empty or has changed its user; then nothing would help.
            let _ = kill_process_group(self.pid, signal);
        }
    }

    pub fn leader_has_exited(&self) -> bool {
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        !matches!(waitid(WaitId::Pid(self.pid), peek), Ok(None))
    }

    /// Kills whatever is left, and tells how the leader ended if it has.
    pub fn end(&mut self) -> Option<Exit> {
        self.kill();
        let mut leader = self.leader.take()?;
        let Ok(Some(status)) = leader.try_wait() else {
            let _ =
                std::thread::Builder::new().name("sump-reap".into()).spawn(move || leader.wait());
            return None;
        };
        status.code().map(Exit::Code).or(status.signal().map(Exit::Signal))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.end();
    }
}
