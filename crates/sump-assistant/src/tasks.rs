//! The calls of one sentence, which run in order and stop at the first failure.

use std::collections::VecDeque;

use sump_client::PendingId;
use sump_wire::text::cut;

use crate::call::{Call, Outcome};
use crate::catalog::Catalog;
use crate::reply::{Action, CallId, Reply, Status};
use crate::wording::all_of;

/// A reply is read or heard by a person. `sump call` gives a result whole.
const MAX_RESULT_BYTES: usize = 4000;

pub struct Task {
    /// The call that is in flight.
    pub id: CallId,
    pub call: Call,
    /// Set while the daemon holds that call until somebody says yes.
    pub pending: Option<PendingId>,
    done: Vec<(Call, String)>,
    rest: VecDeque<Call>,
    /// Whether the speaker has said yes to all of its calls.
    is_confirmed: bool,
}

impl Task {
    pub fn new(id: CallId, calls: Vec<Call>, is_confirmed: bool) -> Option<Self> {
        let mut rest = VecDeque::from(calls);
        Some(Self { id, call: rest.pop_front()?, pending: None, done: vec![], rest, is_confirmed })
    }

    pub fn send(&self) -> Action {
        let is_confirmed = self.is_confirmed && self.call.asks;
        Action::Send { id: self.id, call: self.call.clone(), is_confirmed }
    }

    /// Takes the end of the call in flight. It gives the reply, or else has a next call to send.
    pub fn finish(
        &mut self,
        catalog: &Catalog,
        outcome: Outcome,
        next_id: CallId,
    ) -> Option<Reply> {
        let call = self.call.to_string();
        let say = |reply, problem: &str| {
            catalog
                .say(reply, &[("call", &call), ("problem", &cut(problem.trim(), MAX_RESULT_BYTES))])
        };
        let (status, text) = match outcome {
            Outcome::Done(result) => {
                let result = cut(result.trim(), MAX_RESULT_BYTES).into_owned();
                let result = if result.is_empty() { say("done", "") } else { result };
                self.done.push((self.call.clone(), result));
                let Some(next) = self.rest.pop_front() else {
                    let (calls, results): (_, Vec<_>) = self.done.drain(..).unzip();
                    return Some(Reply { calls, ..Reply::new(Status::Done, results.join("\n")) });
                };
                self.id = next_id;
                self.call = next;
                self.pending = None;
                return None;
            }
            Outcome::Error(problem) => (Status::Error, say("error", &problem)),
            Outcome::Refused => (Status::Declined, say("refused", "")),
            Outcome::Failed { problem, may_have_run } => (
                Status::Failed,
                say(if may_have_run { "may_have_run" } else { "did_not_run" }, &problem),
            ),
        };
        Some(self.stopped(catalog, status, text))
    }

    /// The reply when the speaker cancels it.
    pub fn cancelled(&self, catalog: &Catalog) -> Reply {
        let reply = if self.pending.is_some() { "refused" } else { "cancelled" };
        self.stopped(
            catalog,
            Status::Declined,
            catalog.say(reply, &[("call", &self.call.to_string())]),
        )
    }

    /// A reply that says `text` of the call in flight, and what became of the others.
    fn stopped(&self, catalog: &Catalog, status: Status, text: String) -> Reply {
        let mut calls: Vec<Call> = self.done.iter().map(|done| done.0.clone()).collect();
        let mut lines = vec![text];
        if !calls.is_empty() {
            lines.push(catalog.say("already_done", &[("calls", &all_of(&calls))]));
        }
        if !self.rest.is_empty() {
            lines.push(catalog.say("not_tried", &[("calls", &all_of(&self.rest))]));
        }
        calls.extend((status != Status::Declined).then(|| self.call.clone()));
        Reply { calls, ..Reply::new(status, lines.join("\n")) }
    }

    /// The reply when it is left to run.
    pub fn running(&self, text: String) -> Reply {
        let calls = self.done.iter().map(|done| &done.0).chain([&self.call]).cloned().collect();
        Reply { calls, ..Reply::new(Status::Running, text) }
    }
}
