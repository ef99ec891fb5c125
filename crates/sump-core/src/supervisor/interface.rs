//! What goes into the supervisor and what comes out.

use std::sync::Arc;
use std::time::Duration;

use sump_wire::era::{ClientIdentity, Era};
use sump_wire::{Envelope, Id, Message};

use crate::failure::{Exit, Failure};
use crate::limits::Limits;

#[derive(Clone, Debug)]
pub struct Settings {
    pub name: Arc<str>,
    pub limits: Limits,
    pub restart: bool,
    pub opener: Opener,
}

/// Who opens the conversation with each process.
#[derive(Clone, Debug)]
pub enum Opener {
    /// The client. sump never speaks first and never translates, but replays what the client said.
    Client,
    /// sump, as this client. Requests of either era are fitted to the server's, and `ping`,
    /// `logging/setLevel` and `resources/subscribe` work in both. Results stay in the server's era.
    Sump(ClientIdentity),
}

/// What is particular to one call.
#[derive(Clone, Debug, Default)]
pub struct CallOptions {
    /// Whom a stateless server is told that a request of the handshake era comes from.
    pub identity: Option<Arc<ClientIdentity>>,
    pub timeout: Option<Duration>,
    pub max_timeout: Option<Duration>,
    /// Whether the call needs no yes only because of its tool's annotations. Such a call fails if
    /// the server's list of tools changes before the call is sent.
    pub relies_on_list: bool,
}

/// In these, `read` is how many bytes the process has taken from its stdin.
#[derive(Debug)]
pub enum Event {
    /// Any message. While the supervisor is full, only a response or a cancellation.
    FromClient(Message, CallOptions),
    /// Asks for a process without a call. If sump opens, `Ready` or `Unavailable` follows.
    Start,
    /// The next process gets `initialize` first, and the probe for its era only if it refuses that.
    ExpectHandshake,
    /// The client will send no more: finish its calls, then close.
    InputEnded,
    /// Replace the process, and forget failures.
    Restart,
    /// Restart as soon as no call is in flight. A server that is idle or stopped stays so.
    RestartAfterCalls,
    /// Stop the process, and fail calls until a restart.
    Stop,
    /// Fail all calls and stop for good. `Closed` follows.
    Close,
    /// Answers [`Action::Spawn`] with the pid, or with why there is none.
    Spawned(Result<u32, String>),
    /// This many more bytes went into the stdin pipe.
    Written(usize),
    FromServer(Message),
    /// The server wrote a line past `max_message`.
    TooLarge(Envelope),
    /// The server wrote something that looks like a message, but cannot be read as one.
    Unreadable(Box<Unreadable>),
    StdoutClosed,
    /// Answers [`Action::TakeBack`].
    TookBack {
        read: u64,
    },
    /// The process group is gone, its output was delivered, and its unread input taken back.
    Ended {
        exit: Option<Exit>,
        read: u64,
    },
    /// Answers [`Action::Examine`], in its own time, as in "is stopped (SIGSTOP)".
    Examined(Option<String>),
    /// Time has passed. Whatever the server had written by now was delivered first.
    Tick {
        read: u64,
    },
}

/// What can be told of a broken message.
#[derive(Debug)]
pub struct Unreadable {
    pub envelope: Envelope,
    /// Why it cannot be read, as in "the line is not JSON".
    pub problem: String,
    /// Other text came before it on its line, it is garbled or in another notation, or it takes
    /// several lines. So it may be part of a log that only quotes a message.
    pub may_be_quoted: bool,
}

#[derive(Debug)]
pub enum Action {
    /// Start a process, and say `Spawned`.
    Spawn,
    /// Write this and a line end to stdin, after all earlier writes.
    Write(Message),
    /// Close stdin once all is written.
    CloseStdin,
    /// Empty the stdin pipe and close it, and say `TookBack`.
    TakeBack,
    /// Signal the process group.
    Signal(Signal),
    /// Stop waiting for a process that even SIGKILL has not ended, and say `Ended`.
    Abandon,
    /// A deadline is near: look at what the process is doing.
    Examine,
    /// A line for the server's log.
    Note(String),
    /// A message from the server that answers nothing. It goes to the log, like stray text.
    Stray(Message),
    Report(Report),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    Terminate,
    Kill,
}

/// What the client is told. Each call ends in one `Answer`, or in one `Released`, which follows its
/// `Failed` or its cancellation.
#[derive(Debug)]
pub enum Report {
    /// The server's reply, under the caller's id.
    Answer {
        reply: Message,
        took: Duration,
    },
    Failed(Id, Box<Failure>),
    /// The call no longer takes up the server.
    Released(Id),
    /// The server has replied to a call that nobody waits for, such as one that was cancelled. So
    /// that call may only now have changed something.
    LateReply,
    /// A request or notification of the server's.
    Message(Message),
    /// The greeting is there if sump opened.
    Ready(Option<Arc<Greeting>>),
    /// The process that was ready no longer is.
    Down,
    /// No process can be had for now.
    Unavailable(Box<Failure>),
    /// The last report.
    Closed,
}

/// What a server said of itself when it was opened.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Greeting {
    pub era: Era,
    pub version: String,
    /// A JSON object.
    pub capabilities: String,
    /// `serverInfo`, as JSON.
    pub info: Option<String>,
    pub instructions: Option<String>,
}

impl Greeting {
    pub(super) fn size(&self) -> usize {
        let optional = [&self.info, &self.instructions].into_iter().flatten();
        optional.chain([&self.version, &self.capabilities]).map(String::len).sum()
    }
}
