//! Shows a person a call that waits for a yes, and takes the answer.

use sump_client::{Daemon, DaemonError, PendingCall};
use sump_core::policy::{Effect, Question};

use crate::terminal::Terminal;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Yes,
    No,
}

impl Answer {
    pub async fn send(self, daemon: &Daemon, call: &PendingCall) -> Result<(), DaemonError> {
        match self {
            Self::Yes => daemon.approve(&call.id).await,
            Self::No => daemon.refuse(&call.id).await,
        }
    }
}

/// The client, the tool and the arguments, as text that cannot act on a terminal.
pub fn describe(call: &PendingCall) -> String {
    let effect = match call.effect.as_deref() {
        Some("read") => Effect::Read,
        Some("write") => Effect::Write,
        _ => Effect::Destructive,
    };
    let question = Question {
        client: &call.client,
        server: &call.server,
        tool: &call.tool,
        arguments: call.arguments.get(),
        effect,
        whole_at: "sump approve --json",
    };
    question.text()
}

/// Only `y` or `yes` is a yes. It gives `None` if the input ends without an answer.
pub async fn ask(terminal: &Terminal, call: &PendingCall) -> Option<Answer> {
    let mut dialogue = terminal.begin(&format!("{}\n", describe(call))).await;
    let answer = dialogue.ask("Run it? [y/N]").await?.to_lowercase();
    Some(if matches!(answer.as_str(), "y" | "yes") { Answer::Yes } else { Answer::No })
}
