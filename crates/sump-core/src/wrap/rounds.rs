//! The `requestState`s that `wrap` gives a stateless client.
//!
//! A state is a random secret, and all that it stands for stays here. So the client can neither
//! forge one nor change what it covers.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use sump_wire::{Message, raw};

use crate::limits::Limits;

/// A call that a person has said yes to.
pub struct ConfirmedCall {
    pub tool: Arc<str>,
    /// One spelling for all equal arguments.
    pub arguments: String,
}

/// A confirmed call for which the server has asked more input.
pub struct LaterRound {
    call: ConfirmedCall,
    /// The JSON of the server's own state, which the client's retry must bring back to it.
    server_state: Option<String>,
    state: String,
    deadline: Instant,
}

impl LaterRound {
    /// The client's retry, as the server expects it.
    pub fn restore(&self, retry: &Message) -> Message {
        match &self.server_state {
            Some(state) => retry.with(&["requestState"], state),
            None => retry.without(&[], |key| key == "requestState"),
        }
    }

    fn bytes(&self) -> usize {
        self.call.arguments.len() + self.server_state.as_ref().map_or(0, String::len)
    }
}

pub struct Rounds {
    unguessable: fn() -> String,
    /// It begins each state, and differs from that of a server which is itself a `wrap`.
    prefix: String,
    later: VecDeque<LaterRound>,
    /// The states of the last questions that got no answer in time.
    timed_out: VecDeque<String>,
}

impl Rounds {
    pub fn new(unguessable: fn() -> String) -> Self {
        let prefix = format!("sump-wrap-{}-", unguessable());
        Self { unguessable, prefix, later: VecDeque::new(), timed_out: VecDeque::new() }
    }

    pub fn new_state(&self) -> String {
        format!("{}{}", self.prefix, (self.unguessable)())
    }

    pub fn is_own(&self, state: &str) -> bool {
        state.starts_with(&self.prefix)
    }

    /// Gives the server's `input_required` with a state that lets the call's next round pass, once.
    pub fn allow_next(
        &mut self,
        now: Instant,
        limits: &Limits,
        call: ConfirmedCall,
        reply: &Message,
    ) -> Message {
        let server_state = reply.get(&["requestState"]).map(str::to_owned);
        let (state, deadline) = (self.new_state(), now + limits.max_timeout);
        let reply = reply.with(&["requestState"], &raw::quote(&state));
        let mut bytes: usize = self.later.iter().map(LaterRound::bytes).sum();
        while let Some(oldest) = self.later.front()
            && (oldest.deadline <= now
                || self.later.len() >= limits.queue_size
                || bytes >= limits.max_buffered / 4)
        {
            bytes -= oldest.bytes();
            self.later.pop_front();
        }
        self.later.push_back(LaterRound { call, server_state, state, deadline });
        reply
    }

    pub fn take_next(
        &mut self,
        now: Instant,
        state: &str,
        tool: &str,
        arguments: &str,
    ) -> Option<LaterRound> {
        let is_it = |round: &LaterRound| {
            round.state == state && *round.call.tool == *tool && round.call.arguments == arguments
        };
        let round = self.later.remove(self.later.iter().position(is_it)?)?;
        (now < round.deadline).then_some(round)
    }

    pub fn remember_timeout(&mut self, limits: &Limits, state: String) {
        if self.timed_out.len() >= limits.queue_size {
            self.timed_out.pop_front();
        }
        self.timed_out.push_back(state);
    }

    pub fn has_timed_out(&self, state: &str) -> bool {
        self.timed_out.iter().any(|it| it == state)
    }
}
