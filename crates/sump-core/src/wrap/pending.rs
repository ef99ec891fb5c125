//! The calls that wait for a person's yes, and then for their record to reach the disk.

use std::time::Instant;

use sump_wire::{Id, Message};

use crate::history::Call;
use crate::limits::Limits;

pub struct PendingCall {
    /// What is sent to the server after a yes.
    pub request: Message,
    pub record: Call,
    /// One spelling for all equal arguments.
    pub arguments: String,
    pub stage: Stage,
    pub deadline: Instant,
}

#[derive(PartialEq, Eq)]
pub enum Stage {
    /// A client of the handshake era has the question, as a request with this id.
    Asked(Id),
    /// A stateless client has the question in a result, and may come back with this state.
    AwaitsRetry(String),
    Saving,
}

impl PendingCall {
    /// The id under which the client waits for an answer, if it does.
    pub fn awaited_id(&self) -> Option<&Id> {
        self.request.id().filter(|_| !matches!(self.stage, Stage::AwaitsRetry(_)))
    }

    pub fn is_same_as(&self, tool: &str, arguments: &str) -> bool {
        *self.record.tool == *tool && self.arguments == arguments
    }

    fn bytes(&self) -> usize {
        self.request.size() + self.arguments.len()
    }
}

/// People answer slowly, so there are few of these, and a list is enough.
#[derive(Default)]
pub struct PendingCalls(Vec<PendingCall>);

impl PendingCalls {
    pub fn is_full(&self, limits: &Limits) -> bool {
        let bytes: usize = self.0.iter().map(PendingCall::bytes).sum();
        self.0.len() >= limits.queue_size || bytes >= limits.max_buffered.div_ceil(2)
    }

    pub fn add(&mut self, call: PendingCall) {
        self.0.push(call);
    }

    /// Taking a call out settles it, so it cannot be answered twice.
    pub fn take(&mut self, is_it: impl Fn(&PendingCall) -> bool) -> Option<PendingCall> {
        self.0.iter().position(is_it).map(|index| self.0.remove(index))
    }

    pub fn any(&self, is_it: impl Fn(&PendingCall) -> bool) -> bool {
        self.0.iter().any(is_it)
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.0.iter().map(|call| call.deadline).min()
    }
}
