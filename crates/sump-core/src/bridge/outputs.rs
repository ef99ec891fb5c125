//! What a bridge has to send, and the numbers that it uses as request ids.

use std::collections::VecDeque;
use std::sync::Arc;

use sump_wire::era::ClientIdentity;
use sump_wire::{Id, Message, code};

/// Why nothing more can be asked of a client whose input has ended.
pub(super) const CLIENT_GONE: &str = "the client has closed its output and cannot answer";

#[derive(Clone, Debug)]
pub enum Output {
    ToClient(Message),
    /// It carries the identity of a client that opened with `initialize`, unless the message is
    /// stateless.
    ToRouter(Message, Option<Arc<ClientIdentity>>),
    /// The next round of a call that the router keeps. It has the id of the first round, and is the
    /// first round's request with `inputResponses` and `requestState`.
    NextRound(Message, Option<Arc<ClientIdentity>>),
    /// A call cannot have another round. This is an error under the call's id: the router ends the
    /// call with it, and hands it back like any other reply.
    GiveUp(Message),
}

#[derive(Default)]
pub(super) struct Outputs {
    queue: VecDeque<Output>,
    last_number: u64,
}

impl Outputs {
    pub fn pop(&mut self) -> Option<Output> {
        let output = self.queue.pop_front();
        if output.is_none() {
            // A burst must not make an idle connection expensive.
            self.queue.shrink_to(4);
        }
        output
    }

    pub fn next_number(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    pub fn client(&mut self, message: Message) {
        self.queue.push_back(Output::ToClient(message));
    }

    pub fn router(&mut self, message: Message, identity: Option<Arc<ClientIdentity>>) {
        self.queue.push_back(Output::ToRouter(message, identity));
    }

    /// Sends a request to the router, and returns the id that its answer will have.
    pub fn forward(&mut self, request: Message, identity: Option<Arc<ClientIdentity>>) -> u64 {
        let number = self.next_number();
        self.router(request.with_id(number), identity);
        number
    }

    /// Sends the router a request of the bridge's own.
    pub fn own_request(&mut self, method: &str, params: &str) -> u64 {
        self.forward(Message::request(0, method, params), None)
    }

    pub fn cancel_at_router(&mut self, number: u64, reason: &str) {
        self.router(Message::cancellation(&number.into(), reason), None);
    }

    /// Sends the call `number` again. Both `answers` and `state` are JSON, and replace whatever the
    /// first request had in their place.
    pub fn next_round(
        &mut self,
        number: u64,
        first_request: &Message,
        answers: Option<&str>,
        state: Option<&str>,
        identity: Option<Arc<ClientIdentity>>,
    ) {
        let is_of_a_round = |key: &str| matches!(key, "inputResponses" | "requestState");
        let mut request = first_request.without(&[], is_of_a_round);
        if let Some(answers) = answers {
            request = request.with(&["inputResponses"], answers);
        }
        if let Some(state) = state {
            request = request.with(&["requestState"], state);
        }
        self.queue.push_back(Output::NextRound(request.with_id(number), identity));
    }

    pub fn give_up(&mut self, number: u64, problem: &str) {
        let error = Message::error(Some(&number.into()), code::INTERNAL_ERROR, problem, None);
        self.queue.push_back(Output::GiveUp(error));
    }

    /// Answers a client's request with an error.
    pub fn fail(&mut self, id: &Id, code: i64, problem: &str) {
        self.client(Message::error(Some(id), code, problem, None));
    }

    /// Answers a request from the router with an error, in the client's place.
    pub fn refuse(&mut self, id: &Id, code: i64, problem: &str) {
        self.router(Message::error(Some(id), code, problem, None), None);
    }
}
