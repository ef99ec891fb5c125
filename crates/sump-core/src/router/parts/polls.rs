//! Cached polls: the jobs that equal calls may join, and the results that they may reuse.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sump_wire::Message;

use super::budget::message_cost;
use crate::router::id_map::IdMap;
use crate::router::ids::{InstanceId, JobId};

/// What a poll can use in place of a job of its own.
#[derive(Clone)]
pub enum Poll {
    /// An equal call's job, and how long its result will be kept.
    Running(JobId, Duration),
    /// An equal call's result, and when it is too old.
    Answered(Message, Instant),
}

/// A poll's key is its tool's name with its arguments.
#[derive(Default)]
pub struct Polls {
    by_instance: IdMap<InstanceId, BTreeMap<Arc<str>, Poll>>,
    bytes: usize,
}

fn cost(key: &str, poll: &Poll) -> usize {
    match poll {
        Poll::Running(..) => 0,
        Poll::Answered(reply, _) => key.len() + message_cost(reply),
    }
}

impl Polls {
    pub fn find(&self, now: Instant, instance: InstanceId, key: &str) -> Option<&Poll> {
        let poll = self.by_instance.get(instance)?.get(key)?;
        (!matches!(poll, Poll::Answered(_, too_old_at) if *too_old_at <= now)).then_some(poll)
    }

    pub fn insert(&mut self, instance: InstanceId, key: Arc<str>, poll: Poll) {
        self.bytes += cost(&key, &poll);
        if let Some(old) = self.by_instance.get_or_default(instance).insert(key.clone(), poll) {
            self.bytes -= cost(&key, &old);
        }
    }

    /// No more calls may join this job. Gives how long its result may be kept, or `None` if the
    /// cache was emptied after the job began, since then its result may be out of date.
    pub fn end_job(&mut self, instance: InstanceId, key: &str, job: JobId) -> Option<Duration> {
        let polls = self.by_instance.get_mut(instance)?;
        let &Poll::Running(running, keep_for) = polls.get(key)? else { return None };
        (running == job).then(|| polls.remove(key)).map(|_| keep_for)
    }

    /// Forgets the results that are too old, and says when the next one will be.
    pub fn expire(&mut self, now: Instant, instance: InstanceId) -> Option<Instant> {
        let polls = self.by_instance.get_mut(instance)?;
        let too_old_at = |poll: &Poll| match poll {
            Poll::Running(..) => None,
            Poll::Answered(_, too_old_at) => Some(*too_old_at),
        };
        for (key, poll) in polls.extract_if(.., |_, it| too_old_at(it).is_some_and(|at| at <= now))
        {
            self.bytes -= cost(&key, &poll);
        }
        polls.values().filter_map(too_old_at).min()
    }

    /// Forgets an instance's results, and lets no later poll join an earlier job.
    pub fn empty(&mut self, instance: InstanceId) {
        for (key, poll) in self.by_instance.remove(instance).into_iter().flatten() {
            self.bytes -= cost(&key, &poll);
        }
    }

    /// The same after a write. A job that has yet to be sent will see what was written, so polls
    /// may still join it. Otherwise each write would leave one more job ahead of the next write.
    pub fn empty_but_for(&mut self, instance: InstanceId, is_unsent: impl Fn(JobId) -> bool) {
        let Some(polls) = self.by_instance.get_mut(instance) else { return };
        let stays = |poll: &Poll| matches!(poll, Poll::Running(job, _) if is_unsent(*job));
        for (key, poll) in polls.extract_if(.., |_, poll| !stays(poll)) {
            self.bytes -= cost(&key, &poll);
        }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn entries(&self) -> usize {
        self.by_instance.values().map(BTreeMap::len).sum()
    }
}
