//! The errors of a call that is not offered, or that needed a yes and did not get one.
//!
//! A model reads these, and may have a shell. So none of them names the command that approves.

use std::sync::Arc;
use std::time::Duration;

use sump_wire::text::cut;
use sump_wire::{Message, code};

use crate::failure::{Failure, FailureKind, Phase};

const MAX_TOOL_BYTES: usize = 200;

/// The cause for [`hidden`] if a server's own `allow` or `deny` hides the tool.
pub const BY_ALLOW_OR_DENY: &str = "its allow and deny rules hide this tool";

/// The tool is not offered to this client.
pub fn hidden(server: &str, cause: &str, request: &Message) -> Message {
    Message::error(request.id(), code::INVALID_PARAMS, &format!("{server}: {cause}"), None)
}

/// A person said no.
pub fn refused(server: &Arc<str>, tool: &str) -> Failure {
    let cause = format!("the user refused the call of {}", cut(tool, MAX_TOOL_BYTES));
    Failure::new(FailureKind::Refused, server, cause).advise("Do not try it again unless they ask.")
}

/// Nobody answered within `confirm_timeout`.
pub fn timed_out(server: &Arc<str>, tool: &str, confirm_timeout: Duration) -> Failure {
    let (tool, waited) = (cut(tool, MAX_TOOL_BYTES), humantime::format_duration(confirm_timeout));
    let cause =
        format!("the call of {tool} needs the user's confirmation, and got none in {waited}");
    Failure::timeout(Phase::Confirm, server, cause).advise("It did not run. Tell the user.")
}

/// The same client made the same call again while this one waited.
pub fn replaced(server: &Arc<str>, tool: &str) -> Failure {
    let cause =
        format!("the call of {} was replaced by an identical one", cut(tool, MAX_TOOL_BYTES));
    Failure::new(FailureKind::Refused, server, cause).advise("The newer one waits for the user.")
}

/// The call needs a yes, and there is no way to ask for one.
pub fn cannot_ask(server: &Arc<str>, tool: &str) -> Failure {
    let tool = cut(tool, MAX_TOOL_BYTES);
    let cause = format!("{tool} needs the user's confirmation, and this client cannot ask for it");
    Failure::new(FailureKind::Refused, server, cause).advise(
        "The user can switch to a client with form elicitation, or to `sump connect`, which can \
         ask elsewhere.",
    )
}

/// As many calls wait for a yes as may.
pub fn too_many(server: &Arc<str>) -> Failure {
    Failure::new(FailureKind::Busy, server, "has too many calls that wait for confirmation")
        .advise("Wait until the user has answered them.")
}

/// A confirmed call runs only once it is in the history. `problem` says why it is not.
pub fn not_recorded(server: &Arc<str>, problem: &str) -> Failure {
    let cause =
        format!("the confirmed call was not sent, since it could not be recorded: {problem}");
    Failure::new(FailureKind::Busy, server, cause).advise("Check the disk that holds the history.")
}
