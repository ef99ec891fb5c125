//! Adds and removes jobs, with all that must go along: a start, a deadline, the cache.

use std::time::{Duration, Instant};

use super::start;
use crate::router::ids::{InstanceId, JobId};
use crate::router::parts::instances::InstanceState;
use crate::router::parts::job::{Job, JobStage, Progress};
use crate::router::parts::scheduler::Intake;
use crate::router::parts::timers::Timer;
use crate::router::parts::{Parts, Step};

pub fn add(parts: &mut Parts, job: Job) -> JobId {
    let id = parts.scheduler.add(parts.now, job);
    watch(parts, id);
    id
}

/// Changes which jobs an instance takes.
pub fn set_intake(parts: &mut Parts, instance: InstanceId, intake: Intake) {
    for id in parts.scheduler.set_intake(parts.now, instance, intake) {
        watch(parts, id);
    }
}

/// Makes sure that a waiting job's wait will end: by a process, or by a deadline.
pub fn watch(parts: &mut Parts, id: JobId) {
    let Some((job, progress)) = parts.scheduler.find(id) else { return };
    match deadline(parts, job, progress) {
        Some(deadline) => parts.timers.set(Timer::Job(id), deadline.at),
        None => parts.timers.clear(Timer::Job(id)),
    }
    if progress.stage == JobStage::AwaitsInstance {
        start::request(parts, job.instance);
    }
}

/// When an unsent job must end or be looked at again, with the limit that says so.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Deadline {
    pub at: Instant,
    pub span: Duration,
    pub limit: &'static str,
}

pub fn deadline(parts: &Parts, job: &Job, progress: Progress) -> Option<Deadline> {
    let instance = parts.instances.get(job.instance)?;
    match progress.stage {
        JobStage::Admitted | JobStage::Sent | JobStage::Abandoned => return None,
        // While a process starts or stops, only the supervisor's deadline for that runs.
        JobStage::AwaitsInstance if instance.state != InstanceState::Retiring => {
            return None;
        }
        JobStage::AwaitsInstance | JobStage::AwaitsLane | JobStage::AwaitsSlot => {}
    }
    let limits = &instance.config.limits;
    let after = |since: Instant, span, limit| Deadline { at: since + span, span, limit };
    let behind_others_since =
        parts.scheduler.behind_others_since(job, progress).unwrap_or(parts.now);
    let in_all = job.options.max_timeout.unwrap_or(limits.max_timeout);
    let queue = after(behind_others_since, limits.queue_timeout, "queue_timeout");
    Some(queue.min(after(progress.ready_since, in_all, "max_timeout")))
}

/// Takes a job out. The calls that it lists are the caller's to end or to move on.
pub fn remove(parts: &mut Parts, id: JobId) -> Option<Job> {
    let was_sent = parts.scheduler.find(id).is_some_and(|(_, progress)| progress.stage.is_sent());
    stop_sharing(parts, id);
    let job = parts.scheduler.remove(parts.now, id)?;
    parts.timers.clear(Timer::Job(id));
    if was_sent && job.empties_cache {
        empty_cache(parts, job.instance);
    }
    if parts
        .instances
        .get(job.instance)
        .is_some_and(|it| !it.is_serving() || it.attached().is_empty())
    {
        parts.steps.push_back(Step::CloseIfUnused(job.instance));
    }
    Some(job)
}

/// Nobody waits for a sent job any more. It keeps its places until the supervisor releases it.
pub fn abandon(parts: &mut Parts, id: JobId) {
    stop_sharing(parts, id);
    parts.scheduler.mark_abandoned(id);
    if let Some((job, _)) = parts.scheduler.find(id).filter(|(job, _)| job.empties_cache) {
        empty_cache(parts, job.instance);
    }
}

/// A job that may change what polls would see has been sent, or has ended.
pub fn empty_cache(Parts { polls, scheduler, .. }: &mut Parts, instance: InstanceId) {
    let is_unsent = |job| scheduler.find(job).is_some_and(|(_, it)| !it.stage.is_sent());
    polls.empty_but_for(instance, is_unsent);
}

/// No later poll may join this job. Gives how long its result may be kept, if it may.
pub fn stop_sharing(parts: &mut Parts, id: JobId) -> Option<Duration> {
    let (job, _) = parts.scheduler.find(id)?;
    parts.polls.end_job(job.instance, job.poll.as_ref()?, id)
}
