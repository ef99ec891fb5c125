//! Sends each job that has its places to its supervisor, after a last check of its calls.

use std::time::Duration;

use super::finish::{resume, stop_waiting};
use super::policy::{Verdict, verdict};
use super::{jobs, memory};
use crate::router::ids::{CallId, Done, JobId, SessionId};
use crate::router::output::Output;
use crate::router::parts::Parts;
use crate::router::parts::calls::Stage;
use crate::router::parts::job::JobKind;
use crate::router::parts::timers::Timer;
use crate::supervisor::Event;

pub fn send(parts: &mut Parts, id: JobId) -> Done {
    let (job, _) = parts.scheduler.find(id)?;
    let is_unshared = job.kind == JobKind::Ordinary && job.poll.is_none();
    let owner = parts.sessions.find(job.owner);
    if is_unshared && owner.is_some_and(|owner| memory::must_read_first(parts, owner)) {
        return hold_for_reader(parts, job.owner);
    }
    recheck(parts, id);
    // The job has gone if all its calls were sent back.
    let (job, progress) = parts.scheduler.find(id)?;
    let (instance, waited) = (parts.instances.get(job.instance)?, parts.now - progress.ready_since);
    let mut request = job.request.clone();
    // A poll's request has the token of its first caller, who may have left.
    if job.poll.is_some()
        || job.calls.iter().any(|call| parts.calls.get(*call).is_some_and(|it| it.token.is_some()))
    {
        request = request.with(&["_meta", "progressToken"], &id.to_string());
    }
    let mut options = job.options.clone();
    // The wait here counts towards the call in all.
    let in_all = options.max_timeout.unwrap_or(instance.config.limits.max_timeout);
    options.max_timeout = Some(in_all.saturating_sub(Duration::from_secs(waited.as_secs())));
    let event = Event::FromClient(request.with_id(id.0), options);
    parts.outputs.push_back(Output::ToServer(job.instance, event));
    let outdated = job.empties_cache.then_some(job.instance);
    if let Some(record) = parts.servers.record_mut(&instance.name).filter(|_| !job.calls.is_empty())
    {
        record.tally.queue_wait.record(waited);
    }
    // A direct job takes no slot, so only its place in its session's queue bounds it.
    let running = if job.kind == JobKind::Ordinary { job.calls.len() } else { 0 };
    for place in 0..running {
        let call = parts.scheduler.find(id)?.0.calls[place];
        parts.calls.set_stage(call, Stage::Running(id));
        memory::wake_if_waiting(parts, parts.calls.get(call)?.session);
    }
    parts.timers.clear(Timer::Job(id));
    parts.scheduler.mark_sent(parts.now, id);
    if let Some(instance) = outdated {
        jobs::empty_cache(parts, instance);
    }
    Some(())
}

/// The config or the server's tools may have changed while a job waited. A call that would now be
/// treated otherwise goes down the path again. So does one that only waited for the server to open.
fn recheck(parts: &mut Parts, id: JobId) -> Done {
    let (job, _) = parts.scheduler.find(id)?;
    let (mut sent_back, mut empties_cache) = (Vec::new(), job.empties_cache);
    for &call_id in &job.calls {
        let call = parts.calls.get(call_id)?;
        let may_be_sent = match call.tool.as_ref().and_then(|_| verdict(parts, call, job.instance))
        {
            None => job.kind != JobKind::Opening && call.tool.is_none(),
            Some(Verdict::Allowed(permit)) => {
                empties_cache |= permit.empties_cache;
                job.poll.is_none() || permit.cache_time.is_some()
            }
            Some(Verdict::Hidden(_) | Verdict::NeedsList | Verdict::NeedsYes(..)) => false,
        };
        if !may_be_sent {
            sent_back.push(call_id);
        }
    }
    parts.scheduler.job_mut(id)?.empties_cache = empties_cache;
    if !sent_back.is_empty() {
        jobs::stop_sharing(parts, id);
    }
    for call in sent_back {
        resume(parts, call);
    }
    Some(())
}

/// Takes all of a client's unsent jobs out of the queues until it has read, so that its answers
/// cannot pile up. They leave together, and so come back in their order.
fn hold_for_reader(parts: &mut Parts, session: SessionId) -> Done {
    let is_unsent = |stage| {
        let Stage::Queued(id) = stage else { return false };
        parts
            .scheduler
            .find(id)
            .is_some_and(|(job, _)| job.kind == JobKind::Ordinary && job.poll.is_none())
    };
    let unsent = parts.calls.of_session(session).filter(|(_, call)| is_unsent(call.stage()));
    for call in unsent.map(|(id, _)| id).collect::<Vec<CallId>>() {
        stop_waiting(parts, call, "the client must read first");
        parts.calls.set_stage(call, Stage::AwaitsReader);
        let server = parts.servers.find(parts.calls.get(call)?.server()?);
        let limits = server.map_or(&parts.servers.config().defaults, |it| &it.config.limits);
        parts.timers.set(Timer::Call(call), parts.now + limits.max_timeout);
    }
    parts.sessions.find_mut(session)?.has_calls_awaiting_reader = true;
    Some(())
}
