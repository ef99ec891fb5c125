//! What became of each tool call, as clients and processes saw it. Promises 5 and 11 and the
//! lanes are checked here.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use sump_core::config::ServerConfig;
use sump_core::policy::Confirm;
use sump_core::router::SessionId;
use sump_wire::{Id, Message};

use crate::cast::{self, Character};

/// The number in a call's payload. It is unique, unlike ids and tokens.
pub type Tag = u64;

#[derive(Default)]
pub struct Ledger {
    pub servers: Vec<Server>,
    pub calls: BTreeMap<Tag, Call>,
    /// The calls that a living process was offered and has not replied to.
    pub attempts: BTreeMap<Tag, Attempt>,
    pub shutting_down: bool,
    /// For each process, the newest write whose result a client has had. A write is known by a
    /// number that rises, which polls then return.
    pub ended_writes: BTreeMap<u32, u64>,
    /// The numbers of the polls' results that some client has had.
    pub polls_answered: BTreeSet<u64>,
}

pub struct Server {
    pub character: Character,
    pub config: ServerConfig,
    pub configured: bool,
    /// When it was last taken out of the config, which ends its subscriptions.
    pub removed_at: Option<Instant>,
    /// Rises with each change to its config.
    pub edition: u32,
    /// The user has stopped, restarted or reconfigured it.
    pub steered: bool,
    /// When a process of it last began, became ready, began to stop or ended.
    pub changed_at: Instant,
    /// The longest `max_timeout` that it has had.
    pub max_timeout: Duration,
    /// Whether its calls could ever wait for a list or for a yes.
    pub has_had_rules: bool,
}

pub struct Call {
    pub client: SessionId,
    pub directory: u8,
    /// The capabilities that its client declared.
    pub capabilities: String,
    pub server: usize,
    pub tool: &'static str,
    /// A person has said yes to it.
    pub has_yes: bool,
    /// The process that ran it, and the number of its write.
    pub write: Option<(u32, u64)>,
    pub edition: u32,
    pub token: Option<Id>,
    pub arguments: String,
    /// The payload of the process's reply.
    pub result: Option<String>,
    pub sent_at: Instant,
    /// How many processes it was offered to.
    pub offers: u8,
    pub ran: bool,
    /// An error has said that it was not delivered.
    pub said_unrun: bool,
    /// It came when sump may refuse calls as `busy`.
    pub crowded: bool,
    pub ended_at: Option<Instant>,
}

pub struct Attempt {
    pub pid: u32,
    pub id: Id,
    pub offered_at: Instant,
    pub read_at: Option<Instant>,
    /// Once it is cancelled, when it gives up its slot and its lane.
    pub holds_until: Option<Instant>,
}

impl Attempt {
    pub fn holds(&self, now: Instant) -> bool {
        self.holds_until.is_none_or(|until| now < until)
    }
}

pub fn tag_of(request: &Message) -> Option<Tag> {
    (request.method() == "tools/call").then(|| request.get(&["arguments", "tag"])?.parse().ok())?
}

impl Ledger {
    pub fn call(&mut self, tag: Tag) -> &mut Call {
        self.calls.get_mut(&tag).unwrap()
    }

    pub fn attempts_at(&self, pid: u32) -> impl Iterator<Item = (&Tag, &Attempt)> {
        self.attempts.iter().filter(move |(_, attempt)| attempt.pid == pid)
    }

    /// A call's lane, unless its server's config has changed under it.
    fn lane_of(&self, tag: Tag) -> Option<&str> {
        let call = &self.calls[&tag];
        let server = &self.servers[call.server];
        server.config.lane.as_deref().filter(|_| server.edition == call.edition)
    }

    /// Promise 11. The router is sending this call now, so the config of this moment counts.
    pub fn check_permission(&self, tag: Tag) {
        let call = &self.calls[&tag];
        let config = &self.servers[call.server].config;
        assert!(
            !config.deny.iter().any(|tool| tool == call.tool),
            "call {tag} is denied, and was sent"
        );
        let needs_yes = match config.rules.confirm.unwrap_or_default() {
            Confirm::Never => false,
            Confirm::Destructive => call.tool == cast::DESTROY,
            Confirm::Writes | Confirm::Always => true,
        };
        assert!(call.has_yes || !needs_yes, "promise 11: call {tag} was sent without a yes");
    }

    pub fn offered(&mut self, now: Instant, tag: Tag, pid: u32, id: Id) {
        if let Some(lane) = self.lane_of(tag) {
            for (other, _) in self.attempts.iter().filter(|(_, attempt)| attempt.holds(now)) {
                assert_ne!(
                    self.lane_of(*other),
                    Some(lane),
                    "calls {other} and {tag} share a lane"
                );
            }
        }
        let call = self.call(tag);
        call.offers += 1;
        assert!(call.offers <= 2, "promise 5: call {tag} went to a third process");
        let attempt = Attempt { pid, id, offered_at: now, read_at: None, holds_until: None };
        self.attempts.insert(tag, attempt);
    }

    /// A process has the whole of a request's JSON.
    pub fn received(&mut self, now: Instant, request: &Message) {
        let Some(tag) = tag_of(request) else { return };
        let call = self.call(tag);
        assert!(!call.ran, "promise 5: call {tag} ran twice");
        assert!(!call.said_unrun, "promise 5: call {tag} ran after its error said it had not");
        let arguments = request.get(&["arguments"]);
        assert!(arguments == Some(&call.arguments), "promise 8: call {tag} was altered");
        call.ran = true;
        self.attempts.entry(tag).and_modify(|attempt| attempt.read_at = Some(now));
    }

    /// The server has asked for the call to be sent again with more input.
    pub fn begin_round(&mut self, tag: Tag) {
        let call = self.call(tag);
        (call.ran, call.offers) = (false, 0);
    }

    pub fn said_unrun(&mut self, tag: Tag) {
        let call = self.call(tag);
        assert!(!call.ran, "promise 5: call {tag} ran, but its error says it did not");
        call.said_unrun = true;
    }
}
