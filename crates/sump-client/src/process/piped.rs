//! A command that speaks no MCP, guarded as a server is: its stderr is always read, and no process
//! of its group outlives it, even if sump is killed. Its owner reads and writes its pipes.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::Poll;

use sump_core::failure::Exit;
use tokio::net::unix::pipe;

use super::launch::Launch;
use super::running::Process;
use super::starting::Starting;
use crate::journal::Journal;

/// A Python traceback ends with its cause, and the lines before that rarely fit in a message.
const QUOTED_LINES: usize = 3;

/// Dropping it kills the command's whole group.
pub struct Piped {
    process: Process,
    journal: Arc<Journal>,
}

pub struct Pipes {
    /// A write does not fail when the command has ended, so wait for [`Piped::ended`] beside it.
    pub stdin: pipe::Sender,
    pub stdout: pipe::Receiver,
}

impl Piped {
    /// An error says why the command could not be run.
    pub async fn start(launch: Launch) -> Result<(Self, Pipes), String> {
        let journal = Arc::new(Journal::new(launch.all_secrets().into(), QUOTED_LINES, None));
        let mut starting = Starting::begin(launch.into(), journal.clone())
            .map_err(|error| format!("could not start: {error}"))?;
        let mut process = poll_fn(|cx| starting.poll(cx)).await?;
        let (stdin, stdout) = process.take_pipes().ok_or("could not start: it has no pipes")?;
        Ok((Self { process, journal }, Pipes { stdin, stdout }))
    }

    pub fn has_ended(&self) -> bool {
        self.process.group.leader_has_exited()
    }

    /// Waits for the command's end, and gives its status if that is known.
    pub async fn ended(&mut self) -> Option<Exit> {
        poll_fn(|cx| {
            self.process.poll_child_signal(cx);
            if self.has_ended() { Poll::Ready(self.process.group.exit()) } else { Poll::Pending }
        })
        .await
    }

    /// Sends SIGTERM to the group.
    pub fn terminate(&mut self) {
        self.process.terminate();
    }

    /// The last lines of its stderr, with secrets masked.
    pub fn last_output(&self) -> Vec<String> {
        self.process.stderr.catch_up();
        self.journal.tail()
    }
}
