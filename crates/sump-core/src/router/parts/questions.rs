//! The requests that clients have been sent and have yet to answer.

use std::collections::{BTreeMap, VecDeque};

use sump_wire::Id;

use crate::router::ids::{CallId, InstanceId, SessionId};

/// A server need not report the end of a URL elicitation, so old ones are forgotten.
const MAX_URL_ELICITATIONS: usize = 1024;
const MAX_ELICITATION_ID_BYTES: usize = 1024;

/// Who gets a client's answer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Asker {
    /// A server, which knows its request by this id.
    Server(InstanceId, Id),
    /// The router, which wants the client's roots.
    Roots,
    /// The router, which wants a yes for this call.
    Confirmation(CallId),
}

#[derive(Default)]
pub struct Questions {
    /// By the session that was asked, and the id that it was given.
    open: BTreeMap<(SessionId, u64), Asker>,
    /// The URL elicitations that may yet be reported complete, the oldest first.
    url_elicitations: VecDeque<(InstanceId, Box<str>, SessionId)>,
    last_number: u64,
}

impl Questions {
    /// Gives the id under which to send the request.
    pub fn ask(&mut self, session: SessionId, asker: Asker) -> u64 {
        self.last_number += 1;
        self.open.insert((session, self.last_number), asker);
        self.last_number
    }

    /// `None` if this session has no such question open.
    pub fn take(&mut self, session: SessionId, number: u64) -> Option<Asker> {
        self.open.remove(&(session, number))
    }

    /// Takes the questions to one session that `wanted` picks, with their ids.
    pub fn take_from(
        &mut self,
        session: SessionId,
        wanted: impl Fn(&Asker) -> bool,
    ) -> Vec<(u64, Asker)> {
        let own = (session, 0)..=(session, u64::MAX);
        let taken = self.open.extract_if(own, |_, asker| wanted(asker));
        taken.map(|((_, number), asker)| (number, asker)).collect()
    }

    /// Takes a question that its server no longer wants answered.
    pub fn withdraw(&mut self, asker: &Asker) -> Option<(SessionId, u64)> {
        self.open.extract_if(.., |_, other| other == asker).next().map(|(key, _)| key)
    }

    pub fn add_url_elicitation(&mut self, instance: InstanceId, id: &str, session: SessionId) {
        if self.url_elicitations.len() >= MAX_URL_ELICITATIONS {
            self.url_elicitations.pop_front();
        }
        if id.len() <= MAX_ELICITATION_ID_BYTES {
            self.url_elicitations.push_back((instance, id.into(), session));
        }
    }

    /// The session that was sent this URL elicitation.
    pub fn take_url_elicitation(&mut self, instance: InstanceId, id: &str) -> Option<SessionId> {
        let place =
            self.url_elicitations.iter().rposition(|it| it.0 == instance && *it.1 == *id)?;
        self.url_elicitations.remove(place).map(|(.., session)| session)
    }

    pub fn remove_instance(&mut self, instance: InstanceId) {
        self.open.retain(|_, asker| !matches!(asker, Asker::Server(id, _) if *id == instance));
    }

    pub fn entries(&self) -> usize {
        self.open.len()
    }
}
