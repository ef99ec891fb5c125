//! The calls of a stateless client, and the indexes that find one without a search.
//!
//! To change a call, take it out of the table and put it back. That keeps every index true.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use sump_wire::era::LOG_LEVELS;
use sump_wire::{Id, Message};

use super::capability::Capability;
use super::id_index::{IdIndex, LazyIdIndex};
use super::request_meta::RequestMeta;
use crate::table::Table;

pub(super) struct Call {
    /// The first request, which is the only one that the router sees.
    pub request: Message,
    /// The progress token of the first request.
    pub router_token: Option<Id>,
    /// The `_meta` of the client's latest request for this call.
    pub meta: RequestMeta,
    pub client: ClientState,
    pub router: RouterState,
    /// The requests from the router that this call carries to the client.
    pub questions: Vec<Question>,
    /// A capability that the server needed during this call, and that the client lacks.
    pub lacked: Option<Capability>,
}

pub(super) enum ClientState {
    /// The client awaits an answer under this id.
    Waiting(Id),
    /// The client got `input_required`, and may retry with this state until the deadline.
    Parked { state: String, deadline: Instant },
}

pub(super) enum RouterState {
    Running,
    /// The server answered `input_required` with this result, which the client has not seen yet.
    NeedsInput(Message),
    /// The client has seen that result. This is the JSON of the server's `requestState`.
    AwaitsNextRound(Option<String>),
    /// The router has ended the call with this reply.
    Ended(Message),
}

pub(super) struct Question {
    /// The id of the router's request.
    pub id: Id,
    /// Its key in `inputRequests` and `inputResponses`.
    pub key: String,
    /// The request as a value of `inputRequests`.
    pub json: String,
    /// Only a question that the client was shown can be answered.
    pub was_shown: bool,
}

impl Call {
    pub fn is_parked(&self) -> bool {
        matches!(self.client, ClientState::Parked { .. })
    }
}

#[derive(Default)]
pub(super) struct Calls {
    /// By the number under which the router knows them.
    calls: Table<u64, Box<Call>>,
    by_client_id: LazyIdIndex,
    by_router_token: IdIndex,
    by_question: IdIndex,
    by_state: BTreeMap<String, u64>,
    deadlines: BTreeSet<(Instant, u64)>,
    /// For each log level, how many of the calls that the client waits for have asked for it.
    log_wishes: [usize; LOG_LEVELS.len()],
}

impl Calls {
    pub fn insert(&mut self, number: u64, call: Box<Call>) {
        match &call.client {
            ClientState::Waiting(id) => {
                self.by_client_id.insert(id, number);
                if let Some(rank) = call.meta.log_rank {
                    self.log_wishes[rank] += 1;
                }
            }
            ClientState::Parked { state, deadline } => {
                self.by_state.insert(state.clone(), number);
                self.deadlines.insert((*deadline, number));
            }
        }
        if let Some(token) = &call.router_token {
            self.by_router_token.insert(token, number);
        }
        for question in &call.questions {
            self.by_question.insert(&question.id, number);
        }
        self.calls.insert(number, call);
    }

    pub fn remove(&mut self, number: u64) -> Option<Box<Call>> {
        let call = self.calls.remove(number)?;
        self.calls.shrink_if_empty();
        match &call.client {
            ClientState::Waiting(id) => {
                self.by_client_id.remove(id, number);
                if let Some(rank) = call.meta.log_rank {
                    self.log_wishes[rank] -= 1;
                }
            }
            ClientState::Parked { state, deadline } => {
                self.by_state.remove(state);
                self.deadlines.remove(&(*deadline, number));
            }
        }
        if let Some(token) = &call.router_token {
            self.by_router_token.remove(token, number);
        }
        for question in &call.questions {
            self.by_question.remove(&question.id, number);
        }
        Some(call)
    }

    pub fn get(&self, number: u64) -> Option<&Call> {
        self.calls.get(number).map(Box::as_ref)
    }

    pub fn newest_first(&self) -> impl Iterator<Item = (u64, &Call)> {
        self.calls.iter().rev().map(|(number, call)| (number, call.as_ref()))
    }

    pub fn is_empty(&self) -> bool {
        self.calls.is_empty()
    }

    pub fn find_by_client_id(&mut self, id: &Id) -> Option<u64> {
        let awaited = self.calls.iter().filter_map(|(number, call)| match &call.client {
            ClientState::Waiting(id) => Some((id, number)),
            ClientState::Parked { .. } => None,
        });
        self.by_client_id.find(id, awaited)
    }

    pub fn has_progress_tokens(&self) -> bool {
        !self.by_router_token.is_empty()
    }

    pub fn find_by_router_token(&self, token: &Id) -> Option<&Call> {
        self.get(self.by_router_token.find(token).next_back()?)
    }

    pub fn find_by_question(&self, id: &Id) -> Option<u64> {
        self.by_question.find(id).next()
    }

    pub fn find_by_state(&self, state: &str) -> Option<u64> {
        self.by_state.get(state).copied()
    }

    pub fn parked_count(&self) -> usize {
        self.deadlines.len()
    }

    /// The parked call that expires first, with its deadline.
    pub fn first_deadline(&self) -> Option<(Instant, u64)> {
        self.deadlines.first().copied()
    }

    /// The most verbose log level that any call wants for which the client waits.
    pub fn log_rank(&self) -> Option<usize> {
        self.log_wishes.iter().position(|calls| *calls > 0)
    }
}
