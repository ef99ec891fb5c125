//! Instances: making them for clients, steering them, and replacing them when the config changes.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use crate::failure::{Failure, FailureKind};
use crate::supervisor::{Event, Opener, Settings};
use sump_wire::era::ClientIdentity;

use super::catalog::{self, Catalog, Listing};
use super::gate::Gate;
use super::lists::Fetch;
use super::subscriptions::Subscriber;
use super::tasks::Task;
use super::{Blueprint, ById, CallId, ClientId, InstanceId, Output, Router, Server};
use crate::config::{Config, Scope, ServerConfig};

/// Each instance may be a process, so clients must not be able to make them without end.
const MOST_INSTANCES: usize = 256;

/// Roots would change a shared server for everyone, so it is never offered them.
const SHARED_CAPABILITIES: &str = r#"{"sampling":{},"elicitation":{"form":{},"url":{}}}"#;
const DIRECTORY_CAPABILITIES: &str =
    r#"{"sampling":{},"elicitation":{"form":{},"url":{}},"roots":{"listChanged":true}}"#;

/// Which of a server's instances serves a client.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    Shared,
    Directory(Option<PathBuf>),
    Client(ClientId),
}

pub(super) struct Instance {
    pub name: Arc<str>,
    pub config: Arc<ServerConfig>,
    pub key: Key,
    pub ready: bool,
    pub stateless: bool,
    /// A `Start` has not been answered yet.
    pub starting: bool,
    pub fate: Fate,
    pub slots: Gate,
    /// The calls that wait for it to be ready. They hold nothing.
    pub early: BTreeSet<CallId>,
    /// How many calls each client has that are not sent yet, and that are.
    pub waiting: Counts,
    pub sent: Counts,
    /// While it retires: when each client's last call there ended.
    pub served_at: BTreeMap<ClientId, Instant>,
    /// The clients that have used it.
    pub seated: BTreeSet<ClientId>,
    pub subscribers: BTreeMap<String, BTreeMap<ClientId, Subscriber>>,
    /// The URIs for which the supervisor may not match `subscribers`, since a change failed.
    pub in_doubt: BTreeSet<String>,
    /// The level that it was last asked to log at.
    pub log_rank: Option<usize>,
    pub tasks: BTreeMap<String, Task>,
    pub catalog_key: String,
    pub catalog: Catalog,
    pub fetches: BTreeMap<Listing, Fetch>,
    /// The lists that some client has seen only from the cache, or not at all, and must be told of
    /// if the server's own turn out different.
    pub unverified: BTreeSet<Listing>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    Serving,
    /// Its config has changed. It finishes the calls that were sent, and the rest go to the next.
    Retiring,
    Closing,
}

#[derive(Default)]
pub(super) struct Counts(pub ById<usize>);

impl Counts {
    pub fn add(&mut self, client: ClientId) {
        *self.0.entry(client).or_default() += 1;
    }

    pub fn remove(&mut self, client: ClientId) {
        match self.0.get_mut(&client) {
            Some(count @ 2..) => *count -= 1,
            _ => drop(self.0.remove(&client)),
        }
    }
}

impl Instance {
    pub fn takes_calls(&self) -> bool {
        self.ready && self.fate == Fate::Serving
    }
}

/// Whether a running process of `old` can go on under `new`.
fn same_process(old: &ServerConfig, new: &ServerConfig) -> bool {
    (&old.transport, &old.limits, old.restart, old.scope, old.handshake_first)
        == (&new.transport, &new.limits, new.restart, new.scope, new.handshake_first)
}

impl Router {
    /// The instance of `name` that serves `client`, which is made if there is none.
    pub(super) fn seat(
        &mut self,
        now: Instant,
        client: ClientId,
        name: &str,
    ) -> Result<InstanceId, Failure> {
        let refuse = |kind, cause: &str| Failure::new(kind, &name.into(), cause);
        let server = self.servers.get(name).filter(|_| self.clients.contains_key(&client));
        let server =
            server.ok_or_else(|| refuse(FailureKind::Stopped, "is no longer in the config"))?;
        let key = match server.config.scope {
            Scope::Shared => Key::Shared,
            Scope::Directory => Key::Directory(self.directory_of(client).map(Into::into)),
            Scope::Client => Key::Client(client),
        };
        let id = match server.instances.get(&key) {
            Some(id) => *id,
            None if self.closing_at.is_some() => return Err(shutting_down(name)),
            None if server.instances.len() >= MOST_INSTANCES => {
                let busy = refuse(FailureKind::Busy, &format!("has {MOST_INSTANCES} processes"));
                return Err(busy.advise("Give it a wider scope, or an idle_timeout."));
            }
            None => self.create(client, server.config.clone(), key),
        };
        if self.clients.get_mut(&client).is_some_and(|client| client.seats.insert(id)) {
            self.instances.entry(id).and_modify(|instance| _ = instance.seated.insert(client));
            self.raise_log_level(now, client, id);
        }
        Ok(id)
    }

    fn create(&mut self, client: ClientId, config: Arc<ServerConfig>, key: Key) -> InstanceId {
        let (id, name) = (self.fresh_id(), Arc::<str>::from(config.name.as_str()));
        let own = self.clients.get(&client).and_then(|client| client.capabilities.as_deref());
        let capabilities = match key {
            Key::Shared => SHARED_CAPABILITIES,
            Key::Directory(_) => DIRECTORY_CAPABILITIES,
            Key::Client(_) => own.unwrap_or(DIRECTORY_CAPABILITIES),
        };
        let opener = Opener::Sump(ClientIdentity::sump(capabilities));
        let (limits, restart) = (config.limits.clone(), config.restart);
        let settings = Settings { name: name.clone(), limits, restart, opener };
        let directory = self.directory_of(client).filter(|_| key != Key::Shared).map(PathBuf::from);
        let catalog_key = catalog::key(&config, directory.as_deref());
        let blueprint = Blueprint { settings, config: config.clone(), directory };
        self.outputs.push_back(Output::Create(id, Box::new(blueprint)));
        if let Some(server) = self.servers.get_mut(&name) {
            server.instances.insert(key.clone(), id);
            self.outputs.extend(server.stopped.then_some(Output::ToServer(id, Event::Stop)));
        }
        let instance = Instance {
            name,
            slots: Gate::new(config.limits.max_in_flight),
            config,
            key,
            ready: false,
            stateless: false,
            starting: false,
            fate: Fate::Serving,
            early: BTreeSet::new(),
            waiting: Counts::default(),
            sent: Counts::default(),
            served_at: BTreeMap::new(),
            seated: BTreeSet::new(),
            subscribers: BTreeMap::new(),
            in_doubt: BTreeSet::new(),
            log_rank: None,
            tasks: BTreeMap::new(),
            catalog: self.catalogs.get(&catalog_key).cloned().unwrap_or_default(),
            catalog_key,
            fetches: BTreeMap::new(),
            unverified: BTreeSet::new(),
        };
        self.instances.insert(id, instance);
        id
    }

    pub(super) fn leave_seat(&mut self, now: Instant, client: ClientId, id: InstanceId) {
        let Some(instance) = self.instances.get_mut(&id) else { return };
        instance.seated.remove(&client);
        instance.tasks.retain(|_, task| task.client != client);
        self.drop_subscriptions(now, client, id);
        self.tidy(id);
    }

    /// Closes an instance that is of no more use.
    pub(super) fn tidy(&mut self, id: InstanceId) {
        let Some(instance) = self.instances.get(&id) else { return };
        let deserted = instance.seated.is_empty();
        let done = match (instance.fate, &instance.key) {
            (Fate::Retiring, _) => instance.slots.oldest_holder().is_none(),
            (Fate::Serving, Key::Client(_)) => deserted,
            (Fate::Serving, Key::Directory(_)) => deserted && !instance.ready && !instance.starting,
            (Fate::Serving, Key::Shared) | (Fate::Closing, _) => false,
        };
        if done {
            self.close(id);
        }
    }

    fn close(&mut self, id: InstanceId) {
        if let Some(instance) = self.instances.get_mut(&id).filter(|it| it.fate != Fate::Closing) {
            instance.fate = Fate::Closing;
            self.outputs.push_back(Output::ToServer(id, Event::Close));
        }
    }

    pub(super) fn close_if_done(&mut self, now: Instant) {
        let Some(closing_at) = self.closing_at else { return };
        if closing_at <= now || !self.calls.values().any(|call| call.is_awaited()) {
            let ids: Vec<InstanceId> = self.instances.keys().copied().collect();
            ids.into_iter().for_each(|id| self.close(id));
        }
    }

    /// Its clients, their subscriptions and their waiting calls move to the next instance.
    pub(super) fn on_closed(&mut self, now: Instant, id: InstanceId) {
        self.hold_back(now, id);
        let Some(mut old) = self.instances.remove(&id) else { return };
        if let Some(server) = self.servers.get_mut(&old.name) {
            server.instances.retain(|_, instance| *instance != id);
        }
        self.asks.retain(|_, ask| ask.instance != id);
        for client in &old.seated {
            self.clients.entry(*client).and_modify(|client| _ = client.seats.remove(&id));
            if self.seat(now, *client, &old.name).is_ok() {
                self.announce_lists(*client, &old.catalog);
            }
        }
        for (uri, clients) in std::mem::take(&mut old.subscribers) {
            clients.into_iter().for_each(|client| self.resubscribe(now, client, &old.name, &uri));
        }
        old.early.into_iter().for_each(|call| self.move_call(now, call));
        self.finish_gatherings(now);
    }

    /// Only servers whose processes would differ are restarted, after the calls they were sent.
    pub fn configure(&mut self, now: Instant, config: &Config) {
        self.defaults = config.defaults.clone();
        let mut old = std::mem::take(&mut self.servers);
        let mut changed = old.len() != config.servers.len();
        for (rank, new) in config.servers.iter().enumerate() {
            let (name, config) = (Arc::from(new.name.as_str()), Arc::new(new.clone()));
            let known = old.remove(&name);
            changed |= known.as_ref().is_none_or(|known| known.config != config);
            let server = match known {
                Some(known) => Server { config, rank, ..known },
                None => Server {
                    config,
                    rank,
                    instances: BTreeMap::new(),
                    stopped: false,
                    tally: Default::default(),
                },
            };
            self.servers.insert(name, server);
        }
        let ids: Vec<InstanceId> = self.instances.keys().copied().collect();
        for id in ids {
            let Some(instance) = self.instances.get_mut(&id) else { continue };
            let new = self.servers.get(&instance.name).map(|server| &server.config);
            match new.filter(|new| same_process(&instance.config, new)) {
                Some(new) => instance.config = new.clone(),
                None if instance.fate != Fate::Serving => {}
                None => {
                    instance.fate = Fate::Retiring;
                    self.hold_back(now, id);
                    self.tidy(id);
                }
            }
        }
        let clients: Vec<ClientId> = self.clients.keys().copied().filter(|_| changed).collect();
        clients.into_iter().for_each(|client| self.announce_config(client));
        self.announce_room();
        self.wake_by(now);
    }

    /// Replaces a server's processes, and starts a shared one that has none.
    pub fn restart(&mut self, name: &str) -> Result<(), String> {
        let server = self.server(name)?;
        if server.config.scope == Scope::Shared
            && server.instances.is_empty()
            && self.closing_at.is_none()
        {
            self.create(super::ROUTER, server.config.clone(), Key::Shared);
        }
        self.steer(name, false, || Event::Restart)
    }

    /// Stops a server's processes. Its calls fail until it is restarted.
    pub fn stop(&mut self, name: &str) -> Result<(), String> {
        self.steer(name, true, || Event::Stop)
    }

    fn steer(&mut self, name: &str, stopped: bool, event: fn() -> Event) -> Result<(), String> {
        let ids: Vec<InstanceId> = self.server(name)?.instances.values().copied().collect();
        self.outputs.extend(ids.into_iter().map(|id| Output::ToServer(id, event())));
        self.servers.entry(name.into()).and_modify(|server| server.stopped = stopped);
        Ok(())
    }
}

pub(super) fn shutting_down(server: &str) -> Failure {
    Failure::new(
        FailureKind::Stopped,
        &server.into(),
        "takes no calls, since sump is shutting down",
    )
    .advise("Call again once it is back.")
}
