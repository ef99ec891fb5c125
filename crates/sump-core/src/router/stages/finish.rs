//! The end of every call. Nothing else answers one, counts it or completes its record.

use std::sync::Arc;
use std::time::Duration;

use sump_wire::{Message, resource};

use super::{deliver, jobs, memory, record, subscriptions};
use crate::failure::{Delivered, Failure};
use crate::history::{End, Entry, RecordId};
use crate::method::QUESTION_ENDED;
use crate::router::ids::{CallId, Done, JobId};
use crate::router::output::Output;
use crate::router::parts::calls::{Call, Stage};
use crate::router::parts::questions::Asker;
use crate::router::parts::timers::Timer;
use crate::router::parts::{Parts, Step};

/// How a call ends. Its reply may have any id, and is not copied however many calls end with it.
#[derive(Clone)]
pub enum Ending {
    /// The server's reply, and how long the server took.
    Answered(Message, Duration),
    /// The server's reply to an equal call. It is counted, and not recorded.
    Shared(Message),
    /// A reply that the router made, such as a list from the cache. It is not counted.
    Local(Message),
    /// The error for a tool that the config hides.
    Denied(Message),
    Failed(Arc<Failure>, Message),
    /// Its client no longer wants an answer, for this reason.
    Cancelled(Arc<str>),
}

impl From<Failure> for Ending {
    fn from(failure: Failure) -> Self {
        // Only an error that has an id can be given another.
        let reply = failure.reply(Some(&0.into()));
        Self::Failed(Arc::new(failure), reply)
    }
}

impl Ending {
    /// An error of JSON-RPC or MCP that the router gives itself.
    pub fn error(code: i64, problem: &str) -> Self {
        Self::Local(Message::error(Some(&0.into()), code, problem, None))
    }

    /// A result that the router gives itself.
    pub fn result(json: &str) -> Self {
        Self::Local(Message::result(&0.into(), json))
    }

    fn reply(&self) -> Option<&Message> {
        match self {
            Self::Answered(reply, _)
            | Self::Shared(reply)
            | Self::Local(reply)
            | Self::Denied(reply)
            | Self::Failed(_, reply) => Some(reply),
            Self::Cancelled(_) => None,
        }
    }
}

pub fn finish(parts: &mut Parts, id: CallId, ending: impl Into<Ending>) -> Done {
    let ending = match ending.into() {
        // This round was not delivered, but an earlier one was.
        Ending::Failed(failure, _)
            if failure.delivered == Delivered::No && parts.calls.get(id)?.has_run =>
        {
            Failure::clone(&failure).maybe_delivered().into()
        }
        ending => ending,
    };
    if !matches!(ending, Ending::Shared(_)) {
        record::begin(parts, id);
    }
    let reason =
        if let Ending::Cancelled(reason) = &ending { reason } else { "the call has ended" };
    stop_waiting(parts, id, reason);
    let requests_were_over = parts.calls.bytes() >= parts.budget.request_limit();
    let call = parts.calls.remove(id)?;
    count(parts, &call, &ending);
    complete_record(parts, id, &call, &ending);
    if let Some(reply) = ending.reply() {
        if reply.is_error() {
            undo_subscription(parts, id, &call);
        }
        let reply = without_tail(parts, &call, &ending).unwrap_or_else(|| reply.clone());
        deliver::to_client(parts, call.session, reply.with_id(call.number));
    }
    if requests_were_over && parts.calls.bytes() < parts.budget.request_limit() {
        memory::wake_all(parts);
    }
    memory::wake_if_waiting(parts, call.session);
    Some(())
}

/// The error for a client that may not read the server's log, if the usual one quotes that log.
fn without_tail(parts: &Parts, call: &Call, ending: &Ending) -> Option<Message> {
    let Ending::Failed(failure, _) = ending else { return None };
    if failure.tail.is_empty() || parts.sessions.find(call.session)?.origin.may_read_logs() {
        return None;
    }
    let mut failure = Failure::clone(failure);
    failure.tail = Arc::default();
    Some(failure.reply(Some(&call.number.into())))
}

/// Sends a call down the path again, later in this turn.
pub fn resume(parts: &mut Parts, id: CallId) {
    stop_waiting(parts, id, "the call must be checked again");
    parts.steps.push_back(Step::Resolve(id));
}

/// Takes a call out of whatever it waits in, so that it can end or go down the path again.
pub fn stop_waiting(parts: &mut Parts, id: CallId, reason: &str) {
    let Some(stage) = parts.calls.get(id).map(Call::stage) else { return };
    match stage {
        Stage::Moving => return,
        Stage::Queued(job) | Stage::Running(job) => leave_job(parts, id, job, reason),
        Stage::AwaitsList(instance, listing) => {
            if let Some(catalog) = parts.catalogs.find_mut(instance) {
                catalog.remove_waiter(listing, id);
            }
        }
        Stage::AwaitsYes => withdraw_question(parts, id, reason),
        Stage::AwaitsRoots | Stage::AwaitsRecord | Stage::AwaitsReader | Stage::BetweenRounds => {}
    }
    parts.timers.clear(Timer::Call(id));
    parts.calls.set_stage(id, Stage::Moving);
}

/// The last call that leaves a job takes it along.
fn leave_job(parts: &mut Parts, call: CallId, id: JobId, reason: &str) {
    // A job that has been answered or has failed lists no calls any more.
    let listed = parts.scheduler.find(id).filter(|(job, _)| job.calls.contains(&call));
    let Some((_, progress)) = listed else { return };
    let Some(job) = parts.scheduler.job_mut(id) else { return };
    job.calls.retain(|other| *other != call);
    if !job.calls.is_empty() {
        return;
    }
    if !progress.stage.is_sent() {
        jobs::remove(parts, id);
        return;
    }
    let (instance, request) = (job.instance, job.request.clone());
    jobs::abandon(parts, id);
    deliver::to_server(parts, instance, Message::cancellation(&id.0.into(), reason));
    subscriptions::mark_for_resync(parts, instance, &request);
    subscriptions::resync(parts, instance);
}

fn withdraw_question(parts: &mut Parts, id: CallId, reason: &str) {
    let Some(pending) = parts.confirmations.take(id) else { return };
    let session = pending.subject.session;
    for (number, _) in parts.questions.take_from(session, |it| *it == Asker::Confirmation(id)) {
        deliver::to_client(parts, session, Message::cancellation(&number.into(), reason));
    }
    if parts.sessions.get(session).is_some_and(|session| session.origin.is_guest) {
        let params = serde_json::json!({"id": pending.id}).to_string();
        deliver::to_client(parts, session, Message::notification(QUESTION_ENDED, &params));
    }
}

fn count(parts: &mut Parts, call: &Call, ending: &Ending) {
    let Some(record) = call.server.as_ref().and_then(|name| parts.servers.record_mut(name)) else {
        return;
    };
    match ending {
        Ending::Answered(reply, took) => record.tally.answered(reply, *took),
        Ending::Shared(reply) => {
            record.tally.answered(reply, parts.now - call.arrived);
            record.tally.cached += 1;
        }
        Ending::Failed(failure, _) => record.tally.failed(failure.kind),
        Ending::Cancelled(_) => record.tally.cancelled(),
        Ending::Local(_) | Ending::Denied(_) => {}
    }
}

fn complete_record(parts: &mut Parts, id: CallId, call: &Call, ending: &Ending) {
    let Some(tool) = call.tool.as_ref().filter(|tool| tool.is_recorded) else { return };
    let id = RecordId(id.0);
    let end = match ending {
        Ending::Answered(reply, _) | Ending::Shared(reply) | Ending::Local(reply) => {
            End::answered(id, tool.history, reply)
        }
        Ending::Denied(_) => End::denied(id),
        Ending::Failed(failure, _) => End::failed(id, tool.history, failure),
        Ending::Cancelled(_) => End::cancelled(id),
    };
    parts.outputs.push_back(Output::Record(Entry::Ended(end)));
}

/// A request to subscribe counts from its arrival, so that its failure must take that back.
fn undo_subscription(parts: &mut Parts, id: CallId, call: &Call) {
    if let Some(server) = call.server.as_ref().filter(|_| call.has_subscribed)
        && let Some(instance) = parts.instances.attachment(call.session, server)
    {
        parts.subscriptions.fail(instance, call.session, &resource::uri(&call.request), id);
    }
}
