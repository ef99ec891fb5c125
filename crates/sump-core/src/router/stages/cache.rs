//! Cached polls: equal calls to one process share one job, and its result for a while.

use std::sync::Arc;
use std::time::Duration;

use sump_wire::Message;

use super::finish::{Ending, finish, resume};
use super::schedule::schedule;
use super::{jobs, memory};
use crate::history::Outcome;
use crate::policy::ToolCall;
use crate::router::ids::{CallId, Done, InstanceId, JobId};
use crate::router::parts::Parts;
use crate::router::parts::calls::{Call, Stage};
use crate::router::parts::job::JobKind;
use crate::router::parts::polls::Poll;
use crate::router::parts::timers::Timer;

/// Cached results may fill this fraction of `max_buffered`.
const BUDGET_SHARE: usize = 8;

/// Results that are too old are never served, so they need not be removed on the dot.
const SWEEP_DELAY: Duration = Duration::from_millis(250);

/// Answers a tool call from the cache, or adds it to an equal call's job, or else schedules it.
pub fn serve(parts: &mut Parts, id: CallId, instance: InstanceId, cache_time: Option<Duration>) {
    let poll = cache_time.and_then(|time| Some((key(parts.calls.get(id)?)?, time)));
    let Some((key, keep_for)) = poll.filter(|_| parts.closing_at.is_none()) else {
        schedule(parts, id, instance, JobKind::Ordinary);
        return;
    };
    match parts.polls.find(parts.now, instance, &key).cloned() {
        Some(Poll::Answered(reply, _)) => _ = finish(parts, id, Ending::Shared(reply)),
        Some(Poll::Running(job, _)) => _ = join(parts, id, job),
        None => {
            let Some(id) = schedule(parts, id, instance, JobKind::Ordinary) else { return };
            parts.polls.insert(instance, key.clone(), Poll::Running(id, keep_for));
            if let Some(job) = parts.scheduler.job_mut(id) {
                job.poll = Some(key);
            }
            if let Some(instance) = parts.instances.get_mut(instance) {
                instance.has_shared_jobs = true;
            }
        }
    }
}

/// What equal calls have in common. `None` if the call carries a client's input or begins a task,
/// since its result is then that client's alone.
fn key(call: &Call) -> Option<Arc<str>> {
    let params = ToolCall::of(&call.request).ok()?;
    let is_private = !call.tool.as_ref()?.may_share
        || params.request_state.or(params.input_responses).is_some()
        || call.request.get(&["task"]).is_some();
    let name = sump_wire::raw::quote(&params.name);
    (!is_private).then(|| (name + &params.canonical_arguments()).into())
}

fn join(parts: &mut Parts, call: CallId, id: JobId) -> Done {
    let is_sent = parts.scheduler.find(id).is_some_and(|(_, progress)| progress.stage.is_sent());
    parts.scheduler.job_mut(id)?.calls.push(call);
    parts.calls.set_stage(call, if is_sent { Stage::Running(id) } else { Stage::Queued(id) });
    memory::wake_if_waiting(parts, parts.calls.get(call)?.session);
    Some(())
}

/// Keeps a job's result for later polls, unless it is an error or may be out of date already.
pub fn keep(parts: &mut Parts, id: JobId, reply: &Message) {
    let Some(keep_for) = jobs::stop_sharing(parts, id) else { return };
    let has_room = parts.polls.bytes() + reply.size() <= parts.budget.limit() / BUDGET_SHARE;
    if let Some((job, _)) = parts.scheduler.find(id).filter(|_| has_room)
        && let Some(key) = job.poll.clone()
        && Outcome::of_reply(reply) == Outcome::Result
    {
        let too_old_at = parts.now + keep_for;
        parts.polls.insert(job.instance, key, Poll::Answered(reply.clone(), too_old_at));
        parts.timers.set_at_latest(Timer::Polls(job.instance), too_old_at + SWEEP_DELAY);
    }
}

pub fn sweep(parts: &mut Parts, instance: InstanceId) {
    if let Some(next) = parts.polls.expire(parts.now, instance) {
        parts.timers.set(Timer::Polls(instance), next + SWEEP_DELAY);
    }
}

/// A job has asked its client a question, so its result is that client's alone. The other calls
/// that wait on it go down the path again, each for a job of its own.
pub fn unshare(parts: &mut Parts, id: JobId) {
    jobs::stop_sharing(parts, id);
    let Some(job) = parts.scheduler.job_mut(id) else { return };
    let owns_it = |call: &CallId| parts.calls.get(*call).is_some_and(|it| it.session == job.owner);
    let kept = job.calls.iter().copied().find(owns_it);
    for id in std::mem::replace(&mut job.calls, kept.into_iter().collect()) {
        if let Some(tool) = parts.calls.get_mut(id).and_then(|call| call.tool.as_mut()) {
            tool.may_share = false;
        }
        if Some(id) != kept {
            resume(parts, id);
        }
    }
}
