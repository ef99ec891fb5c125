//! What a model client makes of what it is sent: promise 4, and the client's side of 2, 5, 8 and 9.

use std::time::{Duration, Instant};

use sump_core::config::Scope;
use sump_wire::era::{Era, meta};
use sump_wire::{Id, Kind, Message, raw};

use crate::cast::{self, LONGEST_MAX_TIMEOUT, SECOND};
use crate::client::{Ask, Client, Want};
use crate::ledger::{Server, Tag};
use crate::scene::Scene;

fn tag_in(json: &str) -> Tag {
    raw::get(json, &["tag"]).unwrap().parse().unwrap()
}

/// The tag among the arguments that a question shows.
fn tag_in_text(text: &str) -> Option<Tag> {
    let rest = text.split_once(r#""tag""#)?.1.trim_start_matches([':', ' ']);
    rest.split(|it: char| !it.is_ascii_digit()).next()?.parse().ok()
}

/// A server's consent to a subscription may cross its removal from the config.
fn lasts(scene: &Scene, uri: &str, asked_at: Instant) -> bool {
    scene.ledger.servers[cast::number(uri)].removed_at < Some(asked_at)
}

impl Client {
    pub fn receive(&mut self, scene: &mut Scene, message: Message) {
        scene.trace(format_args!("client {} gets {message}", self.id));
        self.was_asked |=
            message.kind() == Kind::Request || message.body().contains("inputRequests");
        match message.kind() {
            Kind::Response => self.on_reply(scene, message),
            Kind::Request if message.get(&["nonce"]).is_none() => {
                let ask = match message.get_str(&["message"]) {
                    Some(text) => Ask::Confirmation(tag_in_text(&text)),
                    None => Ask::Roots,
                };
                self.asks.insert(message.id().unwrap().clone(), ask);
            }
            Kind::Request => {
                self.check_question(scene, message.body());
                // The bridge's wait for the client, and the round after it, each have their own time.
                let tag = tag_in(message.body());
                if scene.ledger.servers[scene.ledger.calls[&tag].server].character.era
                    == Era::Stateless
                {
                    let waiting = self.pending.values_mut().filter(|it| it.want == Want::Call(tag));
                    waiting.for_each(|it| it.since = scene.now + LONGEST_MAX_TIMEOUT);
                }
                let nonce = message.get(&["nonce"]).unwrap().to_owned();
                let known = self.asks.insert(message.id().unwrap().clone(), Ask::Server(nonce));
                assert!(known.is_none(), "two asks with one id");
            }
            Kind::Notification => self.on_notification(scene, &message),
        }
    }

    /// Nothing names the call of an ask, so one that comes after its call has ended may go astray.
    fn check_question(&self, scene: &Scene, params: &str) {
        if raw::get(params, &["nonce"]).is_none() {
            return;
        }
        let tag = tag_in(params);
        let held = scene.ledger.attempts.get(&tag).is_some_and(|it| it.holds(scene.now));
        let call = &scene.ledger.calls[&tag];
        assert!(
            call.client == self.id || !held,
            "the ask of call {tag} went to client {}",
            self.id
        );
    }

    fn on_notification(&mut self, scene: &mut Scene, message: &Message) {
        match message.method() {
            "notifications/progress" => {
                let tag = tag_in(message.body());
                let call = &scene.ledger.calls[&tag];
                let own = call.client == self.id && call.token == message.progress_token();
                assert!(own, "the progress of call {tag} went to client {}", self.id);
                assert!(self.wrapped || call.ended_at.is_none(), "progress after call {tag} ended");
                scene.count("progress");
            }
            // The answer may cross the cancellation.
            "notifications/cancelled" if scene.random.bool() => {
                self.asks.remove(&message.cancels().unwrap());
            }
            "notifications/subscriptions/acknowledged" => {
                let uri = self.listened_to(message);
                let listen = self.pending.values().find(|it| it.want == Want::Listen(uri.clone()));
                let agreed =
                    message.body().contains(&uri) && lasts(scene, &uri, listen.unwrap().since);
                self.subscriptions.insert(uri, agreed);
            }
            "notifications/resources/updated" => {
                let uri = message.get_str(&["uri"]).unwrap().into_owned();
                assert!(self.subscriptions.contains_key(&uri), "an update of {uri} unasked");
                if message.meta(meta::SUBSCRIPTION).is_some() {
                    assert_eq!(self.listened_to(message), uri);
                }
                self.updates.insert(uri);
            }
            _ => {}
        }
    }

    fn listened_to(&self, message: &Message) -> String {
        let id = message.meta(meta::SUBSCRIPTION).and_then(Id::from_json);
        match id.and_then(|id| self.pending.get(&id)).map(|pending| &pending.want) {
            Some(Want::Listen(uri)) => uri.clone(),
            _ => panic!("promise 4: {message} names no listen"),
        }
    }

    fn on_reply(&mut self, scene: &mut Scene, reply: Message) {
        let pending = reply.id().and_then(|id| self.pending.remove(id));
        let pending = pending.unwrap_or_else(|| panic!("promise 4: nobody waits for {reply:.300}"));
        match (pending.want, reply.is_error()) {
            (Want::Call(tag), false) => self.on_result(scene, tag, reply),
            (Want::Call(tag), true) => self.on_error(scene, tag, &reply),
            (Want::Listen(uri), _) => drop(self.subscriptions.remove(&uri)),
            (_, true) | (Want::Anything, _) => {}
            (Want::Poll(ended_writes), false) => {
                let number = |key| {
                    reply.get(&["structuredContent", key]).map(|it| it.parse::<u64>().unwrap())
                };
                if let Some((pid, write)) = number("pid").zip(number("write")) {
                    let newest = ended_writes.get(&pid.try_into().unwrap()).copied().unwrap_or(0);
                    assert!(
                        write >= newest,
                        "a poll got write {write}, from before write {newest}"
                    );
                    let is_first = scene.ledger.polls_answered.insert(number("poll").unwrap());
                    scene.count(if is_first { "poll" } else { "shared poll" });
                }
            }
            (Want::Opening, false) => {
                assert!(reply.get(&["protocolVersion"]).is_some(), "promise 4: {reply}");
                self.opened = true;
                self.owed = Some(Message::notification("notifications/initialized", "{}"));
            }
            (Want::Tools, false) => {
                for tool in reply.get(&["tools"]).and_then(raw::items).unwrap() {
                    let named = || cast::number(&raw::get_str(tool, &["name"]).unwrap());
                    let server = self.server.unwrap_or_else(named).to_string();
                    assert_eq!(raw::get(tool, &["of"]), Some(&*server), "another server's tool");
                }
            }
            (Want::Subscribe(uri), false) => {
                self.subscriptions.insert(uri.clone(), lasts(scene, &uri, pending.since));
            }
            (Want::Unsubscribe(uri), false) => drop(self.subscriptions.remove(&uri)),
        }
    }

    fn on_result(&mut self, scene: &mut Scene, tag: Tag, reply: Message) {
        if let Some(questions) = reply.get(&["inputRequests"]) {
            let check = |_, it| self.check_question(scene, raw::get(it, &["params"]).unwrap());
            raw::members(questions, check).unwrap();
            scene.count("round");
            return self.rounds.push((tag, reply));
        }
        let call = scene.ledger.call(tag);
        let (sent, got) = (call.result.as_deref(), reply.get(&["structuredContent"]));
        assert!(sent.is_some() && sent == got, "promises 4 and 8: call {tag} got {reply:.300}");
        scene.ledger.call(tag).ended_at = Some(scene.now);
        scene.count("result");
        if scene.ledger.call(tag).has_yes {
            scene.count("confirmed call");
        }
        if let Some((pid, write)) = scene.ledger.call(tag).write {
            let newest = scene.ledger.ended_writes.entry(pid).or_default();
            *newest = write.max(*newest);
        }
    }

    fn on_error(&mut self, scene: &mut Scene, tag: Tag, error: &Message) {
        scene.ledger.call(tag).result = None;
        scene.ledger.call(tag).ended_at = Some(scene.now);
        // The bridge and the router have errors of the protocol's own.
        let Some(kind) = error.get_str(&["data", "kind"]) else { return };
        scene.count(&kind);
        if error.get(&["data", "delivered"]) == Some("\"no\"") {
            scene.ledger.said_unrun(tag);
        }
        let ledger = &scene.ledger;
        let call = &ledger.calls[&tag];
        let server = &ledger.servers[call.server];
        if server.steered || ledger.shutting_down {
            return;
        }
        let (limits, waited) = (&server.config.limits, scene.now - call.sent_at);
        let shares = server.config.lane.is_some() || server.config.scope != Scope::Client;
        let behind_others = shares && !self.wrapped && waited >= limits.queue_timeout;
        let justified = match (&*kind, error.get_str(&["data", "phase"]).as_deref()) {
            ("refused" | "busy", _) | ("timeout", Some("confirm" | "queue"))
                if server.has_had_rules =>
            {
                true
            }
            ("busy", _) => call.crowded,
            ("too_large", _) => call.ran || call.arguments.len() + 600 > limits.max_message,
            ("timeout", _) if waited >= limits.max_timeout => true,
            ("timeout", Some("queue")) => behind_others,
            ("timeout", Some("reply")) => !server.character.healthy && waited >= limits.timeout,
            _ => !server.character.healthy,
        };
        assert!(justified, "promises 8 and 9: call {tag} had no cause to fail: {error}");
    }

    /// Promise 2. No clock of a call's runs while its server starts or stops.
    pub fn check_deadlines(&self, scene: &Scene) {
        for pending in self.awaited() {
            let server = match pending.want {
                Want::Call(tag) => Some(scene.ledger.calls[&tag].server),
                _ => self.server,
            };
            let servers = scene.ledger.servers.iter();
            let deadlines =
                servers.filter(|it| server.is_none_or(|own| own == it.character.server));
            // Under rules a call may wait for three lists, and twice for a yes, before it is queued.
            let in_all = |it: &Server| it.max_timeout * if it.has_had_rules { 6 } else { 1 };
            let deadline = deadlines.map(|it| pending.since.max(it.changed_at) + in_all(it));
            // The router counts its share in whole seconds. It may first wait for roots, and
            // gather lists.
            let for_roots = if self.roots.is_some() { 3 * SECOND } else { Duration::ZERO };
            let slack = for_roots + if server.is_some() { SECOND } else { 9 * SECOND };
            let late = deadline.max().unwrap() + slack < scene.now;
            assert!(!late, "promise 2: client {} still waits for {:?}", self.id, pending.want);
        }
    }
}
