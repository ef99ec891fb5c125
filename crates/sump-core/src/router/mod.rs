//! Many clients on many servers, with no I/O and no clock: fairness, lanes, and whose message is
//! whose.
//!
//! To its clients the router is a server of the handshake era; each has a bridge for the rest. To
//! each supervisor it is the one client. An *instance* is one supervisor of a server: a shared
//! server has one, and other scopes have one for each directory or client.

mod address;
mod calls;
mod catalog;
mod deadlines;
mod from_server;
mod gate;
mod instance;
mod lists;
mod overview;
mod requests;
mod subscriptions;
mod tasks;
mod waiting;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::bridge::{self, Bridge};
use crate::limits::Limits;
use crate::supervisor::{CallOptions, Event, Settings};
use sump_wire::era::ClientIdentity;
use sump_wire::{Id, Kind, Message};

pub use address::SEPARATOR;
pub use catalog::Catalog;
pub use lists::{MISSING, MOST_CATALOGS};

use crate::config::{Config, ServerConfig};
use crate::tally::Tally;
use calls::Call;
use from_server::Ask;
use gate::Gate;
use instance::Instance;
use lists::Gathering;

pub type ClientId = u64;
pub type InstanceId = u64;

/// Also the call's id and progress token towards its supervisor.
type CallId = u64;

/// For tables that each call visits many times. Their keys are sump's own numbers, which no client
/// can choose, so a weak hash will do. It has no seed, so the simulator's runs repeat.
pub type ById<T> = rustc_hash::FxHashMap<u64, T>;

/// The client of the calls that the router makes for itself.
const ROUTER: ClientId = 0;

/// How long a shutdown waits for live calls.
pub const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);

/// Who a client is.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// What status and errors call it, such as `pid 812`.
    pub label: Arc<str>,
    /// The one server that it uses, under that server's own names. `None` is all as one.
    pub server: Option<Arc<str>>,
    pub directory: Option<PathBuf>,
}

#[derive(Debug)]
pub enum Output {
    ToClient(ClientId, Message),
    /// The client may have room again.
    Room(ClientId),
    /// Make a supervisor, whose reports come back through [`Router::report`].
    Create(InstanceId, Box<Blueprint>),
    ToServer(InstanceId, Event),
    /// A line for the server's log.
    Note(InstanceId, String),
    /// Keep a catalog on disk under this key.
    Store(String, Catalog),
}

#[derive(Debug)]
pub struct Blueprint {
    pub settings: Settings,
    pub config: Arc<ServerConfig>,
    /// The clients' working directory, unless the server is shared.
    pub directory: Option<PathBuf>,
}

pub struct Router {
    defaults: Limits,
    servers: BTreeMap<Arc<str>, Server>,
    instances: BTreeMap<InstanceId, Instance>,
    clients: ById<Box<Client>>,
    lanes: BTreeMap<Arc<str>, Gate>,
    calls: ById<Box<Call>>,
    /// The servers' requests that wait for a client, by the id that the client sees.
    asks: BTreeMap<u64, Ask>,
    gatherings: BTreeMap<u64, Gathering>,
    catalogs: BTreeMap<String, Catalog>,
    /// The cost of all calls, in bytes.
    held: usize,
    last_id: u64,
    /// During a shutdown, when live calls run out of time.
    closing_at: Option<Instant>,
    wake_at: Option<Instant>,
    outputs: VecDeque<Output>,
}

struct Server {
    config: Arc<ServerConfig>,
    /// Its place in the config.
    rank: usize,
    instances: BTreeMap<instance::Key, InstanceId>,
    /// The user has stopped it.
    stopped: bool,
    tally: Tally,
}

#[derive(Default)]
struct Client {
    origin: Origin,
    /// What it declared in `initialize`.
    capabilities: Option<Box<str>>,
    /// The rank of the least severe log messages that it wants.
    log_rank: Option<usize>,
    /// Its live calls, by its own ids.
    calls: BTreeMap<Id, CallId>,
    /// The instances that it has used.
    seats: BTreeSet<InstanceId>,
    /// How many of its requests have yet to get a slot, and how many may.
    backlog: usize,
    most_backlog: usize,
    /// The cost of its calls in bytes.
    held: usize,
}

impl Router {
    /// `catalogs` are those that earlier daemons stored.
    pub fn new(now: Instant, config: &Config, catalogs: BTreeMap<String, Catalog>) -> Self {
        let mut router = Self {
            defaults: config.defaults.clone(),
            servers: BTreeMap::new(),
            instances: BTreeMap::new(),
            clients: ById::default(),
            lanes: BTreeMap::new(),
            calls: ById::default(),
            asks: BTreeMap::new(),
            gatherings: BTreeMap::new(),
            catalogs,
            held: 0,
            last_id: ROUTER,
            closing_at: None,
            wake_at: None,
            outputs: VecDeque::new(),
        };
        router.configure(now, config);
        router
    }

    pub fn next_output(&mut self) -> Option<Output> {
        self.outputs.pop_front()
    }

    /// When [`tick`](Self::tick) is due.
    pub fn wake_at(&self) -> Option<Instant> {
        self.wake_at
    }

    /// Takes a new client, or says why there is no such server as it names.
    pub fn connect(&mut self, origin: Origin) -> Result<ClientId, String> {
        let most_backlog = self.limits_for(origin.server.as_deref())?.queue_size;
        let id = self.fresh_id();
        self.clients.insert(id, Client { origin, most_backlog, ..Client::default() }.into());
        Ok(id)
    }

    /// The limits for a client of one server. For a client of all, `max_message` is the largest.
    pub fn limits_for(&self, server: Option<&str>) -> Result<Limits, String> {
        let Some(name) = server else {
            let sizes = self.servers.values().map(|server| server.config.limits.max_message);
            let mut limits = self.defaults.clone();
            limits.max_message = sizes.max().unwrap_or(limits.max_message);
            return Ok(limits);
        };
        Ok(self.server(name)?.config.limits.clone())
    }

    /// Cancels the client's calls, and lets go of all that it held.
    pub fn disconnect(&mut self, now: Instant, id: ClientId) {
        let Some(client) = self.clients.remove(&id) else { return };
        self.gatherings.retain(|_, gathering| gathering.client != id);
        // Waiting calls go first, or one of them could take the place that another gives up.
        for call in client.calls.into_values().rev() {
            self.cancel(now, call, "the client has gone");
        }
        self.refuse_asks_of(id);
        for instance in client.seats {
            self.leave_seat(now, id, instance);
        }
        self.close_if_done(now);
    }

    /// Whether the client may send more than responses and cancellations.
    pub fn has_room(&self, client: ClientId) -> bool {
        self.clients.get(&client).is_some_and(|client| match self.held >= self.budget() {
            true => client.backlog == 0 && client.held <= calls::SMALL_REQUEST_BYTES,
            false => client.backlog < client.most_backlog,
        })
    }

    /// Takes a message. A request that there is no room for is refused.
    pub fn from_client(
        &mut self,
        now: Instant,
        client: ClientId,
        message: Message,
        identity: Option<Arc<ClientIdentity>>,
    ) {
        match (message.kind(), message.cancels()) {
            (Kind::Request, _) => {
                self.on_request(now, client, message, identity, self.has_room(client));
            }
            (Kind::Response, _) => self.on_ask_answered(client, message),
            (Kind::Notification, None) => self.on_client_notification(client, &message),
            (Kind::Notification, Some(id)) => {
                self.cancel_gathering(client, &id);
                let call = self.clients.get(&client).and_then(|client| client.calls.get(&id));
                if let Some(&call) = call {
                    let reason = message.get_str(&["reason"]).unwrap_or("cancelled".into());
                    self.cancel(now, call, &reason);
                }
                self.close_if_done(now);
            }
        }
    }

    /// Takes all that a client's bridge has to send, and passes on what is for the client.
    pub fn empty_bridge(
        &mut self,
        now: Instant,
        client: ClientId,
        bridge: &mut Bridge,
        mut to_client: impl FnMut(Message),
    ) {
        while let Some(output) = bridge.next() {
            match output {
                bridge::Output::ToClient(message) => to_client(message),
                bridge::Output::ToRouter(message, identity) => {
                    self.from_client(now, client, message, identity);
                }
                bridge::Output::NextRound(round, identity) => {
                    self.on_request(now, client, round, identity, true);
                }
                bridge::Output::GiveUp(error) => {
                    bridge.from_router(now, error, &mut bridge::ShapeCache::default());
                }
            }
        }
    }

    /// Gives a client's bridge a message that the router has for that client.
    pub fn fill_bridge(now: Instant, bridge: &mut Bridge, message: Message) {
        let number = message.id().and_then(Id::number).filter(|_| message.kind() == Kind::Response);
        if number.is_some_and(|number| bridge.runs_rounds(number))
            && message.body().contains("input_required")
            && message.get(&["resultType"]) == Some(r#""input_required""#)
        {
            bridge.between_rounds(now, message);
        } else {
            bridge.from_router(now, message, &mut bridge::ShapeCache::default());
        }
    }

    /// The cost of the requests that are held, in bytes.
    pub fn held_bytes(&self) -> usize {
        self.held
    }

    /// Requests may fill half of `max_buffered`. The other half is for what goes to clients.
    fn budget(&self) -> usize {
        self.defaults.max_buffered.div_ceil(2)
    }

    /// Wakes every client that the budget may have held back.
    fn announce_room(&mut self) {
        let held_back = self.clients.iter().filter(|(_, it)| it.backlog > 0 || it.held > 0);
        self.outputs.extend(held_back.map(|(id, _)| Output::Room(*id)));
    }

    /// Refuses new calls, and closes every server once the live ones are done or out of time.
    pub fn shut_down(&mut self, now: Instant) {
        let closing_at = *self.closing_at.get_or_insert(now + SHUTDOWN_GRACE);
        self.wake_by(closing_at);
        self.close_if_done(now);
    }

    pub fn is_shut_down(&self) -> bool {
        self.closing_at.is_some() && self.instances.is_empty()
    }

    fn server(&self, name: &str) -> Result<&Server, String> {
        self.servers.get(name).ok_or_else(|| {
            let names: Vec<&str> = self.in_order().map(|(name, _)| &**name).collect();
            let name = sump_wire::text::cut(name, 80);
            match names.is_empty() {
                true => format!("there is no server {name:?}: the config has none"),
                false => format!("there is no server {name:?}; there are: {}", names.join(", ")),
            }
        })
    }

    fn in_order(&self) -> impl Iterator<Item = (&Arc<str>, &Server)> {
        let mut servers: Vec<_> = self.servers.iter().collect();
        servers.sort_by_key(|(_, server)| server.rank);
        servers.into_iter()
    }

    /// The calls that `wanted` picks, the oldest first.
    fn calls_where(&self, wanted: impl Fn(&Call) -> bool) -> Vec<CallId> {
        let picked = self.calls.iter().filter(|(_, call)| wanted(call));
        let mut ids: Vec<CallId> = picked.map(|(id, _)| *id).collect();
        ids.sort_unstable();
        ids
    }

    fn directory_of(&self, client: ClientId) -> Option<&Path> {
        self.clients.get(&client)?.origin.directory.as_deref()
    }

    fn fresh_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn wake_by(&mut self, time: Instant) {
        self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
    }

    fn tell(&mut self, client: ClientId, message: Message) {
        self.outputs.push_back(Output::ToClient(client, message));
    }

    fn tell_server(&mut self, instance: InstanceId, message: Message) {
        let event = Event::FromClient(message, CallOptions::default());
        self.outputs.push_back(Output::ToServer(instance, event));
    }
}
