//! A model client of either era: what it sends. All clients draw on the same few ids and tokens.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use serde_json::json;
use sump_core::router::{SEPARATOR, SessionId};
use sump_wire::era::{ClientIdentity, Era};
use sump_wire::{Id, Message};

use crate::cast;
use crate::ledger::{Call, Tag};
use crate::scene::Scene;

pub struct Client {
    pub id: SessionId,
    pub era: Era,
    /// `None` is all servers as one.
    pub server: Option<usize>,
    pub directory: u8,
    /// Under `wrap`, tokens reach the server as they are.
    pub wrapped: bool,
    /// Which roots it has, if it declares any.
    pub roots: Option<u8>,
    pub opened: bool,
    /// The router has said that it will send nothing more.
    pub has_ended: bool,
    pub was_asked: bool,
    pub input_ended: bool,
    pub pending: BTreeMap<Id, Pending>,
    /// The requests that it has yet to answer.
    pub asks: BTreeMap<Id, Ask>,
    /// Calls to send again, each with the result that asked for input.
    pub rounds: Vec<(Tag, Message)>,
    /// The URIs that it may hear of, and whether it must.
    pub subscriptions: BTreeMap<String, bool>,
    pub updates: BTreeSet<String>,
    /// What it says next, whatever the dice say.
    pub owed: Option<Message>,
    /// It found no room, and nothing has woken it since.
    pub blocked: bool,
}

pub struct Pending {
    pub want: Want,
    pub since: Instant,
}

pub enum Ask {
    /// A server's question, with the nonce that the answer must repeat.
    Server(String),
    Roots,
    /// sump's question whether this call may run. A poll has no tag.
    Confirmation(Option<Tag>),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Want {
    /// With the writes that had ended when it was sent.
    Poll(BTreeMap<u32, u64>),
    Opening,
    Call(Tag),
    Tools,
    Subscribe(String),
    Unsubscribe(String),
    Listen(String),
    Anything,
}

impl Client {
    pub fn new(id: SessionId, era: Era, server: Option<usize>, directory: u8) -> Self {
        Self {
            id,
            era,
            server,
            directory,
            wrapped: false,
            roots: None,
            has_ended: false,
            was_asked: false,
            opened: era == Era::Stateless,
            input_ended: false,
            pending: BTreeMap::new(),
            asks: BTreeMap::new(),
            rounds: Vec::new(),
            subscriptions: BTreeMap::new(),
            updates: BTreeSet::new(),
            owed: None,
            blocked: false,
        }
    }

    fn identity(&self) -> ClientIdentity {
        let roots = if self.roots.is_some() { r#","roots":{"listChanged":true}"# } else { "" };
        ClientIdentity::sump(&format!(r#"{{"elicitation":{{"form":{{}}}}{roots}}}"#))
    }

    /// The requests that must end.
    pub fn awaited(&self) -> impl Iterator<Item = &Pending> {
        self.pending.values().filter(|pending| !matches!(pending.want, Want::Listen(_)))
    }

    fn request(&mut self, scene: &mut Scene, want: Want, method: &str, params: &str) -> Message {
        let spell = |n: u64| if n % 3 == 2 { Id::from_text(&n.to_string()) } else { n.into() };
        let id = (0..).map(spell).find(|id| !self.pending.contains_key(id)).unwrap();
        self.pending.insert(id.clone(), Pending { want, since: scene.now });
        let request = Message::request(id, method, params);
        if self.era == Era::Stateless { self.identity().stamp(&request) } else { request }
    }

    /// Something that needs room in the queue.
    pub fn any_request(&mut self, scene: &mut Scene, crowded: bool) -> Option<Message> {
        if !self.opened || self.owed.is_some() {
            return self.open(scene);
        }
        let server = self.server.unwrap_or(scene.random.usize(..scene.ledger.servers.len()));
        let uri = scene.pick(&cast::uris(server));
        Some(match (scene.random.u8(..16), self.era) {
            (0, _) => self.request(scene, Want::Tools, "tools/list", "{}"),
            (1, _) => self.request(scene, Want::Anything, "resources/list", "{}"),
            (2 | 3, _) => self.toggle_subscription(scene, uri)?,
            (4, Era::Handshake) => {
                self.request(scene, Want::Anything, "logging/setLevel", r#"{"level":"info"}"#)
            }
            (5, Era::Handshake) => {
                self.roots = self.roots.map(|_| scene.random.u8(..2));
                Message::notification("notifications/roots/list_changed", "{}")
            }
            (4..9, _) if !self.rounds.is_empty() => self.next_round(scene, crowded)?,
            _ if self.wrapped => self.call(scene, server, cast::WRITE, crowded).1,
            (9 | 10, _) => self.call(scene, server, cast::DESTROY, crowded).1,
            (11..14, _) if scene.ledger.servers[server].config.rules.cache.is_some() => {
                self.poll(scene, server)
            }
            _ => self.call(scene, server, cast::WRITE, crowded).1,
        })
    }

    /// The next part of its opening, unless it waits for the last.
    pub fn open(&mut self, scene: &mut Scene) -> Option<Message> {
        if self.opened || self.awaited().any(|pending| pending.want == Want::Opening) {
            return self.owed.take();
        }
        Some(self.request(scene, Want::Opening, "initialize", &self.identity().initialize_params()))
    }

    fn toggle_subscription(&mut self, scene: &mut Scene, uri: String) -> Option<Message> {
        let wants = [Want::Subscribe, Want::Unsubscribe, Want::Listen].map(|it| it(uri.clone()));
        if self.pending.values().any(|pending| wants.contains(&pending.want)) {
            return None;
        }
        let [subscribe, unsubscribe, listen] = wants;
        let params = json!({"uri": uri}).to_string();
        let filter = json!({"notifications": {"resourceSubscriptions": [uri]}}).to_string();
        Some(match (self.era, self.subscriptions.insert(uri, false)) {
            (Era::Stateless, _) => self.request(scene, listen, "subscriptions/listen", &filter),
            (_, Some(true)) => self.request(scene, unsubscribe, "resources/unsubscribe", &params),
            _ => self.request(scene, subscribe, "resources/subscribe", &params),
        })
    }

    fn poll(&mut self, scene: &mut Scene, server: usize) -> Message {
        let params = json!({"name": self.tool_name(server, cast::POLL)}).to_string();
        self.request(scene, Want::Poll(scene.ledger.ended_writes.clone()), "tools/call", &params)
    }

    fn tool_name(&self, server: usize, tool: &str) -> String {
        if self.server.is_some() { tool.into() } else { cast::name(server) + SEPARATOR + tool }
    }

    pub fn call(
        &mut self,
        scene: &mut Scene,
        server: usize,
        tool: &'static str,
        crowded: bool,
    ) -> (Tag, Message) {
        let tag = scene.fresh();
        let in_use = |token: &u64| {
            let is_it = |tag| scene.ledger.calls[&tag].token == Some((*token).into());
            self.pending.values().any(|it| matches!(it.want, Want::Call(tag) if is_it(tag)))
        };
        // A call that waits for another round may still be at work under its token.
        let unique = self.wrapped || self.era == Era::Stateless;
        let token = if unique { Some(tag) } else { (0..).find(|token| !in_use(token)) };
        let call = Call {
            client: self.id,
            directory: self.directory,
            capabilities: self.identity().capabilities,
            server,
            tool,
            has_yes: false,
            write: None,
            edition: scene.ledger.servers[server].edition,
            token: token.filter(|_| scene.random.bool()).map(Id::Number),
            arguments: scene.payload(tag),
            result: None,
            sent_at: scene.now,
            offers: 0,
            ran: false,
            said_unrun: false,
            crowded,
            ended_at: None,
        };
        scene.ledger.calls.insert(tag, call);
        (tag, self.call_request(scene, tag))
    }

    fn call_request(&mut self, scene: &mut Scene, tag: Tag) -> Message {
        let Call { server, tool, arguments, token, .. } = &scene.ledger.calls[&tag];
        let name = self.tool_name(*server, tool);
        let meta = token.as_ref().map(|token| format!(r#","_meta":{{"progressToken":{token}}}"#));
        let meta = meta.unwrap_or_default();
        let params = format!(r#"{{"name":"{name}","arguments":{arguments}{meta}}}"#);
        self.request(scene, Want::Call(tag), "tools/call", &params)
    }

    fn next_round(&mut self, scene: &mut Scene, crowded: bool) -> Option<Message> {
        let (tag, result) = self.rounds.pop()?;
        scene.ledger.call(tag).crowded |= crowded;
        let mut retry = self.call_request(scene, tag);
        sump_wire::raw::members(result.get(&["inputRequests"])?, |key, question| {
            let ask = sump_wire::raw::get(question, &["params", "nonce"]);
            let ask = ask.map_or(Ask::Confirmation(Some(tag)), |nonce| Ask::Server(nonce.into()));
            retry =
                retry.with(&["inputResponses", key.trim_matches('"')], &self.answer_to(scene, ask));
        })
        .unwrap();
        Some(retry.with(&["requestState"], result.get(&["requestState"])?))
    }

    pub fn answer(&mut self, scene: &mut Scene) -> Option<Message> {
        let id = scene.random.choice(self.asks.keys())?.clone();
        let ask = self.asks.remove(&id)?;
        Some(Message::result(&id, &self.answer_to(scene, ask)))
    }

    fn answer_to(&self, scene: &mut Scene, ask: Ask) -> String {
        match ask {
            Ask::Server(nonce) => format!(r#"{{"action":"accept","nonce":{nonce}}}"#),
            Ask::Roots => {
                json!({"roots": [{"uri": format!("file:///{:?}", self.roots)}]}).to_string()
            }
            Ask::Confirmation(tag) => {
                let (action, confirms) = scene.pick(&[
                    ("accept", true),
                    ("accept", true),
                    ("accept", false),
                    ("decline", true),
                ]);
                if let Some(tag) = tag {
                    scene.ledger.call(tag).has_yes |= action == "accept" && confirms;
                }
                json!({"action": action, "content": {"confirm": confirms}}).to_string()
            }
        }
    }

    pub fn cancel(&mut self, scene: &mut Scene) -> Option<Message> {
        let (id, _) =
            scene.random.choice(&self.pending).filter(|(_, it)| it.want != Want::Opening)?;
        let id = id.clone();
        match self.pending.remove(&id)?.want {
            Want::Call(tag) => scene.ledger.call(tag).ended_at = Some(scene.now),
            Want::Listen(uri) => drop(self.subscriptions.remove(&uri)),
            _ => {}
        }
        Some(Message::cancellation(&id, "no need"))
    }
}
