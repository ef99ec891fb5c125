//! Asks at the terminal when the daemon holds this command's call until a person says yes.

use std::convert::Infallible;
use std::io::{self, Write};

use sump_client::{DaemonError, PendingCall, PendingId, QuestionEvent, Questions};
use sump_wire::text::one_line;

use super::spinner::Spinner;
use crate::approval::{self, Answer};
use crate::terminal::Terminal;

/// Runs beside the call. It ends only if an answer cannot be passed to the daemon.
pub async fn answer(
    mut questions: Questions,
    terminal: Option<&Terminal>,
    spinner: &Spinner,
) -> anyhow::Result<Infallible> {
    while let Some(event) = questions.next().await {
        spinner.set_awaits_yes(matches!(event, QuestionEvent::Asked(_)));
        let QuestionEvent::Asked(call) = event else { continue };
        let _hidden = spinner.hide();
        let Some(terminal) = terminal else {
            say_that_it_waits(&call);
            continue;
        };
        let answer = tokio::select! {
            answer = approval::ask(terminal, &call) => Some(answer.unwrap_or(Answer::No)),
            () = ended(&mut questions, &call.id) => None,
        };
        spinner.set_awaits_yes(false);
        let Some(answer) = answer else {
            let _ = writeln!(io::stderr());
            continue;
        };
        match answer.send(&crate::daemon::handle()?, &call).await {
            // If someone else answered first, the call's own outcome says how.
            Ok(()) | Err(DaemonError::Rejected(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    std::future::pending().await
}

/// With no terminal the caller may well be an agent, so this does not name the command that approves.
fn say_that_it_waits(call: &PendingCall) {
    let tool = format!("{}.{}", call.server, call.tool);
    let _ = writeln!(
        io::stderr(),
        "sump: {} waits for a person's yes, and there is no terminal to ask at",
        one_line(&tool)
    );
}

async fn ended(questions: &mut Questions, id: &PendingId) {
    while let Some(event) = questions.next().await {
        if matches!(event, QuestionEvent::Ended(ended) if ended == *id) {
            return;
        }
    }
}
