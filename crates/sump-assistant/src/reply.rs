//! What the dialogue says, and what it asks its driver to do.

use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use sump_client::PendingId;

use crate::call::Call;

/// The assistant's answer to one sentence. Its text may come from servers, so escape it.
#[derive(Clone, Debug, PartialEq)]
pub struct Reply {
    pub status: Status,
    pub text: String,
    /// The calls that were sent, would be sent, or wait for the answer to this question.
    pub calls: Vec<Call>,
    /// Answers to a question that could be offered as buttons.
    pub options: Vec<String>,
    /// Advice about the config, which is for reading and not for speaking.
    pub hint: Option<String>,
    /// Whether it is about an earlier sentence, whose call was left to run.
    pub is_late: bool,
    /// Whether it is late, and a question about something else still waits for its answer.
    pub leaves_question_open: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// The calls succeeded, or in a dry run would be made.
    Done,
    /// A call is still running, and a late reply will follow.
    Running,
    /// The assistant needs a value or a choice.
    Question,
    /// The assistant needs a yes.
    Confirm,
    /// The assistant has answered by itself, as it does to "what can you do?".
    Told,
    /// It did not understand, held back, or was told not to go on.
    Declined,
    /// A tool reported an error.
    Error,
    /// A server or the daemon failed.
    Failed,
}

impl Reply {
    pub fn new(status: Status, text: String) -> Self {
        Self {
            status,
            text,
            calls: vec![],
            options: vec![],
            hint: None,
            is_late: false,
            leaves_question_open: false,
        }
    }

    pub fn is_question(&self) -> bool {
        matches!(self.status, Status::Question | Status::Confirm)
    }
}

/// The line of `--json`, and the body of `POST /api/ask`.
impl Serialize for Reply {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let outcome = match self.calls[..] {
            _ if self.is_question() => "question",
            [] => "none",
            _ => "call",
        };
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("outcome", outcome)?;
        map.serialize_entry("calls", &self.calls)?;
        map.serialize_entry("reply", &self.text)?;
        if !self.options.is_empty() {
            map.serialize_entry("options", &self.options)?;
        }
        if let Some(hint) = &self.hint {
            map.serialize_entry("hint", hint)?;
        }
        let failed = matches!(self.status, Status::Error | Status::Failed);
        let flags = [
            ("failed", failed),
            ("running", self.status == Status::Running),
            ("late", self.is_late),
            ("question_open", self.leaves_question_open),
        ];
        for (name, _) in flags.into_iter().filter(|flag| flag.1) {
            map.serialize_entry(name, &true)?;
        }
        map.end()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallId(pub(crate) u64);

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Reply(Reply),
    /// Show how far the awaited call has come.
    Progress(String),
    /// Show why the reply takes long.
    Notice(String),
    /// Send the call, and report its end. `is_confirmed` passes on the yes that was just given.
    Send {
        id: CallId,
        call: Call,
        is_confirmed: bool,
    },
    /// Cancel the call. Its end need not be reported.
    Cancel(CallId),
    Approve(PendingId),
    /// Ask the model which of these tools the sentence means, and report its proposal.
    Consult {
        sentence: String,
        tools: Vec<usize>,
    },
}
