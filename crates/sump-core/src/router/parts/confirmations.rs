//! The calls that wait for a person's yes, and the yeses that were given ahead of their calls.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use crate::policy::Effect;
use crate::router::ids::{CallId, SessionId};

/// A scene has no more steps than this.
const MAX_GRANTS_PER_SESSION: usize = 64;

/// What a yes is for. Two calls with equal subjects are identical.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Subject {
    pub session: SessionId,
    pub server: Arc<str>,
    pub tool: Arc<str>,
    /// JSON, in one spelling for all equal values.
    pub arguments: String,
}

pub struct Pending {
    /// What a person gives to `sump approve`. It is random, so that an id that was read from an
    /// earlier daemon cannot approve a later call.
    pub id: String,
    pub subject: Subject,
    pub since: Instant,
    /// The tool's effect, if the server or the config has stated one.
    pub stated_effect: Option<Effect>,
}

#[derive(Default)]
pub struct Confirmations {
    pending: BTreeMap<CallId, Pending>,
    /// Each with the time at which it lapses.
    grants: Vec<(Subject, Instant)>,
}

impl Confirmations {
    pub fn add(&mut self, call: CallId, pending: Pending) {
        self.pending.insert(call, pending);
    }

    /// A question is settled by being taken out, so only the first answer counts.
    pub fn take(&mut self, call: CallId) -> Option<Pending> {
        self.pending.remove(&call)
    }

    pub fn with_id(&self, id: &str) -> Option<CallId> {
        self.pending().find(|(_, pending)| pending.id == id).map(|(call, _)| call)
    }

    pub fn with_subject(&self, subject: &Subject) -> Option<CallId> {
        self.pending().find(|(_, pending)| pending.subject == *subject).map(|(call, _)| call)
    }

    /// The oldest first.
    pub fn pending(&self) -> impl Iterator<Item = (CallId, &Pending)> {
        self.pending.iter().map(|(call, pending)| (*call, pending))
    }

    /// Keeps a yes for one later call. Says whether there was room for it.
    pub fn grant(&mut self, now: Instant, subject: Subject, lapses_at: Instant) -> bool {
        self.grants.retain(|(_, lapses_at)| now < *lapses_at);
        let own = self.grants.iter().filter(|(other, _)| other.session == subject.session);
        let has_room = own.count() < MAX_GRANTS_PER_SESSION;
        if has_room {
            self.grants.push((subject, lapses_at));
        }
        has_room
    }

    /// Uses up a yes that was given ahead. Says whether there was one.
    pub fn take_grant(&mut self, now: Instant, subject: &Subject) -> bool {
        let fits =
            |(granted, lapses_at): &mut (Subject, Instant)| granted == subject && now < *lapses_at;
        self.grants.extract_if(.., fits).next().is_some()
    }

    pub fn remove_session(&mut self, session: SessionId) {
        self.grants.retain(|(subject, _)| subject.session != session);
    }

    pub fn entries(&self) -> usize {
        self.pending.len() + self.grants.len()
    }
}
