//! Decides when each job is sent: once its instance is ready, it has its lane, and a slot is free.
//!
//! Giving up a place never sends another job by itself. It marks the gate, and
//! [`Scheduler::next_admitted`] later hands out whatever may go.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use super::gate::Gate;
use super::job::{Job, JobKind, JobStage, Progress};
use crate::router::id_map::IdMap;
use crate::router::ids::{InstanceId, JobId, SessionId, expected};

#[derive(Default)]
pub struct Scheduler {
    jobs: IdMap<JobId, (Job, Progress)>,
    queues: IdMap<InstanceId, InstanceQueue>,
    lanes: BTreeMap<Arc<str>, Gate>,
    /// The gates that may have both a free place and a waiting job.
    lanes_to_fill: Vec<Arc<str>>,
    slots_to_fill: Vec<InstanceId>,
    admitted: VecDeque<JobId>,
    last_id: JobId,
}

/// Which jobs an instance takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Intake {
    /// No process is ready. Only direct jobs pass, since the supervisor keeps their effects.
    NotReady,
    Open,
    /// The instance is on its way out. Its waiting jobs will go to the next one.
    Closed,
}

struct InstanceQueue {
    intake: Intake,
    slots: Gate,
    awaiting_instance: BTreeSet<JobId>,
    unsent: Counts,
    sent: Counts,
    /// While the intake is closed: when each session's last job here ended.
    served_at: BTreeMap<SessionId, Instant>,
}

/// How many jobs each session owns.
#[derive(Default)]
struct Counts(IdMap<SessionId, usize>);

impl Counts {
    fn add(&mut self, owner: SessionId) {
        *self.0.get_or_default(owner) += 1;
    }

    fn remove(&mut self, owner: SessionId) {
        match self.0.get_mut(owner) {
            Some(count @ 2..) => *count -= 1,
            _ => _ = self.0.remove(owner),
        }
    }
}

impl Scheduler {
    pub fn add_instance(&mut self, id: InstanceId, slots: usize) {
        let queue = InstanceQueue {
            intake: Intake::NotReady,
            slots: Gate::new(slots),
            awaiting_instance: BTreeSet::new(),
            unsent: Counts::default(),
            sent: Counts::default(),
            served_at: BTreeMap::new(),
        };
        self.queues.insert(id, queue);
    }

    /// Forgets an instance, and gives the jobs that it never sent, the oldest first.
    pub fn remove_instance(&mut self, now: Instant, id: InstanceId) -> Vec<(JobId, Job)> {
        self.set_intake(now, id, Intake::Closed);
        let unsent = self.awaiting_instance(id);
        let jobs =
            unsent.into_iter().filter_map(|job| Some((job, self.remove(now, job)?))).collect();
        let queue = self.queues.remove(id);
        debug_assert!(queue.is_some_and(|queue| queue.sent.0.is_empty()));
        jobs
    }

    /// Gives the jobs that now wait for something else than before.
    pub fn set_intake(&mut self, now: Instant, id: InstanceId, intake: Intake) -> Vec<JobId> {
        let Some(queue) = expected(self.queues.get_mut(id)) else { return Vec::new() };
        if queue.intake == intake || queue.intake == Intake::Closed {
            return Vec::new();
        }
        queue.intake = intake;
        let mut moved: Vec<JobId> =
            queue.awaiting_instance.iter().copied().chain(queue.slots.waiting()).collect();
        let others = self.lanes.values().flat_map(Gate::waiting).chain(self.admitted.clone());
        moved
            .extend(others.filter(|job| self.jobs.get(*job).is_some_and(|it| it.0.instance == id)));
        moved.sort_unstable();
        moved.dedup();
        for &job in &moved {
            self.leave_gates(now, job);
        }
        for &job in &moved {
            if let Some(entry) = self.jobs.get_mut(job).filter(|_| intake == Intake::Open) {
                entry.1.ready_since = now;
            }
            self.enqueue(now, job);
        }
        moved
    }

    pub fn add(&mut self, now: Instant, job: Job) -> JobId {
        let id = self.last_id.advance();
        if let Some(queue) = expected(self.queues.get_mut(job.instance)) {
            queue.unsent.add(job.owner);
        }
        let stage = JobStage::AwaitsInstance;
        let progress = Progress { stage, ready_since: now, queued_since: now, sent_at: now };
        self.jobs.insert(id, (job, progress));
        self.enqueue(now, id);
        id
    }

    /// Puts a job that holds nothing where it must wait first.
    fn enqueue(&mut self, now: Instant, id: JobId) {
        let Some((job, progress)) = expected(self.jobs.get_mut(id)) else {
            return;
        };
        let Some(queue) = expected(self.queues.get_mut(job.instance)) else { return };
        progress.queued_since = now;
        progress.stage = match (queue.intake, job.kind, &job.lane) {
            (Intake::NotReady | Intake::Open, JobKind::Direct, _)
            | (Intake::Open, JobKind::Opening, _) => JobStage::Admitted,
            (Intake::NotReady | Intake::Closed, ..) => {
                queue.awaiting_instance.insert(id);
                JobStage::AwaitsInstance
            }
            (Intake::Open, _, Some(lane)) => {
                let gate = self.lanes.entry(lane.clone()).or_insert_with(|| Gate::new(1));
                gate.enqueue(job.owner, id);
                self.lanes_to_fill.push(lane.clone());
                JobStage::AwaitsLane
            }
            (Intake::Open, _, None) if queue.slots.try_acquire(job.owner, id) => JobStage::Admitted,
            (Intake::Open, _, None) => {
                queue.slots.enqueue(job.owner, id);
                self.slots_to_fill.push(job.instance);
                JobStage::AwaitsSlot
            }
        };
        if progress.stage == JobStage::Admitted {
            self.admitted.push_back(id);
        }
    }

    /// The next job that holds all that it needs. It must now be [sent](Self::mark_sent) or removed.
    pub fn next_admitted(&mut self) -> Option<JobId> {
        while let Some(lane) = self.lanes_to_fill.pop() {
            self.fill_lane(&lane);
        }
        while let Some(instance) = self.slots_to_fill.pop() {
            while let Some(id) = self.queues.get_mut(instance).and_then(|it| it.slots.admit()) {
                self.set_stage(id, JobStage::Admitted);
                self.admitted.push_back(id);
            }
        }
        // A job may have been removed, or have lost its places, since it was admitted.
        std::iter::from_fn(|| self.admitted.pop_front())
            .find(|id| self.jobs.get(*id).is_some_and(|it| it.1.stage == JobStage::Admitted))
    }

    fn fill_lane(&mut self, lane: &str) {
        let Some(gate) = expected(self.lanes.get_mut(lane)) else { return };
        let Some(id) = gate.admit() else { return };
        let Some((job, progress)) = expected(self.jobs.get_mut(id)) else {
            return;
        };
        progress.stage = JobStage::AwaitsSlot;
        progress.queued_since = gate.served_since(job.owner, progress.queued_since);
        if let Some(queue) = expected(self.queues.get_mut(job.instance)) {
            queue.slots.enqueue(job.owner, id);
            self.slots_to_fill.push(job.instance);
        }
    }

    pub fn mark_sent(&mut self, now: Instant, id: JobId) {
        let Some((job, progress)) = expected(self.jobs.get_mut(id)) else {
            return;
        };
        progress.stage = JobStage::Sent;
        progress.sent_at = now;
        if let Some(queue) = expected(self.queues.get_mut(job.instance)) {
            queue.unsent.remove(job.owner);
            queue.sent.add(job.owner);
        }
    }

    /// Nobody waits for this sent job any more.
    pub fn mark_abandoned(&mut self, id: JobId) {
        self.set_stage(id, JobStage::Abandoned);
    }

    fn set_stage(&mut self, id: JobId, stage: JobStage) {
        if let Some(entry) = expected(self.jobs.get_mut(id)) {
            entry.1.stage = stage;
        }
    }

    /// Takes a job out, and passes its places on.
    pub fn remove(&mut self, now: Instant, id: JobId) -> Option<Job> {
        self.leave_gates(now, id);
        let (job, progress) = expected(self.jobs.get(id))?;
        let queue = expected(self.queues.get_mut(job.instance))?;
        if progress.stage.is_sent() {
            queue.sent.remove(job.owner);
            if queue.intake == Intake::Closed {
                queue.served_at.insert(job.owner, now);
            }
        } else {
            queue.unsent.remove(job.owner);
        }
        self.jobs.remove(id).map(|(job, _)| job)
    }

    fn leave_gates(&mut self, now: Instant, id: JobId) {
        let Some((job, _)) = expected(self.jobs.get(id)) else { return };
        if let Some(queue) = expected(self.queues.get_mut(job.instance)) {
            queue.awaiting_instance.remove(&id);
            queue.slots.leave(now, job.owner, id);
            if queue.slots.has_waiting() {
                self.slots_to_fill.push(job.instance);
            }
        }
        if let Some(lane) = &job.lane
            && let Some(gate) = self.lanes.get_mut(lane)
        {
            gate.leave(now, job.owner, id);
            self.lanes_to_fill.push(lane.clone());
        }
    }

    /// `None` if the job has ended.
    pub fn find(&self, id: JobId) -> Option<(&Job, Progress)> {
        self.jobs.get(id).map(|entry| (&entry.0, entry.1))
    }

    /// For changing who waits on a job and whether it is shared. Its instance, owner, kind and lane
    /// are fixed, since they say which gates hold it.
    pub fn job_mut(&mut self, id: JobId) -> Option<&mut Job> {
        expected(self.jobs.get_mut(id)).map(|entry| &mut entry.0)
    }

    /// Every job, in no particular order.
    pub fn jobs(&self) -> impl Iterator<Item = (JobId, &Job, Progress)> {
        self.jobs.iter().map(|(id, entry)| (id, &entry.0, entry.1))
    }

    pub fn intake(&self, id: InstanceId) -> Intake {
        expected(self.queues.get(id)).map_or(Intake::Closed, |queue| queue.intake)
    }

    pub fn awaiting_instance(&self, id: InstanceId) -> Vec<JobId> {
        self.queues.get(id).iter().flat_map(|it| &it.awaiting_instance).copied().collect()
    }

    /// Whether `max_sessions` other sessions already have jobs that wait for this instance.
    pub fn is_full_for(&self, id: InstanceId, session: SessionId, max_sessions: usize) -> bool {
        let is_full =
            |Counts(unsent): &Counts| unsent.len() >= max_sessions && !unsent.contains(session);
        self.queues.get(id).is_some_and(|queue| is_full(&queue.unsent))
    }

    /// The sessions that own jobs which the instance was sent, the router among them.
    pub fn sent_owners(&self, id: InstanceId) -> impl Iterator<Item = SessionId> {
        self.queues.get(id).into_iter().flat_map(|queue| queue.sent.0.keys())
    }

    pub fn sent_count(&self, id: InstanceId, owner: SessionId) -> usize {
        self.queues.get(id).and_then(|queue| queue.sent.0.get(owner).copied()).unwrap_or(0)
    }

    /// Whether a client's job waits for the instance or runs there.
    pub fn has_client_jobs(&self, id: InstanceId) -> bool {
        let owners = |it: &InstanceQueue| {
            it.unsent.0.keys().chain(it.sent.0.keys()).any(|owner| owner != SessionId::ROUTER)
        };
        self.queues.get(id).is_some_and(owners)
    }

    /// Since when an unsent job has waited behind other sessions alone. `None` while it waits
    /// behind a job of its own session.
    pub fn behind_others_since(&self, job: &Job, progress: Progress) -> Option<Instant> {
        let (queue, since) = (self.queues.get(job.instance)?, progress.queued_since);
        match progress.stage {
            JobStage::AwaitsInstance if queue.sent.0.contains(job.owner) => None,
            JobStage::AwaitsInstance => queue.served_at.get(&job.owner).copied().max(Some(since)),
            JobStage::AwaitsLane => {
                self.lanes.get(job.lane.as_ref()?)?.behind_others_since(job.owner, since)
            }
            JobStage::AwaitsSlot => queue.slots.behind_others_since(job.owner, since),
            JobStage::Admitted | JobStage::Sent | JobStage::Abandoned => None,
        }
    }

    pub fn oldest_in_slot(&self, id: InstanceId) -> Option<JobId> {
        self.queues.get(id)?.slots.oldest_holder()
    }

    pub fn lane_holder(&self, lane: &str) -> Option<JobId> {
        self.lanes.get(lane)?.oldest_holder()
    }

    pub fn waiting_for_lane(&self, lane: &str) -> usize {
        self.lanes.get(lane).map_or(0, |gate| gate.waiting().count())
    }

    pub fn entries(&self) -> usize {
        let in_queue = |it: &InstanceQueue| {
            it.slots.entries() + it.awaiting_instance.len() + it.unsent.0.len() + it.sent.0.len()
        };
        let in_lanes: usize = self.lanes.values().map(Gate::entries).sum();
        self.jobs.len() + in_lanes + self.queues.values().map(in_queue).sum::<usize>()
    }
}
