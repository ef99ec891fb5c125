//! One process of a server, with its three pipes. Nothing here waits.

mod drain;
mod group;
mod launch;

use std::io::{self, PipeReader, Read};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use sump_wire::{Message, Outbox};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::unix::pipe;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub use launch::Launch;

use crate::journal::Journal;
use drain::Drain;
use group::Group;

/// The size of a pipe, so that one read can empty it.
pub const READ_BYTES: usize = 64 * 1024;

/// For threads that every server has. Each fork copies their page tables, which small stacks share.
pub fn small_thread(name: &str) -> std::thread::Builder {
    std::thread::Builder::new().name(name.into()).stack_size(128 * 1024)
}

pub struct Process {
    pub group: Group,
    pub stderr: Drain,
    stdin: Option<pipe::Sender>,
    /// The server's own end of stdin. It shows what is unread, and lets sump take that back.
    unread: PipeReader,
    outbox: Outbox,
    /// How many bytes went into stdin and were not taken back.
    written: u64,
    closes_stdin: bool,
    stdout: Option<pipe::Receiver>,
    child_exits: Signal,
    /// It has had SIGTERM, and not SIGKILL.
    terminating: bool,
}

impl Process {
    pub fn start(launch: &Launch, journal: Arc<Journal>) -> io::Result<Self> {
        let child_exits = signal(SignalKind::child())?;
        let (unread, stdin) = io::pipe()?;
        let (stdout, its_stdout) = io::pipe()?;
        let (stderr, its_stderr) = io::pipe()?;
        let mut command = launch.command();
        command.stdin(unread.try_clone()?).stdout(its_stdout).stderr(its_stderr);
        Ok(Self {
            // A fork is quicker with fewer threads, and the rest can happen while the server loads.
            group: Group::start(command)?,
            stderr: Drain::start(stderr, journal)?,
            stdin: Some(pipe::Sender::from_owned_fd(stdin.into())?),
            stdout: Some(pipe::Receiver::from_owned_fd(stdout.into())?),
            unread,
            outbox: Outbox::default(),
            written: 0,
            closes_stdin: false,
            child_exits,
            terminating: false,
        })
    }

    pub fn write(&mut self, message: &Message) {
        if self.stdin.is_some() {
            self.outbox.push(message);
        }
    }

    /// Writes what stdin has room for, and says how much that was.
    pub fn poll_flush(&mut self, cx: &mut Context<'_>) -> usize {
        let before = self.outbox.len();
        // With a read end held here, a write cannot fail.
        while let Some(stdin) = self.stdin.as_mut().filter(|_| !self.outbox.is_empty())
            && let Poll::Ready(Ok(written)) = Pin::new(stdin).poll_write(cx, self.outbox.front())
        {
            self.outbox.advance(written);
        }
        if self.closes_stdin && self.outbox.is_empty() {
            self.stdin = None;
        }
        self.written += (before - self.outbox.len()) as u64;
        before - self.outbox.len()
    }

    pub fn close_stdin_when_flushed(&mut self) {
        self.closes_stdin = true;
    }

    /// How many bytes the server has read. If that cannot be told, it may have read them all.
    pub fn bytes_read(&self) -> u64 {
        self.written.saturating_sub(rustix::io::ioctl_fionread(&self.unread).unwrap_or(0))
    }

    /// Closes stdin and empties it, so that [`bytes_read`](Self::bytes_read) is final.
    pub fn take_back(&mut self) {
        // With no writer left, the read cannot block.
        self.stdin = None;
        self.outbox = Outbox::default();
        let unread = usize::try_from(self.written - self.bytes_read()).unwrap_or(0);
        // One read takes all, so the server cannot get later bytes after losing earlier ones.
        let taken = self.unread.read(&mut vec![0; unread]).unwrap_or(0);
        self.written -= taken as u64;
    }

    /// Reads stdout into `buffer`. That stays empty once, when stdout has closed.
    pub fn poll_read(&mut self, cx: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<()> {
        let Some(stdout) = &mut self.stdout else { return Poll::Pending };
        if ready!(Pin::new(stdout).poll_read(cx, buffer)).is_err() || buffer.filled().is_empty() {
            self.stdout = None;
        }
        Poll::Ready(())
    }

    /// What is in stdout now, whether or not the runtime has noticed. It does not wait for a
    /// descendant to let go of the pipe, nor keep up with one that goes on writing.
    pub fn read_waiting(&mut self) -> Vec<u8> {
        let Some(stdout) = &self.stdout else { return Vec::new() };
        let waiting = rustix::io::ioctl_fionread(stdout).unwrap_or(0);
        let mut bytes = vec![0; usize::try_from(waiting).unwrap_or(0)];
        let read = rustix::io::read(stdout, &mut bytes[..]).unwrap_or(0);
        bytes.truncate(read);
        bytes
    }

    pub fn terminate(&mut self) {
        self.terminating = true;
        self.group.terminate();
    }

    pub fn kill(&mut self) {
        self.terminating = false;
        self.group.kill();
    }

    /// Whether the rest of the group may be killed. A launcher dies of SIGTERM at once, while the
    /// server behind it, which holds stdout, may still be saving its work.
    pub fn is_done(&self) -> bool {
        !(self.terminating && self.stdout.is_some()) && self.group.leader_has_exited()
    }

    /// Whether some child of this program has changed state since the last poll.
    pub fn poll_child_signal(&mut self, cx: &mut Context<'_>) -> bool {
        let mut signalled = false;
        while let Poll::Ready(Some(())) = self.child_exits.poll_recv(cx) {
            signalled = true;
        }
        signalled
    }
}
