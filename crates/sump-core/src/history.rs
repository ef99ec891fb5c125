//! What the router and `wrap` tell the history about each tool call. `sump-gateway` stores it.
//!
//! An entry shares its payloads with the call and holds no time. The store stamps it on arrival,
//! and masks and cuts the payloads on its own thread.

use std::sync::Arc;
use std::time::Duration;

use sump_wire::Message;

use crate::failure::{Failure, FailureKind};
use crate::policy::{Effect, HistoryLevel};

/// How long a confirmed call waits for its record to reach the disk before it fails.
pub const SAVE_TIMEOUT: Duration = Duration::from_secs(2);

/// Tells one call from all others of the same process. It is not the id that users see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RecordId(pub u64);

#[derive(Clone, Debug)]
pub enum Entry {
    /// A call has arrived. It may be said again once more is known of the call.
    Began(Call),
    /// A person said yes. The store answers with [`Saved`], and until then the call is not sent.
    Confirmed(Call),
    /// It follows every call that began, once.
    Ended(End),
}

/// Whether the record of a confirmed call is on disk.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Saved {
    pub id: RecordId,
    /// The error is a sentence for people.
    pub outcome: Result<(), String>,
}

#[derive(Clone, Debug)]
pub struct Call {
    pub id: RecordId,
    /// The name that the client gave.
    pub client: Arc<str>,
    pub server: Arc<str>,
    pub tool: Arc<str>,
    /// `None` if the tool has not been listed.
    pub effect: Option<Effect>,
    /// The request, if its arguments are to be kept.
    pub request: Option<Box<Message>>,
}

impl Call {
    /// A call whose arguments are not kept.
    pub fn new(id: RecordId, client: Arc<str>, server: Arc<str>, tool: Arc<str>) -> Self {
        Self { id, client, server, tool, effect: None, request: None }
    }

    /// Keeps the arguments of `request`, if the level says so for a call like this.
    pub fn keep_arguments(self, level: HistoryLevel, needs_yes: bool, request: &Message) -> Self {
        let keeps = needs_yes || level >= HistoryLevel::Arguments;
        Self { request: keeps.then(|| Box::new(request.clone())), ..self }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Result,
    /// A result with `isError`.
    ToolError,
    /// The server wants more from a stateless client, whose next round is another call.
    InputRequired,
    /// A JSON-RPC error that is no [`Failure`].
    Error,
    Cancelled,
    /// The tool is not offered to this client, or the call had no id.
    Denied,
    Failed(FailureKind),
}

impl Outcome {
    pub fn of_reply(reply: &Message) -> Self {
        if reply.is_error() {
            return Self::Error;
        }
        // Nearly every result is a plain one, and searching is many times faster than parsing.
        let may_be_error = reply.may_mention("\"isError\"") && reply.may_mention("true");
        if !may_be_error && !reply.may_mention("\"input_required\"") {
            return Self::Result;
        }
        match reply.pick(["isError", "resultType"]) {
            [_, Some("\"input_required\"")] => Self::InputRequired,
            [Some("true"), _] => Self::ToolError,
            _ => Self::Result,
        }
    }

    /// The word that the history stores and shows.
    pub fn name(self) -> &'static str {
        match self {
            Self::Result => "result",
            Self::ToolError => "tool_error",
            Self::InputRequired => "input_required",
            Self::Error => "error",
            Self::Cancelled => "cancelled",
            Self::Denied => "denied",
            Self::Failed(kind) => kind.name(),
        }
    }
}

#[derive(Clone, Debug)]
pub struct End {
    pub id: RecordId,
    pub outcome: Outcome,
    /// The reply, if its error is to be kept, or its result.
    pub reply: Option<Box<Message>>,
}

impl End {
    pub fn answered(id: RecordId, level: HistoryLevel, reply: &Message) -> Self {
        let outcome = Outcome::of_reply(reply);
        let keeps = match outcome {
            Outcome::Error | Outcome::ToolError => level >= HistoryLevel::Arguments,
            _ => level == HistoryLevel::Results,
        };
        Self { id, outcome, reply: keeps.then(|| Box::new(reply.clone())) }
    }

    pub fn failed(id: RecordId, level: HistoryLevel, failure: &Failure) -> Self {
        let reply = (level >= HistoryLevel::Arguments).then(|| Box::new(failure.reply(None)));
        Self { id, outcome: Outcome::Failed(failure.kind), reply }
    }

    pub fn cancelled(id: RecordId) -> Self {
        Self { id, outcome: Outcome::Cancelled, reply: None }
    }

    pub fn denied(id: RecordId) -> Self {
        Self { id, outcome: Outcome::Denied, reply: None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_results_own_members_decide_its_outcome() {
        for (result, outcome) in [
            (r#"{"content":[],"isError":false,"a":true}"#, Outcome::Result),
            (r#"{"structuredContent":{"isError":true,"b":"input_required"}}"#, Outcome::Result),
            (r#"{"content":[], "isError" : true}"#, Outcome::ToolError),
            (r#"{"resultType":"input_required"}"#, Outcome::InputRequired),
        ] {
            assert_eq!(Outcome::of_reply(&Message::result(&1.into(), result)), outcome, "{result}");
        }
    }
}
