//! One process of a server, with its three pipes. Nothing here waits.

use std::io::{self, PipeReader, PipeWriter, Read};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use sump_wire::{Message, Outbox};
use tokio::io::AsyncWrite;
use tokio::net::unix::pipe;
use tokio::signal::unix::Signal;

use super::drain::Drain;
use super::group::Group;
use crate::sys::pipe::{READ_BYTES, read_onto, unread_bytes};

/// A process whose pipes the runtime does not know yet.
pub(super) struct Spawned {
    pub group: Group,
    pub stdin: PipeWriter,
    pub unread: PipeReader,
    pub stdout: PipeReader,
    pub stderr: Drain,
}

/// What a read of stdout found.
#[derive(PartialEq, Eq)]
pub enum Stdout {
    Open,
    /// This is said once.
    Closed,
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
    pub(super) fn new(spawned: Spawned, child_exits: Signal) -> io::Result<Self> {
        let Spawned { group, stdin, unread, stdout, stderr } = spawned;
        Ok(Self {
            group,
            stderr,
            stdin: Some(pipe::Sender::from_owned_fd(stdin.into())?),
            stdout: Some(pipe::Receiver::from_owned_fd(stdout.into())?),
            unread,
            outbox: Outbox::with_spare(READ_BYTES / 2),
            written: 0,
            closes_stdin: false,
            child_exits,
            terminating: false,
        })
    }

    /// Gives up stdin and stdout, to an owner that sends and expects no messages.
    pub(super) fn take_pipes(&mut self) -> Option<(pipe::Sender, pipe::Receiver)> {
        self.stdin.take().zip(self.stdout.take())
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
        self.written.saturating_sub(unread_bytes(&self.unread) as u64)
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

    /// Reads stdout once, onto the end of `buffer`.
    pub fn poll_read(&mut self, cx: &mut Context<'_>, buffer: &mut Vec<u8>) -> Poll<Stdout> {
        let Some(stdout) = &self.stdout else { return Poll::Pending };
        let mut read = None;
        while read.is_none() && ready!(stdout.poll_read_ready(cx)).is_ok() {
            buffer.reserve(READ_BYTES);
            // `WouldBlock` tells the runtime that the pipe is empty. A short read shows that too,
            // which spares a second read.
            let _ = stdout.try_io(|| match read_onto(stdout, buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => Err(error),
                outcome => match *read.insert(outcome.unwrap_or(0)) {
                    1..READ_BYTES => Err(io::ErrorKind::WouldBlock.into()),
                    _ => Ok(()),
                },
            });
        }
        if read.unwrap_or(0) > 0 {
            return Poll::Ready(Stdout::Open);
        }
        self.stdout = None;
        Poll::Ready(Stdout::Closed)
    }

    /// Reads what is in stdout now, whether or not the runtime has noticed. It does not wait for a
    /// descendant to let go of the pipe, nor keep up with one that goes on writing.
    pub fn read_waiting(&mut self, buffer: &mut Vec<u8>) {
        if let Some(stdout) = &self.stdout
            && let waiting @ 1.. = unread_bytes(stdout)
        {
            buffer.reserve(waiting);
            let _ = read_onto(stdout, buffer);
        }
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
