//! sump's own errors: what went wrong with a server, and whether the call may have run.

use std::fmt;
use std::sync::Arc;

use serde::Serialize;
use sump_wire::text::one_line;
use sump_wire::{Id, Message};

/// Most clients show only an error's message, and only the start of a long one.
const QUOTED_LINES: usize = 5;
const QUOTED_LINE_BYTES: usize = 400;

/// What kind of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FailureKind {
    /// The server could not be spawned, or ended before it was ready.
    StartFailed,
    /// The server ended during the call.
    Exited,
    /// A deadline passed. [`Failure::phase`] says which.
    Timeout,
    /// A queue or the connection limit is full.
    Busy,
    /// A message was past `max_message`.
    TooLarge,
    /// The user stopped the server, or sump is shutting down.
    Stopped,
    /// The call needed a person's yes, and got a no or could not be asked about.
    Refused,
    /// The server answered, but with a line that sump could not read.
    Unreadable,
}

impl FailureKind {
    /// Every kind that this version knows.
    pub const ALL: &[Self] = &[
        Self::StartFailed,
        Self::Exited,
        Self::Timeout,
        Self::Busy,
        Self::TooLarge,
        Self::Stopped,
        Self::Refused,
        Self::Unreadable,
    ];

    /// The JSON-RPC error code.
    pub fn code(self) -> i64 {
        match self {
            Self::StartFailed => -31001,
            Self::Exited => -31002,
            Self::Timeout => -31003,
            Self::Busy => -31004,
            Self::TooLarge => -31005,
            Self::Stopped => -31006,
            Self::Refused => -31007,
            Self::Unreadable => -31008,
        }
    }

    /// The `kind` in the error's `data`.
    pub fn name(self) -> &'static str {
        match self {
            Self::StartFailed => "start_failed",
            Self::Exited => "exited",
            Self::Timeout => "timeout",
            Self::Busy => "busy",
            Self::TooLarge => "too_large",
            Self::Stopped => "stopped",
            Self::Refused => "refused",
            Self::Unreadable => "unreadable",
        }
    }
}

/// Whether the server got the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Delivered {
    /// The call cannot have run, so it is safe to send again.
    No,
    /// The call may have run, in whole or in part.
    Maybe,
}

/// The wait that timed out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Phase {
    /// For the server to become ready.
    Start,
    /// For the call's turn.
    Queue,
    /// For the server to read the call.
    Write,
    /// For the server's answer.
    Reply,
    /// For a person's yes.
    Confirm,
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Exit {
    /// It exited with this code.
    Code(i32),
    /// The signal of this number killed it.
    Signal(i32),
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Code(code) => write!(f, "exited with code {code}"),
            // These numbers are the same on every Unix.
            Self::Signal(6) => f.write_str("was killed by SIGABRT"),
            Self::Signal(9) => f.write_str("was killed by SIGKILL"),
            Self::Signal(11) => f.write_str("was killed by SIGSEGV"),
            Self::Signal(15) => f.write_str("was killed by SIGTERM"),
            Self::Signal(number) => write!(f, "was killed by signal {number}"),
        }
    }
}

/// Why a call got no answer from its server.
///
/// It displays as the server, the cause, the end of the tail and the next step.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Failure {
    /// What kind of thing went wrong.
    pub kind: FailureKind,
    /// The server's name.
    pub server: Arc<str>,
    /// Whether the call may have run.
    pub delivered: Delivered,
    /// For a timeout, which wait it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// How the process ended, if it did.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit: Option<Exit>,
    /// The last log lines of the server's latest process, with secrets masked.
    #[serde(skip_serializing_if = "<[String]>::is_empty")]
    pub tail: Arc<[String]>,
    #[serde(skip)]
    cause: String,
    #[serde(skip)]
    advice: String,
    /// The JSON of the error with which the server refused the opening.
    #[serde(skip)]
    #[doc(hidden)]
    pub refusal: Option<Arc<str>>,
}

#[doc(hidden)]
impl Failure {
    /// `cause` goes on from the server's name, as in "exited with code 3".
    pub fn new(kind: FailureKind, server: &Arc<str>, cause: impl Into<String>) -> Self {
        Self {
            kind,
            server: server.clone(),
            delivered: Delivered::No,
            phase: None,
            exit: None,
            tail: Arc::default(),
            cause: cause.into(),
            advice: String::new(),
            refusal: None,
        }
    }

    pub fn timeout(phase: Phase, server: &Arc<str>, cause: impl Into<String>) -> Self {
        Self { phase: Some(phase), ..Self::new(FailureKind::Timeout, server, cause) }
    }

    pub(crate) fn stopped_by_user(server: &Arc<str>) -> Self {
        Self::new(FailureKind::Stopped, server, "was stopped by the user")
            .advise("Restart it to use it again.")
    }

    /// `what` is the message, as in "the request".
    pub fn too_large(server: &Arc<str>, what: &str, max_message: usize) -> Self {
        let limit = bytesize::ByteSize(max_message as u64);
        Self::new(FailureKind::TooLarge, server, format!("{what} is larger than {limit}"))
            .advise("Raise max_message to allow it.")
    }

    pub fn maybe_delivered(self) -> Self {
        Self { delivered: Delivered::Maybe, ..self }
    }

    /// Adds a sentence about the next step.
    pub fn advise(mut self, advice: &str) -> Self {
        self.advice.extend([" ", advice]);
        self
    }

    pub fn advise_only(self, advice: &str) -> Self {
        Self { advice: String::new(), ..self }.advise(advice)
    }

    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// The JSON-RPC error that tells a client.
    pub fn reply(&self, id: Option<&Id>) -> Message {
        let data = serde_json::to_string(self).ok();
        Message::error(id, self.kind.code(), &self.to_string(), data.as_deref())
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}.", one_line(&self.server), one_line(&self.cause))?;
        if self.delivered == Delivered::Maybe {
            f.write_str(" The call may have run.")?;
        }
        let last = &self.tail[self.tail.len().saturating_sub(QUOTED_LINES)..];
        for (index, line) in last.iter().enumerate() {
            let lead = if index == 0 { " Last output: \"" } else { "\n" };
            let end = if index + 1 == last.len() { "\"." } else { "" };
            write!(f, "{lead}{}{end}", one_line(&sump_wire::text::cut(line, QUOTED_LINE_BYTES)))?;
        }
        f.write_str(&self.advice)
    }
}

impl std::error::Error for Failure {}
