//! Gives a call a job of its own, unless there is no room for one.

use std::sync::Arc;

use smallvec::smallvec;

use super::finish::finish;
use super::memory::{self, SMALL_MESSAGE_BYTES};
use super::{jobs, record};
use crate::failure::{Failure, FailureKind};
use crate::router::ids::{CallId, InstanceId, JobId};
use crate::router::parts::Parts;
use crate::router::parts::calls::{Call, Stage};
use crate::router::parts::instances::Instance;
use crate::router::parts::job::{Job, JobKind};
use crate::supervisor::{CallOptions, name_of};

/// Gives the call's job, or `None` if the call was refused and has ended.
pub fn schedule(parts: &mut Parts, id: CallId, at: InstanceId, kind: JobKind) -> Option<JobId> {
    let (call, instance) = (parts.calls.get(id)?, parts.instances.get(at)?);
    let lane = instance.config.lane.as_deref().filter(|_| call.tool.is_some());
    if let Some(refusal) = refusal(parts, call, at, instance, lane) {
        finish(parts, id, refusal);
        return None;
    }
    let own = call.tool.as_ref().and_then(|tool| instance.config.tools.get(&*tool.name));
    let options = CallOptions {
        identity: call.identity.clone(),
        timeout: own.and_then(|tool| tool.timeout),
        max_timeout: own.and_then(|tool| tool.max_timeout),
        // The router checks a call again when it sends it.
        relies_on_list: false,
    };
    let job = Job {
        instance: at,
        owner: call.session,
        request: call.request.clone(),
        kind,
        options,
        lane: lane.map(Arc::from),
        calls: smallvec![id],
        poll: None,
        // A task does its work after its call has ended, and is known to be done only through these.
        empties_cache: call.request.method().starts_with("tasks/"),
    };
    let (session, queue_size) = (call.session, instance.config.limits.queue_size);
    if std::mem::replace(&mut parts.sessions.find_mut(session)?.max_backlog, queue_size)
        < queue_size
    {
        memory::wake_if_waiting(parts, session);
    }
    record::begin(parts, id);
    let job = jobs::add(parts, job);
    parts.calls.set_stage(id, Stage::Queued(job));
    parts.calls.get_mut(id)?.was_admitted = true;
    Some(job)
}

fn refusal(
    parts: &Parts,
    call: &Call,
    id: InstanceId,
    Instance { name, config, .. }: &Instance,
    lane: Option<&str>,
) -> Option<Failure> {
    let limits = &config.limits;
    let busy = |cause: &str, limit: &str| {
        Failure::new(FailureKind::Busy, name, cause)
            .advise(&format!("Try again later, or raise {limit}."))
    };
    let held_for_others = || parts.calls.bytes() - parts.calls.load(call.session).bytes;
    if parts.closing_at.is_some() {
        Some(shutting_down(name))
    } else if call.request.size() > limits.max_message {
        Some(Failure::too_large(name, "the request", limits.max_message))
    } else if call.was_admitted {
        None
    } else if parts.scheduler.is_full_for(id, call.session, limits.queue_size) {
        Some(busy(&format!("has a full queue{}", obstacle(parts, id, lane)), "queue_size"))
    } else if call.request.size() > SMALL_MESSAGE_BYTES
        && held_for_others() >= parts.budget.request_limit()
    {
        Some(busy("cannot be sent more while so much is held", "max_buffered"))
    } else {
        None
    }
}

pub fn shutting_down(server: &Arc<str>) -> Failure {
    Failure::new(FailureKind::Stopped, server, "takes no calls, since sump is shutting down")
        .advise("Call again once it is back.")
}

/// Names the job that holds the way, as the end of a sentence.
pub fn obstacle(parts: &Parts, instance: InstanceId, lane: Option<&str>) -> String {
    let describe = |what: &str, holder: Option<JobId>| {
        let (job, progress) = parts.scheduler.find(holder?)?;
        let (server, tool) = (&parts.instances.get(job.instance)?.name, name_of(&job.request));
        let client = parts.sessions.find(job.owner).map(|it| format!(" for {}", it.origin.label));
        let age = (parts.now - progress.sent_at).as_secs_f64();
        Some(format!(
            ": {server}.{tool}{} has held {what} for {age:.1}s",
            client.unwrap_or_default()
        ))
    };
    let in_lane =
        lane.and_then(|it| describe(&format!("lane `{it}`"), parts.scheduler.lane_holder(it)));
    let in_slot = || describe("its slot", parts.scheduler.oldest_in_slot(instance));
    in_lane.or_else(in_slot).unwrap_or_default()
}
