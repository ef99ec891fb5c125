//! Starts a process on a thread of its own, since loading a program can block for any time.
//!
//! That thread then reads the process's stderr, and at last reaps it.

use std::io::{self, PipeReader};
use std::os::fd::AsFd;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::oneshot;

use super::drain::{Drain, Reader};
use super::group::{Group, Lifeline, Reaper};
use super::launch::Launch;
use super::running::{Process, Spawned};
use crate::journal::Journal;
use crate::sys::thread::small_thread;

/// A process that is on its way. Dropping it before it has come kills the process.
pub struct Starting {
    outcome: oneshot::Receiver<Result<Spawned, String>>,
    lifeline: Lifeline,
    /// It listens from before the start, so that no exit is missed. `None` once the process has come.
    child_exits: Option<Signal>,
}

impl Starting {
    pub fn begin(launch: Arc<Launch>, journal: Arc<Journal>) -> io::Result<Self> {
        let child_exits = Some(signal(SignalKind::child())?);
        let (lifeline, watched) = Lifeline::new()?;
        let watchdog_pipe = (lifeline.clone(), watched);
        let (sender, outcome) = oneshot::channel();
        small_thread("sump-stderr").spawn(move || {
            let launch = match launch.completed() {
                Ok(launch) => launch,
                Err(problem) => return drop(sender.send(Err(problem))),
            };
            let mut reaper = Reaper::default();
            match start(&launch, journal, watchdog_pipe, &mut reaper) {
                Ok((spawned, stderr)) => {
                    drop(sender.send(Ok(spawned)));
                    stderr.run();
                }
                Err(error) => drop(sender.send(Err(launch.explain(&error)))),
            }
        })?;
        Ok(Self { outcome, lifeline, child_exits })
    }

    /// Gives the process, or says why there is none. It must not be polled after that.
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Result<Process, String>> {
        let outcome = ready!(Pin::new(&mut self.outcome).poll(cx));
        let (Ok(outcome), Some(child_exits)) = (outcome, self.child_exits.take()) else {
            return Poll::Ready(Err("could not start: its thread has ended".into()));
        };
        let explain = |error| format!("could not start: {error}");
        Poll::Ready(outcome.and_then(|spawned| Process::new(spawned, child_exits).map_err(explain)))
    }
}

impl Drop for Starting {
    fn drop(&mut self) {
        if self.child_exits.is_some() {
            self.lifeline.cut();
        }
    }
}

fn start(
    launch: &Launch,
    journal: Arc<Journal>,
    watchdog_pipe: (Lifeline, PipeReader),
    reaper: &mut Reaper,
) -> io::Result<(Spawned, Reader)> {
    let (unread, stdin) = io::pipe()?;
    let (stdout, its_stdout) = io::pipe()?;
    let (stderr, its_stderr) = io::pipe()?;
    let stdio = [unread.as_fd(), its_stdout.as_fd(), its_stderr.as_fd()];
    let group = Group::start(&launch.program(), stdio, watchdog_pipe, reaper)?;
    drop((its_stdout, its_stderr));
    let (stderr, reader) = Drain::new(stderr, journal)?;
    Ok((Spawned { group, stdin, unread, stdout, stderr }, reader))
}
