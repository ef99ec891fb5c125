//! Tasks of the handshake era, which outlive their calls. Each belongs to the client that began it.

use std::collections::BTreeMap;

use sump_wire::Id;

use crate::router::id_map::IdMap;
use crate::router::ids::{InstanceId, JobId, SessionId};

pub struct Task {
    pub session: SessionId,
    /// The job that began it, under whose token it goes on reporting progress.
    pub job: JobId,
    /// The client's own token for that progress.
    pub token: Option<Id>,
}

#[derive(Default)]
pub struct Tasks(IdMap<InstanceId, BTreeMap<String, Task>>);

impl Tasks {
    /// If the session already has `max_tasks` there, its oldest is forgotten.
    pub fn add(&mut self, instance: InstanceId, name: &str, task: Task, max_tasks: usize) {
        let tasks = self.0.get_or_default(instance);
        let own = tasks.iter().filter(|(_, other)| other.session == task.session);
        if own.clone().count() >= max_tasks
            && let Some(oldest) = own.min_by_key(|(_, it)| it.job).map(|(name, _)| name.clone())
        {
            tasks.remove(&oldest);
        }
        tasks.insert(name.into(), task);
    }

    pub fn owner(&self, instance: InstanceId, name: &str) -> Option<SessionId> {
        self.0.get(instance)?.get(name).map(|task| task.session)
    }

    pub fn begun_by(&self, instance: InstanceId, job: JobId) -> Option<&Task> {
        self.0.get(instance)?.values().find(|task| task.job == job)
    }

    pub fn remove_session(&mut self, instance: InstanceId, session: SessionId) {
        if let Some(tasks) = self.0.get_mut(instance) {
            tasks.retain(|_, task| task.session != session);
        }
    }

    /// Tasks end with their process.
    pub fn remove_instance(&mut self, instance: InstanceId) {
        self.0.remove(instance);
    }

    pub fn entries(&self) -> usize {
        self.0.values().map(BTreeMap::len).sum()
    }
}
