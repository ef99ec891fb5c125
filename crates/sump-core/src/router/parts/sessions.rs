//! The clients: who each is, what it has declared, its bridge and its unsent messages.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use sump_wire::era::{ClientIdentity, Era, HANDSHAKE_VERSIONS, STATELESS_VERSION, meta};
use sump_wire::{Kind, Message, raw};

use super::mailbox::Mailbox;
use super::sharing::{ClientTraits, Declared, Key, Roots, View};
use crate::bridge::{self, Bridge};
use crate::config::{PROJECT_VARIABLES, Scope, ServerConfig};
use crate::policy::canonical_json;
use crate::router::id_map::IdMap;
use crate::router::ids::{SessionId, expected};
use crate::router::origin::Origin;

pub struct Session {
    pub origin: Origin,
    pub bridge: Bridge,
    pub mailbox: Mailbox,
    /// The deadline that the bridge last asked for.
    pub bridge_deadline: Option<Instant>,
    /// The rank of the least severe log messages that it wants.
    pub log_rank: Option<usize>,
    /// How many of its calls may wait for a slot.
    pub max_backlog: usize,
    pub input_ended: bool,
    /// Whether some of its calls wait for it to read.
    pub has_calls_awaiting_reader: bool,
    pub roots: RootsState,
    declared: Option<Declared>,
    name: Arc<str>,
}

/// What is known of a client's roots.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RootsState {
    /// The client has none, or cannot be asked ahead of a call.
    NotListed,
    NotAsked,
    /// Calls whose process depends on the answer wait for it.
    Asked,
    /// The deadline has passed, so the client gets processes of its own until it answers.
    Late,
    Listed(Arc<str>),
}

impl Session {
    pub fn new(now: Instant, origin: Origin, bridge: Bridge, max_backlog: usize) -> Self {
        Self {
            name: origin.label.clone(),
            origin,
            bridge,
            mailbox: Mailbox::new(now),
            bridge_deadline: None,
            log_rank: None,
            max_backlog,
            input_ended: false,
            has_calls_awaiting_reader: false,
            roots: RootsState::NotListed,
            declared: None,
        }
    }

    /// Notes what a message says of its client. Says whether a server would now see another client.
    pub fn note_declaration(&mut self, message: &Message) -> bool {
        if message.kind() != Kind::Request {
            return false;
        }
        let known = self.declared.as_ref();
        let (era, info, capabilities) = if let Some(declared) = message.meta(meta::CAPABILITIES) {
            let is_known = |it: &Declared| it.identity.capabilities == declared;
            if known.is_some_and(|it| it.era == Era::Handshake || is_known(it)) {
                return false;
            }
            (Era::Stateless, message.meta(meta::CLIENT_INFO), Some(declared))
        } else if message.method() == "initialize" && !bridge::is_stateless(message) {
            (Era::Handshake, message.get(&["clientInfo"]), message.get(&["capabilities"]))
        } else {
            return false;
        };
        let is_object = |json: &&str| json.starts_with('{');
        let mut identity = ClientIdentity::sump(capabilities.filter(is_object).unwrap_or("{}"));
        if let Some(info) = info.filter(is_object) {
            identity.info = info.to_owned();
        }
        if let Some(name) = info.and_then(|info| raw::get_str(info, &["name"])) {
            let name = sump_wire::text::cut(&name, 80);
            self.name = sump_wire::text::one_line(&name).into();
        }
        self.roots = RootsState::NotListed;
        if era == Era::Handshake {
            identity.version = agreed_version(message).into();
            if raw::get(&identity.capabilities, &["roots"]).is_some_and(|it| is_object(&it)) {
                self.roots = RootsState::NotAsked;
            }
        }
        self.declared = Some(Declared { era, identity });
        true
    }

    /// `None` until it has sent `initialize` or a stateless request.
    pub fn declared(&self) -> Option<&Declared> {
        self.declared.as_ref()
    }

    /// What questions and the history call it: the name that it gave, or else its front's label.
    pub fn name(&self) -> &Arc<str> {
        &self.name
    }

    /// Whether it joins any process in its directory, since a server needs nothing else of it.
    pub fn joins_any_process(&self) -> bool {
        self.origin.is_guest || self.declared.is_none()
    }

    /// Whether the instance that serves it cannot be chosen until it has told its roots.
    pub fn lacks_roots_for(&self, server: &ServerConfig) -> bool {
        server.scope == Scope::Directory
            && !self.origin.is_guest
            && matches!(self.roots, RootsState::NotAsked | RootsState::Asked)
    }

    /// The key of the instance of `server` that it should use.
    pub fn key(&self, id: SessionId, server: &ServerConfig) -> Key {
        match server.scope {
            Scope::Shared => Key::Shared,
            Scope::Directory => {
                let roots = match &self.roots {
                    RootsState::NotListed => Roots::NotListed,
                    RootsState::Listed(roots) => Roots::Listed(roots.clone()),
                    RootsState::NotAsked | RootsState::Asked | RootsState::Late => {
                        Roots::Unknown(id)
                    }
                };
                Key::Directory(self.view(server, roots))
            }
            // A process of its own asks the client for its roots itself.
            Scope::Client => Key::Client(id, self.view(server, Roots::NotListed)),
        }
    }

    fn view(&self, server: &ServerConfig, roots: Roots) -> View {
        let is_guest = self.origin.is_guest && server.scope == Scope::Directory;
        let traits = |Declared { era, identity }: &Declared| ClientTraits {
            version: match era {
                Era::Handshake => identity.version.clone(),
                Era::Stateless => STATELESS_VERSION.into(),
            },
            capabilities: canonical_json(&identity.capabilities),
            roots,
        };
        let client = self.declared.as_ref().filter(|_| !is_guest).map(traits);
        View { client, ..guest_view(&self.origin, server) }
    }
}

fn guest_view(origin: &Origin, server: &ServerConfig) -> View {
    let names = PROJECT_VARIABLES.into_iter().chain(server.pass_env.iter().map(String::as_str));
    // Two terminals in one project differ in where they were before, which no server should mind.
    let names = names.filter(|name| *name != "OLDPWD");
    let variables = names.filter_map(|name| origin.env.get_key_value(name));
    View {
        directory: origin.directory.as_ref().map(|directory| directory.path.clone()),
        variables: variables.map(|(name, value)| (name.clone(), value.clone())).collect(),
        client: None,
    }
}

/// The key of the instance that a command would use, if one can be made without a session.
pub fn guest_key(origin: &Origin, server: &ServerConfig) -> Option<Key> {
    match server.scope {
        Scope::Shared => Some(Key::Shared),
        Scope::Directory => {
            origin.directory.as_ref().map(|_| Key::Directory(guest_view(origin, server)))
        }
        Scope::Client => None,
    }
}

/// The revision that sump agrees to when a client sends this `initialize`.
pub fn agreed_version(initialize: &Message) -> &'static str {
    let asked = initialize.get_str(&["protocolVersion"]).unwrap_or_default();
    HANDSHAKE_VERSIONS.into_iter().find(|known| *known == asked).unwrap_or(HANDSHAKE_VERSIONS[0])
}

#[derive(Default)]
pub struct Sessions {
    sessions: IdMap<SessionId, Box<Session>>,
    /// The sessions that were told that they have no room, and must be woken when they have.
    waiting_for_room: BTreeSet<SessionId>,
    last_id: SessionId,
}

impl Sessions {
    pub fn add(&mut self, session: Session) -> SessionId {
        let id = self.last_id.advance();
        self.sessions.insert(id, Box::new(session));
        id
    }

    pub fn remove(&mut self, id: SessionId) -> Option<Box<Session>> {
        self.waiting_for_room.remove(&id);
        self.sessions.remove(id)
    }

    #[track_caller]
    pub fn get(&self, id: SessionId) -> Option<&Session> {
        expected(self.find(id))
    }

    /// `None` if the client has gone.
    pub fn find(&self, id: SessionId) -> Option<&Session> {
        self.sessions.get(id).map(Box::as_ref)
    }

    pub fn find_mut(&mut self, id: SessionId) -> Option<&mut Session> {
        self.sessions.get_mut(id).map(Box::as_mut)
    }

    /// Every session, in no particular order.
    pub fn all(&self) -> impl Iterator<Item = (SessionId, &Session)> {
        self.sessions.iter().map(|(id, session)| (id, session.as_ref()))
    }

    pub fn wait_for_room(&mut self, id: SessionId) {
        self.waiting_for_room.insert(id);
    }

    /// Says whether it was waiting.
    pub fn stop_waiting_for_room(&mut self, id: SessionId) -> bool {
        self.waiting_for_room.remove(&id)
    }

    pub fn take_waiting_for_room(&mut self) -> BTreeSet<SessionId> {
        std::mem::take(&mut self.waiting_for_room)
    }

    pub fn len(&self) -> usize {
        self.sessions.len()
    }
}
