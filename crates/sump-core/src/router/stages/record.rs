//! Describes tool calls to the history.

use crate::history::{self, Entry, RecordId};
use crate::policy::HistoryLevel;
use crate::router::ids::CallId;
use crate::router::output::Output;
use crate::router::parts::Parts;
use crate::router::parts::calls::Consent;

/// What the history should keep of a call. `None` if it is no tool call, or is not to be recorded.
pub fn describe(parts: &mut Parts, id: CallId) -> Option<history::Call> {
    let call = parts.calls.get_mut(id)?;
    let tool = call.tool.as_mut().filter(|tool| tool.history != HistoryLevel::Off)?;
    let client = parts.sessions.get(call.session)?.name().clone();
    let mut record =
        history::Call::new(RecordId(id.0), client, call.server.clone()?, tool.name.clone());
    record.effect = tool.effect;
    tool.is_recorded = true;
    Some(record.keep_arguments(tool.history, tool.consent != Consent::NotAsked, &call.request))
}

/// Records that a call has begun, or what has been learned of it since.
pub fn update(parts: &mut Parts, id: CallId) {
    if let Some(record) = describe(parts, id) {
        parts.outputs.push_back(Output::Record(Entry::Began(record)));
    }
}

/// Records that a call has begun, unless that is known. It is left until the call must wait or
/// run, since an answer from the cache is not recorded.
pub fn begin(parts: &mut Parts, id: CallId) {
    if parts.calls.get(id).and_then(|call| call.tool.as_ref()).is_some_and(|it| !it.is_recorded) {
        update(parts, id);
    }
}
