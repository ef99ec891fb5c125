//! What went wrong between here and the remote server, as one of sump's errors.

use hyper::StatusCode;
use sump_client::{Failure, FailureKind, Phase};
use sump_wire::{Id, Message};

use crate::streamable::body::Unread;

pub struct Mishap {
    pub kind: FailureKind,
    /// False only if the request provably did not run.
    pub may_have_run: bool,
    /// The HTTP status, if the server got as far as sending one.
    pub status: Option<StatusCode>,
    pub problem: String,
}

impl Mishap {
    pub fn unsent(kind: FailureKind, problem: String) -> Self {
        Self { kind, may_have_run: false, status: None, problem }
    }

    pub fn lost(problem: String) -> Self {
        Self { may_have_run: true, ..Self::unsent(FailureKind::Exited, problem) }
    }

    /// `said` is the start of the response's body.
    pub fn of_status(status: StatusCode, said: &str) -> Self {
        let (kind, advice) = match status.as_u16() {
            401 => (
                FailureKind::StartFailed,
                " sump does not support OAuth: put a valid token in the server's `headers`.",
            ),
            403 => (FailureKind::StartFailed, " Check the server's `headers`."),
            300..=399 => (FailureKind::StartFailed, " Set `url` to the address that it moved to."),
            404 | 405 => (
                FailureKind::StartFailed,
                " Check that `url` is a Streamable HTTP endpoint, not one of the older HTTP+SSE.",
            ),
            413 => (FailureKind::TooLarge, ""),
            429 | 503 => (FailureKind::Busy, " Try again later."),
            408 | 504 => (FailureKind::Timeout, ""),
            _ => (FailureKind::Exited, ""),
        };
        let said = if said.is_empty() { String::new() } else { format!(" It said: {said}") };
        let problem = format!("answered HTTP {status}.{advice}{said}");
        // A 5xx may come from a proxy that had already passed the request on.
        let refused = matches!(status.as_u16(), 400..=417 | 421 | 429 | 431);
        Self { kind, may_have_run: !refused, status: Some(status), problem }
    }

    /// Whether the server turned away the credentials.
    pub fn is_denial(&self) -> bool {
        matches!(self.status, Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN))
    }

    pub fn reply(&self, id: Option<&Id>, server: &str, host: &str) -> Message {
        let cause = format!("{host} {}", self.problem.trim_end_matches('.'));
        let mut failure = Failure::new(self.kind, &server.into(), cause);
        if self.kind == FailureKind::Timeout {
            failure.phase = Some(if self.may_have_run { Phase::Reply } else { Phase::Write });
        }
        if self.may_have_run { failure.maybe_delivered() } else { failure }.reply(id)
    }
}

impl From<Unread> for Mishap {
    fn from(unread: Unread) -> Self {
        let (kind, problem) = match unread {
            Unread::TooLarge { max_bytes } => {
                (FailureKind::TooLarge, format!("sent more than max_message ({max_bytes} bytes)."))
            }
            Unread::NoRoom => (FailureKind::Busy, "sent more at once than max_buffered.".into()),
            Unread::Broken(cause) => {
                (FailureKind::Exited, format!("broke off its answer: {cause}."))
            }
        };
        Self { kind, ..Self::lost(problem) }
    }
}
