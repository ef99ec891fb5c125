//! What the policy of a `wrap` is given, and what it asks for.

use std::sync::Arc;

use crate::history::{Entry, RecordId};
use crate::limits::Limits;
use crate::policy::{Confirm, HistoryLevel};
use crate::supervisor::{Event, Report};

/// The flags of `sump wrap` that concern tool calls.
#[derive(Clone, Debug, Default)]
pub struct WrapRules {
    pub confirm: Confirm,
    pub history: HistoryLevel,
    /// Patterns of the only tools to offer. If there are none, all are offered.
    pub allow: Vec<String>,
    /// Patterns of tools never to offer.
    pub deny: Vec<String>,
}

impl WrapRules {
    /// Whether any call may be held back.
    pub fn restricts_calls(&self) -> bool {
        self.confirm != Confirm::Never || !self.allow.is_empty() || !self.deny.is_empty()
    }
}

pub struct Settings {
    pub server: Arc<str>,
    pub rules: WrapRules,
    pub limits: Limits,
    /// The server is restarted when its files change, so its lists may change whatever it says.
    pub is_watched: bool,
    /// Gives a new secret each time.
    pub unguessable: fn() -> String,
    /// The folder for arguments that are too long for a question.
    pub arguments_folder: String,
}

#[derive(Debug)]
pub enum Action {
    ToSupervisor(Event),
    ToClient(Report),
    Record(Entry),
    /// Keep this JSON in a private file at `path`, which the question names.
    WriteArguments {
        id: RecordId,
        path: String,
        json: String,
    },
    /// The question about this call is over, so its file can go, if it has one.
    RemoveArguments(RecordId),
    /// A line for the server's log.
    Note(String),
}
