//! What an instance is asked to do. Several identical calls may wait on one job.

use std::sync::Arc;
use std::time::Instant;

use smallvec::SmallVec;
use sump_wire::Message;

use crate::router::ids::{CallId, InstanceId, SessionId};
use crate::router::lists::Listing;
use crate::supervisor::CallOptions;

pub struct Job {
    pub instance: InstanceId,
    /// The session whose turn it takes in the queues. That session may have gone.
    pub owner: SessionId,
    /// As the server is to get it, but for its id and progress token.
    pub request: Message,
    pub kind: JobKind,
    pub options: CallOptions,
    /// The lane that it must hold while it runs.
    pub lane: Option<Arc<str>>,
    /// The calls that wait for its answer. The router's own jobs have none.
    pub calls: SmallVec<[CallId; 2]>,
    /// Set if equal calls may share it.
    pub poll: Option<Arc<str>>,
    /// Whether it may change what the instance's cached polls return.
    pub empties_cache: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobKind {
    /// An ordinary request, which takes a slot.
    Ordinary,
    /// It goes straight to the supervisor, in the order of arrival: it changes what is subscribed
    /// or logged, or it waits on a task.
    Direct,
    /// It is never sent. It only waits until the server is ready, and so has introduced itself.
    Opening,
    /// A page of a list for the catalog.
    Fetch(Listing),
}

impl Job {
    /// A job that the router makes for itself.
    pub fn own(instance: InstanceId, kind: JobKind, method: &str, params: &str) -> Self {
        Self {
            instance,
            owner: SessionId::ROUTER,
            request: Message::request(0, method, params),
            kind,
            options: CallOptions::default(),
            lane: None,
            calls: SmallVec::new(),
            poll: None,
            empties_cache: false,
        }
    }
}

/// How far a job has come, and since when.
#[derive(Clone, Copy, Debug)]
pub struct Progress {
    pub stage: JobStage,
    /// When it was made, or when its server became ready after that.
    pub ready_since: Instant,
    /// When it began the wait that `queue_timeout` bounds.
    pub queued_since: Instant,
    pub sent_at: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum JobStage {
    /// Its instance takes no jobs yet, or no more. It holds nothing.
    AwaitsInstance,
    AwaitsLane,
    /// It holds its lane, if it needs one.
    AwaitsSlot,
    /// It holds all that it needs, and is sent in this turn.
    Admitted,
    Sent,
    /// Sent, and then cancelled or failed. It holds its places until the supervisor releases it.
    Abandoned,
}

impl JobStage {
    pub fn is_sent(self) -> bool {
        matches!(self, Self::Sent | Self::Abandoned)
    }
}
