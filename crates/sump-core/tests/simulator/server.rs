//! A model MCP server of either era. It also checks that what it is sent keeps to the protocol.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Instant;

use serde_json::json;
use sump_wire::era::{Era, STATELESS_VERSION, meta};
use sump_wire::{Id, Kind, Message, code};

use crate::cast::{self, Character, OnProbe, SECOND, SHORTEST_TIMEOUT};
use crate::ledger::{Tag, tag_of};
use crate::scene::Scene;

const CAPABILITIES: &str =
    r#"{"tools":{"listChanged":true},"resources":{"subscribe":true},"logging":{}}"#;

pub struct Server {
    pub output: Vec<Message>,
    pub crashed: bool,
    character: Character,
    inbox: VecDeque<Message>,
    jobs: Vec<Job>,
    /// The answers to polls, which were read when the polls came, and when each is sent.
    polls: VecDeque<(Instant, Id, String)>,
    /// The number of its last write, and its own.
    last_write: u64,
    pid: u32,
    ids: BTreeSet<Id>,
    opened: bool,
    initialized: bool,
    /// Each URI, and in the stateless era the listen that holds it.
    subscriptions: BTreeSet<(String, Option<Id>)>,
    /// The number that the answer to each of its requests must repeat.
    asks: BTreeMap<Id, u64>,
    last_ask: u64,
    last_reply: Option<Message>,
}

struct Job {
    id: Id,
    tag: Tag,
    token: Option<Id>,
    due: Instant,
    /// How many more times it reports progress.
    beats: u8,
    will_ask: bool,
    awaits: Option<Id>,
}

impl Server {
    pub fn new(character: Character, pid: u32) -> Self {
        Self {
            output: Vec::new(),
            crashed: false,
            character,
            inbox: VecDeque::new(),
            jobs: Vec::new(),
            polls: VecDeque::new(),
            last_write: 0,
            pid,
            ids: BTreeSet::new(),
            opened: false,
            initialized: false,
            subscriptions: BTreeSet::new(),
            asks: BTreeMap::new(),
            last_ask: 0,
            last_reply: None,
        }
    }

    pub fn wake_at(&self) -> Option<Instant> {
        self.jobs
            .iter()
            .filter(|job| job.awaits.is_none())
            .map(|job| job.due)
            .chain(self.polls.front().map(|poll| poll.0))
            .min()
    }

    pub fn reads(&self) -> bool {
        !self.character.serial || self.wake_at().is_none()
    }

    pub fn is_idle(&self) -> bool {
        self.jobs.is_empty() && self.polls.is_empty()
    }

    pub fn receive(&mut self, scene: &mut Scene, message: Message) {
        let (Kind::Response, Some(id)) = (message.kind(), message.id()) else {
            return self.inbox.push_back(message);
        };
        let nonce = self.asks.remove(id).expect("an ask was answered twice, or by mistake");
        if !message.is_error() {
            assert_eq!(message.get(&["nonce"]), Some(&*nonce.to_string()), "a misrouted answer");
            scene.count("ask answered");
        }
        for job in self.jobs.iter_mut().filter(|job| job.awaits.as_ref() == Some(id)) {
            (job.awaits, job.due) = (None, scene.now);
        }
    }

    /// Does one thing, and says whether there was one to do.
    pub fn work(&mut self, scene: &mut Scene) -> bool {
        if let Some((_, id, result)) = self.polls.pop_front_if(|poll| poll.0 <= scene.now) {
            self.reply(&id, &result);
            return true;
        }
        let is_due = |job: &Job| job.awaits.is_none() && job.due <= scene.now;
        if let Some(at) = self.jobs.iter().position(is_due) {
            let job = self.jobs.remove(at);
            self.advance(scene, job);
            return true;
        }
        let free = !self.character.serial || self.jobs.is_empty();
        let Some(message) = self.inbox.pop_front_if(|_| free) else { return false };
        match (message.id().cloned(), message.cancels()) {
            (Some(id), _) => self.on_request(scene, id, &message),
            (None, Some(id)) => self.on_cancel(scene, &id),
            (None, None) => self.initialized |= message.method() == "notifications/initialized",
        }
        true
    }

    fn has_fault(&self, scene: &mut Scene, one_in: u32) -> bool {
        !self.character.healthy && !scene.calm && scene.one_in(one_in)
    }

    fn on_request(&mut self, scene: &mut Scene, id: Id, request: &Message) {
        assert!(self.ids.insert(id.clone()), "the id {id} came twice");
        let Character { era, on_probe, server, .. } = self.character;
        let uri = || request.get_str(&["uri"]).unwrap().into_owned();
        let result = match (era, request.method()) {
            (Era::Handshake, "server/discover") => {
                self.crashed |= on_probe == OnProbe::Dies;
                let refusal = Message::error(Some(&id), code::METHOD_NOT_FOUND, "what?", None);
                return self.output.extend((on_probe == OnProbe::Refuses).then_some(refusal));
            }
            (Era::Stateless, "initialize") => {
                let refusal = Message::error(Some(&id), code::UNSUPPORTED_VERSION, "no", None);
                return self.output.push(refusal);
            }
            _ if Era::of_request(request) != era => panic!("a request of the wrong era: {request}"),
            (_, "initialize") => {
                self.opened = true;
                format!(r#"{{"protocolVersion":"2025-11-25","capabilities":{CAPABILITIES}}}"#)
            }
            (_, "server/discover") => format!(
                r#"{{"supportedVersions":["{STATELESS_VERSION}"],"capabilities":{CAPABILITIES}}}"#
            ),
            (Era::Handshake, "ping") => "{}".into(),
            (Era::Handshake, _) if !(self.opened && self.initialized) => {
                panic!("a request before the opening: {request}")
            }
            (_, "tools/call") if request.get_str(&["name"]).unwrap() == cast::POLL => {
                let read =
                    json!({"pid": self.pid, "write": self.last_write, "poll": scene.fresh()});
                let result = json!({"content": [], "structuredContent": read}).to_string();
                return self.polls.push_back((scene.now + scene.up_to(SECOND / 4), id, result));
            }
            (_, "tools/call") => return self.begin(scene, id, request),
            (_, "tools/list") => json!({"tools": [
                {"name": cast::WRITE, "of": server, "annotations": {"destructiveHint": false}},
                {"name": cast::DESTROY, "of": server},
                {"name": cast::POLL, "of": server, "annotations": {"readOnlyHint": true}},
            ]})
            .to_string(),
            (_, "resources/list") => match (request.get(&["cursor"]), cast::uris(server)) {
                (None, [uri, _]) => json!({"resources": [{"uri": uri}], "nextCursor": "2"}),
                (Some(_), [_, uri]) => json!({"resources": [{"uri": uri}]}),
            }
            .to_string(),
            (_, "resources/templates/list") => r#"{"resourceTemplates":[]}"#.into(),
            (Era::Handshake, "logging/setLevel") => "{}".into(),
            (Era::Handshake, "resources/subscribe") => {
                self.subscriptions.insert((uri(), None));
                "{}".into()
            }
            (Era::Handshake, "resources/unsubscribe") => {
                self.subscriptions.remove(&(uri(), None));
                "{}".into()
            }
            (Era::Stateless, "subscriptions/listen") => return self.listen(&id, request),
            _ => panic!("a request that nobody made: {request}"),
        };
        self.reply(&id, &result);
    }

    fn listen(&mut self, id: &Id, request: &Message) {
        let uris = request.get(&["notifications", "resourceSubscriptions"]).unwrap_or("[]");
        let uris: Vec<String> = serde_json::from_str(uris).unwrap();
        self.subscriptions.extend(uris.into_iter().map(|uri| (uri, Some(id.clone()))));
        let agreed = format!(r#"{{"notifications":{}}}"#, request.get(&["notifications"]).unwrap());
        let agreed = Message::notification("notifications/subscriptions/acknowledged", &agreed);
        self.output.push(agreed.with(&["_meta", meta::SUBSCRIPTION], &id.to_string()));
    }

    fn begin(&mut self, scene: &mut Scene, id: Id, request: &Message) {
        if self.has_fault(scene, 20) {
            return;
        }
        let longest = if self.has_fault(scene, 8) { 20 * SECOND } else { SHORTEST_TIMEOUT / 4 };
        let (tag, token) = (tag_of(request).unwrap(), request.progress_token());
        // Progress renews only its own call, so a healthy serial server cannot take long.
        let long = token.is_some() && !(self.character.serial && self.character.healthy);
        let beats = if long && !scene.calm { scene.pick(&[0, 0, 1, 5]) } else { 0 };
        let again = request.get(&["requestState"]).is_some();
        let will_ask = !again && !scene.calm && scene.one_in(8);
        let due = if scene.one_in(3) { scene.now } else { scene.now + scene.up_to(longest) };
        self.jobs.push(Job { id, tag, token, due, beats, will_ask, awaits: None });
    }

    fn advance(&mut self, scene: &mut Scene, mut job: Job) {
        let tag = job.tag;
        if let Some(token) = job.token.as_ref().filter(|_| job.beats > 0) {
            let params = format!(r#"{{"progressToken":{token},"progress":1,"tag":{tag}}}"#);
            self.output.push(Message::notification("notifications/progress", &params));
            (job.beats, job.due) = (job.beats - 1, scene.now + SHORTEST_TIMEOUT / 2);
            return self.jobs.push(job);
        }
        let nonce = scene.fresh();
        let question = json!({"message": "?", "tag": tag, "nonce": nonce});
        let result = match (std::mem::take(&mut job.will_ask), self.character.era) {
            (true, Era::Handshake) => {
                self.last_ask += 1;
                let id = Id::Number(self.last_ask);
                self.asks.insert(id.clone(), nonce);
                self.output.push(Message::request(id.clone(), ASK, &question.to_string()));
                return self.jobs.push(Job { awaits: Some(id), ..job });
            }
            (true, Era::Stateless) => {
                scene.ledger.begin_round(tag);
                let requests = json!({"q": {"method": ASK, "params": question}});
                json!({"resultType": "input_required", "inputRequests": requests, "requestState": "2"})
                    .to_string()
            }
            (false, _) => {
                let payload = scene.payload(tag);
                let result = format!(r#"{{"content":[],"structuredContent":{payload}}}"#);
                scene.ledger.call(tag).result = Some(payload);
                self.last_write = scene.fresh();
                scene.ledger.call(tag).write = Some((self.pid, self.last_write));
                result
            }
        };
        scene.ledger.attempts.remove(&tag);
        self.reply(&job.id, &result);
    }

    fn reply(&mut self, id: &Id, result: &str) {
        let mut reply = Message::result(id, result);
        if self.character.era == Era::Stateless && !result.contains("resultType") {
            reply = reply.with(&["resultType"], "\"complete\"");
        }
        self.last_reply = Some(reply.clone());
        self.output.push(reply);
    }

    /// Some servers drop a cancelled call, and some answer it late.
    fn on_cancel(&mut self, scene: &mut Scene, id: &Id) {
        self.subscriptions.retain(|(_, listen)| listen.as_ref() != Some(id));
        if scene.random.bool() {
            for job in self.jobs.extract_if(.., |job| job.id == *id) {
                self.output.extend(job.awaits.map(|ask| Message::cancellation(&ask, "no need")));
            }
        }
    }

    pub fn update_resources(&mut self) {
        for (uri, listen) in &self.subscriptions {
            let params = json!({"uri": uri}).to_string();
            let update = Message::notification("notifications/resources/updated", &params);
            self.output.push(match listen {
                Some(id) => update.with(&["_meta", meta::SUBSCRIPTION], &id.to_string()),
                None => update,
            });
        }
    }

    /// Says something that answers nothing.
    pub fn babble(&mut self, scene: &mut Scene) {
        self.output.extend(match scene.random.u8(..4) {
            0 => Some(Message::result(&Id::from_text("nobody's"), "{}")),
            1 => Some(Message::notification("notifications/tools/list_changed", "{}")),
            _ => self.last_reply.clone(),
        });
    }
}

pub const ASK: &str = "elicitation/create";
