//! A server's process group, and the watchdog that ends it if sump cannot.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

use sump_core::failure::Exit;

use crate::sys::child::{Child, Pid, Progress};
use crate::sys::spawn::{Program, spawn};

/// The watchdog reads two lines from the lifeline, and then kills the group. One line is the group's
/// id. The other is empty: it is the end of the pipe when sump dies, or [`Lifeline::cut`], which may
/// also come first. A parent-death signal would miss grandchildren, and fire when the spawning
/// thread ends.
const WATCHDOG: &str =
    r#"trap '' HUP INT TERM; read -r a; read -r b; [ "$a$b" ] && kill -s KILL -- "-$a$b""#;

/// The end of the watchdog's pipe that only sump holds open.
#[derive(Clone)]
pub struct Lifeline(Arc<PipeWriter>);

impl Lifeline {
    /// Also gives the watchdog's end.
    pub fn new() -> io::Result<(Self, PipeReader)> {
        let (watched, lifeline) = io::pipe()?;
        Ok((Self(Arc::new(lifeline)), watched))
    }

    /// Has the watchdog kill a process that is still being started, whose id sump does not know yet.
    pub fn cut(&self) {
        // It fails only if the watchdog is gone, and then so is the process.
        let _ = (&*self.0).write_all(b"\n");
    }
}

/// Keeps the leader and the watchdog unreaped for as long as their [`Group`] may signal them, so
/// that their ids are nobody else's. Dropping it waits for the group to be dropped and for both to
/// end, so it belongs on a thread that may block.
#[derive(Default)]
pub struct Reaper {
    released: Option<Receiver<()>>,
    children: Vec<Child>,
}

impl Drop for Reaper {
    fn drop(&mut self) {
        if let Some(released) = &self.released {
            let _ = released.recv();
        }
    }
}

/// Dropping it kills the group.
pub struct Group {
    leader: Pid,
    _watchdog: Watchdog,
}

struct Watchdog {
    pid: Pid,
    _lifeline: Lifeline,
    /// Dropping it lets the [`Reaper`] go on.
    _release: SyncSender<()>,
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.pid.kill_group();
    }
}

/// In a session of its own the watchdog outlives a SIGKILL of sump's whole group.
fn spawn_watchdog(watched: PipeReader) -> io::Result<Child> {
    let shell = Program {
        name: "/bin/sh".into(),
        args: ["-c", WATCHDOG, "sump-watchdog"].map(Into::into).into(),
        cwd: Some("/".into()),
        ..Program::default()
    };
    let null = File::options().write(true).open("/dev/null")?;
    spawn(&shell, [watched.as_fd(), null.as_fd(), null.as_fd()], None)
}

impl Group {
    /// Runs the program in a session of its own, where a prompt on the terminal fails at once. It
    /// blocks for as long as the program takes to load.
    pub fn start(
        program: &Program,
        stdio: [BorrowedFd<'_>; 3],
        (lifeline, watched): (Lifeline, PipeReader),
        reaper: &mut Reaper,
    ) -> io::Result<Self> {
        let explain = |error| io::Error::other(format!("its watchdog, /bin/sh, failed: {error}"));
        let shell = spawn_watchdog(watched).map_err(explain)?;
        let (release, released) = sync_channel(0);
        let watchdog =
            Watchdog { pid: shell.pid(), _lifeline: lifeline.clone(), _release: release };
        reaper.released = Some(released);
        reaper.children.push(shell);
        // The child itself tells the watchdog, so that there is no moment in which it is unwatched.
        let leader = spawn(program, stdio, Some(lifeline.0.as_fd()))?;
        let group = Self { leader: leader.pid(), _watchdog: watchdog };
        reaper.children.push(leader);
        Ok(group)
    }

    pub fn pid(&self) -> u32 {
        self.leader.number()
    }

    pub fn terminate(&self) {
        self.leader.terminate_group();
    }

    pub fn kill(&self) {
        self.leader.kill_group();
    }

    pub fn leader_has_exited(&self) -> bool {
        self.leader.progress() != Progress::Running
    }

    /// How the leader ended, if it has.
    pub fn exit(&self) -> Option<Exit> {
        match self.leader.progress() {
            Progress::Running => None,
            Progress::Ended(exit) => exit,
        }
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        self.kill();
    }
}
