//! The instances of each server, and which session is attached to which.
//!
//! A session is attached to at most one instance of a server, and all its calls go there.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use sump_wire::era::Era;

use super::sharing::Key;
use crate::config::ServerConfig;
use crate::router::id_map::IdMap;
use crate::router::ids::{InstanceId, SessionId, expected};

pub struct Instance {
    pub name: Arc<str>,
    pub config: Arc<ServerConfig>,
    pub key: Key,
    pub state: InstanceState,
    pub process: Process,
    /// The session that it was made for, and the fingerprint of that session's directory.
    pub made_for: (SessionId, Option<u64>),
    /// The user has restarted it, so it must last until its next process is ready or has failed.
    pub is_restarting: bool,
    /// Whether it has ever had a job that calls may share.
    pub has_shared_jobs: bool,
    attached: BTreeSet<SessionId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstanceState {
    Serving,
    /// It finishes the jobs that it was sent. The rest go to the instance that takes its place.
    Retiring,
    /// Its supervisor has been told to close.
    Closing,
}

/// What the supervisor last said of its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Process {
    Down,
    /// It was asked for one, and has not answered yet.
    Starting,
    Ready(Era),
}

impl Instance {
    pub fn is_ready(&self) -> bool {
        matches!(self.process, Process::Ready(_))
    }

    pub fn is_serving(&self) -> bool {
        self.state == InstanceState::Serving
    }

    pub fn attached(&self) -> &BTreeSet<SessionId> {
        &self.attached
    }
}

/// A server's name, and the instance of it that a session uses.
type Attachment = (Arc<str>, InstanceId);

/// Where a server is among a session's attachments, or else where it would be.
fn position(attachments: &[Attachment], server: &str) -> Result<usize, usize> {
    attachments.binary_search_by(|(name, _)| (**name).cmp(server))
}

#[derive(Default)]
pub struct Instances {
    instances: IdMap<InstanceId, Box<Instance>>,
    by_server: BTreeMap<Arc<str>, BTreeSet<InstanceId>>,
    /// Each list is sorted by the servers' names. Most have one entry, for which a tree is costly.
    by_session: IdMap<SessionId, Vec<Attachment>>,
    last_id: InstanceId,
}

impl Instances {
    pub fn add(
        &mut self,
        name: Arc<str>,
        config: Arc<ServerConfig>,
        key: Key,
        made_for: (SessionId, Option<u64>),
    ) -> InstanceId {
        let id = self.last_id.advance();
        self.by_server.entry(name.clone()).or_default().insert(id);
        let instance = Instance {
            name,
            config,
            key,
            state: InstanceState::Serving,
            process: Process::Down,
            made_for,
            is_restarting: false,
            has_shared_jobs: false,
            attached: BTreeSet::new(),
        };
        self.instances.insert(id, Box::new(instance));
        id
    }

    /// The instance that it gives still lists the sessions that were attached.
    pub fn remove(&mut self, id: InstanceId) -> Option<Box<Instance>> {
        let instance = expected(self.instances.remove(id))?;
        for session in &instance.attached {
            self.forget_attachment(*session, &instance.name);
        }
        let siblings = expected(self.by_server.get_mut(&instance.name))?;
        siblings.remove(&id);
        if siblings.is_empty() {
            self.by_server.remove(&instance.name);
        }
        Some(instance)
    }

    pub fn attach(&mut self, session: SessionId, id: InstanceId) {
        let Some(instance) = expected(self.instances.get_mut(id)) else { return };
        instance.attached.insert(session);
        let attachments = self.by_session.get_or_default(session);
        match position(attachments, &instance.name) {
            Ok(_) => debug_assert!(false, "a session has one instance of a server"),
            Err(place) => attachments.insert(place, (instance.name.clone(), id)),
        }
    }

    pub fn detach(&mut self, session: SessionId, id: InstanceId) {
        let Some(instance) = expected(self.instances.get_mut(id)) else { return };
        instance.attached.remove(&session);
        let name = instance.name.clone();
        self.forget_attachment(session, &name);
    }

    fn forget_attachment(&mut self, session: SessionId, server: &str) {
        let Some(attachments) = expected(self.by_session.get_mut(session)) else { return };
        if let Some(place) = expected(position(attachments, server).ok()) {
            attachments.remove(place);
        }
        if attachments.is_empty() {
            self.by_session.remove(session);
        }
    }

    /// The instance of `server` that a session is attached to.
    pub fn attachment(&self, session: SessionId, server: &str) -> Option<InstanceId> {
        let attachments = self.by_session.get(session)?;
        position(attachments, server).ok().map(|place| attachments[place].1)
    }

    pub fn attachments(&self, session: SessionId) -> Vec<InstanceId> {
        self.by_session.get(session).into_iter().flatten().map(|(_, id)| *id).collect()
    }

    #[track_caller]
    pub fn get(&self, id: InstanceId) -> Option<&Instance> {
        expected(self.find(id))
    }

    #[track_caller]
    pub fn get_mut(&mut self, id: InstanceId) -> Option<&mut Instance> {
        expected(self.instances.get_mut(id)).map(Box::as_mut)
    }

    /// `None` if it has closed.
    pub fn find(&self, id: InstanceId) -> Option<&Instance> {
        self.instances.get(id).map(Box::as_ref)
    }

    /// The oldest first.
    pub fn of_server(&self, name: &str) -> impl Iterator<Item = (InstanceId, &Instance)> + Clone {
        self.by_server.get(name).into_iter().flatten().filter_map(|id| Some((*id, self.get(*id)?)))
    }

    pub fn ids(&self) -> Vec<InstanceId> {
        self.by_server.values().flatten().copied().collect()
    }

    pub fn is_empty(&self) -> bool {
        self.instances.is_empty()
    }

    pub fn attached_sessions(&self) -> usize {
        self.by_session.len()
    }
}
