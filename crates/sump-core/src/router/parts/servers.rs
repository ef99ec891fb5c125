//! The config that is in force, and what is counted for each of its servers.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::config::{Config, ServerConfig};
use crate::limits::Limits;
use crate::policy::{Caller, Profile};
use crate::router::origin::{Origin, UnknownName};
use crate::tally::Tally;

pub struct Servers {
    config: Config,
    /// In the config's order.
    servers: Vec<Server>,
    places: BTreeMap<Arc<str>, usize>,
}

pub struct Server {
    pub name: Arc<str>,
    pub config: Arc<ServerConfig>,
    pub record: ServerRecord,
}

/// What outlasts a server's instances and the edits of its config.
#[derive(Default)]
pub struct ServerRecord {
    /// The user has stopped it.
    pub is_stopped: bool,
    pub tally: Tally,
    /// The restarts of its instances that have closed, so that the count never falls.
    pub past_restarts: u64,
    /// The last failure of an instance that has closed.
    pub past_failure: Option<String>,
    /// Whether its last start failed.
    pub cannot_start: bool,
    /// What is wrong with its tools, or with the config's mentions of them.
    pub warnings: Vec<String>,
}

impl Servers {
    pub fn new(config: &Config) -> Self {
        let mut servers =
            Self { config: Config::default(), servers: Vec::new(), places: BTreeMap::new() };
        servers.configure(config);
        servers
    }

    /// Says whether clients may now be offered other tools.
    pub fn configure(&mut self, config: &Config) -> bool {
        let changed =
            self.config.servers != config.servers || self.config.profiles != config.profiles;
        let mut old: BTreeMap<_, _> =
            self.servers.drain(..).map(|it| (it.name, it.record)).collect();
        self.places.clear();
        for server in &config.servers {
            let name = Arc::<str>::from(server.name.as_str());
            let record = old.remove(&name).unwrap_or_default();
            self.places.insert(name.clone(), self.servers.len());
            self.servers.push(Server { name, config: Arc::new(server.clone()), record });
        }
        self.config = config.clone();
        changed
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// `None` if it is not in the config, or no longer.
    pub fn find(&self, name: &str) -> Option<&Server> {
        self.servers.get(*self.places.get(name)?)
    }

    pub fn record_mut(&mut self, name: &str) -> Option<&mut ServerRecord> {
        self.servers.get_mut(*self.places.get(name)?).map(|server| &mut server.record)
    }

    pub fn in_order(&self) -> impl Iterator<Item = &Server> {
        self.servers.iter()
    }

    /// The servers that a client may use, as far as the config alone can tell.
    pub fn visible_to(&self, origin: &Origin) -> impl Iterator<Item = &Server> {
        self.in_order().filter(move |server| self.is_visible(origin, &server.name))
    }

    /// A profile that has left the config hides every server.
    pub fn is_visible(&self, origin: &Origin, server: &str) -> bool {
        let is_chosen = |names: &Vec<Arc<str>>| names.iter().any(|name| **name == *server);
        let shows = |name: &Arc<str>| {
            self.config.profiles.get(&**name).is_some_and(|profile| !profile.hides(server))
        };
        origin.server.as_deref().is_none_or(|only| only == server)
            && origin.servers.as_ref().is_none_or(is_chosen)
            && origin.profile.as_ref().is_none_or(shows)
    }

    /// A server that is hidden from a client gets the same error as one that does not exist.
    pub fn named_by(&self, origin: &Origin, name: &str) -> Result<&Server, UnknownName> {
        self.find(name).filter(|_| self.is_visible(origin, name)).ok_or_else(|| {
            UnknownName::new("server", name, self.visible_to(origin).map(|server| &*server.name))
        })
    }

    pub fn profile_of(&self, origin: &Origin) -> Option<&Profile> {
        self.config.profiles.get(origin.profile.as_deref()?)
    }

    pub fn caller(&self, origin: &Origin) -> Caller {
        let profile = self.profile_of(origin).map(|profile| profile.rules).unwrap_or_default();
        Caller { profile, is_assistant: origin.is_assistant }
    }

    /// The limits for a client, or why it cannot have what it names. For a client of all servers
    /// as one, `max_message` is the largest.
    pub fn limits_for(&self, origin: &Origin) -> Result<Limits, UnknownName> {
        if let Some(name) = origin.profile.as_deref().filter(|_| self.profile_of(origin).is_none())
        {
            let known = self.config.profiles.keys().map(String::as_str);
            return Err(UnknownName::new("profile", name, known));
        }
        let unchosen = Origin { profile: origin.profile.clone(), ..Origin::default() };
        for name in origin.servers.iter().flatten() {
            self.named_by(&unchosen, name)?;
        }
        if let Some(name) = &origin.server {
            return Ok(self.named_by(&unchosen, name)?.config.limits.clone());
        }
        let mut limits = self.config.defaults.clone();
        let sizes = self.in_order().map(|server| server.config.limits.max_message);
        limits.max_message = sizes.max().unwrap_or(limits.max_message);
        Ok(limits)
    }
}
