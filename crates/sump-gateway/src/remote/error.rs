//! What went wrong between sump and a remote server, and whether the request may have run.

use std::time::{Duration, SystemTime};

use reqwest::StatusCode;
use reqwest::header::{HeaderMap, LOCATION, RETRY_AFTER};
use sump_client::{Failure, FailureKind, Phase};
use sump_wire::{Id, Message};

use super::mask::Mask;
use crate::streamable::body::Unread;

/// A server that asks for a longer wait is tried again after this.
pub const MAX_RETRY_AFTER: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug)]
pub struct RemoteError {
    pub kind: FailureKind,
    /// False only if the request provably did not run.
    pub may_have_run: bool,
    /// The HTTP status, if the server got as far as sending one.
    pub status: Option<StatusCode>,
    /// How long the server has asked sump to wait.
    pub retry_after: Option<Duration>,
    /// Whether only `sump login` can help.
    pub needs_login: bool,
    /// A sentence that goes on from the server's host, as in "cannot be reached."
    pub problem: String,
}

impl RemoteError {
    /// The request did not run.
    pub fn not_run(kind: FailureKind, problem: impl Into<String>) -> Self {
        Self {
            kind,
            may_have_run: false,
            status: None,
            retry_after: None,
            needs_login: false,
            problem: problem.into(),
        }
    }

    /// The request was sent, and its answer is lost.
    pub fn unanswered(problem: impl Into<String>) -> Self {
        Self { may_have_run: true, ..Self::not_run(FailureKind::Exited, problem) }
    }

    /// The server has asked for this much more time without requests.
    pub fn paused(wait: Duration) -> Self {
        let problem = format!("is busy, and has asked sump to wait {} s more.", wait.as_secs() + 1);
        Self { retry_after: Some(wait), ..Self::not_run(FailureKind::Busy, problem) }
    }

    /// The error for a response whose status is no success.
    pub fn of_response(status: StatusCode, headers: &HeaderMap, body: &[u8], mask: &Mask) -> Self {
        let kind = match status.as_u16() {
            300..=399 | 401 | 403..=405 | 407 => FailureKind::StartFailed,
            413 => FailureKind::TooLarge,
            429 | 503 => FailureKind::Busy,
            408 | 504 => FailureKind::Timeout,
            _ => FailureKind::Exited,
        };
        let retry_after = retry_after(headers).filter(|_| kind == FailureKind::Busy);
        let advice = match (status.as_u16(), retry_after) {
            (_, Some(wait)) => format!(" Try again in {} s.", wait.as_secs()),
            (300..=399, _) => redirect_advice(headers, mask),
            (401, _) => " Check the server's `headers`. If it uses OAuth, remove Authorization \
                         from them and run `sump login`."
                .into(),
            (403, _) => " Check the server's `headers`, and what your account may do.".into(),
            (404 | 405, _) => " Check that `url` is the address of an MCP server.".into(),
            (407, _) => " Put the proxy's user and password in HTTP_PROXY.".into(),
            (429 | 503, _) => " Try again later.".into(),
            _ => String::new(),
        };
        let said = mask.quote(body);
        let said = if said.is_empty() { said } else { format!(" It said: {said}") };
        // A 5xx may come from a proxy that had already passed the request on.
        let was_refused = matches!(status.as_u16(), 400..=417 | 421 | 429 | 431);
        Self {
            may_have_run: !was_refused,
            status: Some(status),
            retry_after,
            ..Self::not_run(kind, format!("answered HTTP {status}.{advice}{said}"))
        }
    }

    /// Whether the server turned away the credentials.
    pub fn is_denial(&self) -> bool {
        matches!(self.status, Some(StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN))
    }

    /// Whether the same request could well succeed a little later.
    pub fn is_temporary(&self) -> bool {
        // For a GET, 409 means that the server has yet to notice the end of the last stream.
        let passes = |status: StatusCode| matches!(status.as_u16(), 408 | 409 | 429 | 500..);
        !self.needs_login && self.status.is_none_or(passes)
    }

    /// The JSON-RPC error that tells a client.
    pub fn reply(&self, id: Option<&Id>, server: &str, host: &str) -> Message {
        let cause = format!("{host} {}", self.problem.trim_end_matches('.'));
        let mut failure = Failure::new(self.kind, &server.into(), cause);
        if self.kind == FailureKind::Timeout {
            failure.phase = Some(if self.may_have_run { Phase::Reply } else { Phase::Write });
        }
        if self.may_have_run { failure.maybe_delivered() } else { failure }.reply(id)
    }
}

/// `Retry-After` holds either a number of seconds or a date.
fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get(RETRY_AFTER)?.to_str().ok()?.trim();
    let wait = match value.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => httpdate::parse_http_date(value).ok()?.duration_since(SystemTime::now()).ok()?,
    };
    Some(wait.min(MAX_RETRY_AFTER))
}

fn redirect_advice(headers: &HeaderMap, mask: &Mask) -> String {
    let location = headers.get(LOCATION).map(|value| value.as_bytes()).unwrap_or_default();
    // The query may hold a key that sump does not know.
    let address = mask.quote(location.split(|byte| *byte == b'?').next().unwrap_or_default());
    format!(" It has moved to \"{address}\". If you trust that address, set `url` to it.")
}

impl From<Unread> for RemoteError {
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
        Self { kind, ..Self::unanswered(problem) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_read_in_both_forms_and_bounded() {
        let read = |value: &str| {
            retry_after(&HeaderMap::from_iter([(RETRY_AFTER, value.parse().unwrap())]))
        };
        assert_eq!(read("977"), Some(Duration::from_secs(977)));
        assert_eq!(read("18446744073709551615"), Some(MAX_RETRY_AFTER));
        assert_eq!(read("Fri, 31 Dec 9999 23:59:59 GMT"), Some(MAX_RETRY_AFTER));
        assert_eq!(read("Sun, 06 Nov 1994 08:49:37 GMT"), None);
        assert_eq!(read("soon"), None);
    }
}
