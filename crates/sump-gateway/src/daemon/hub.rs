//! All that the daemon's tasks share, and the carrying out of the router's outputs.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use sump_core::overview::{Overview, VERSION, millis};
use sump_core::router::{IdMap, InstanceId, Output, Router, SessionId};

use super::capacity::Capacity;
use super::drivers::{self, Drivers};
use super::storage::Storage;
use crate::config::Config;
use crate::remote::Logins;
use crate::store::history::History;
use crate::store::home::Home;
use crate::store::log::Console;
use crate::value_cache::ValueCache;

pub(super) struct Hub {
    pub router: Router,
    pub drivers: Drivers,
    pub capacity: Capacity,
    /// For each link, the task to wake. It is `None` while that task is due to run.
    pub links: IdMap<SessionId, Option<Waker>>,
    /// The task that ticks the router, and when it means to.
    pub ticker: Option<(Waker, Option<Instant>)>,
    pub config_file: PathBuf,
    /// Why the last edit of the config is not in force.
    pub config_error: Option<String>,
    pub http: Option<SocketAddr>,
    /// By the system's clock, which goes on while the daemon is stopped.
    pub started_at: Instant,
}

/// Where the router's outputs go, apart from clients and servers. Writing to these never waits.
pub(super) struct Stores {
    pub home: Home,
    pub console: Arc<Console>,
    pub storage: Storage,
    pub history: History,
    pub logins: Logins,
    pub values: ValueCache,
}

impl Stores {
    /// Refused calls are recorded too, so the history must know the secrets before any server runs.
    pub fn configure(&self, config: &Config) {
        self.logins.configure(config, &self.home);
        self.values.configure(config, &self.home);
        self.history.set_bounds(config.daemon.history);
        for server in &config.servers {
            let launch = drivers::launch(server, &self.values);
            self.history.set_secrets(&server.name, launch.all_secrets());
        }
    }
}

impl Hub {
    /// Carries out the router's outputs, and wakes the tasks that have something to do. `spawn`
    /// must start a task that polls a new instance's driver.
    pub fn carry_out(&mut self, system_time: Instant, stores: &Stores, spawn: impl Fn(InstanceId)) {
        while let Some(output) = self.router.next_output() {
            match output {
                Output::WakeSession(id) => {
                    if let Some(task) = self.links.get_mut(id).and_then(Option::take) {
                        task.wake();
                    }
                }
                Output::Create(id, spec) => {
                    self.drivers.add(&stores.home, &stores.values, id, *spec);
                    spawn(id);
                }
                Output::ToServer(id, event) => self.drivers.send(system_time, id, event),
                Output::WakeServers => self.drivers.wake_held_back(),
                Output::Note(id, note) => self.drivers.note(id, &note),
                Output::Say(news) => stores.console.say(&news),
                Output::Record(entry) => stores.history.record(system_time, entry),
                Output::Store(name, catalog) => stores.storage.store(name, catalog),
            }
        }
        // A tick that comes early does no harm, so a deadline that has moved back wakes nobody.
        let (wake_at, is_done) = (self.router.wake_at(), self.router.is_shut_down());
        let is_sooner =
            |planned: Option<Instant>| wake_at.is_some_and(|at| planned.is_none_or(|it| at < it));
        if let Some((ticker, _)) =
            self.ticker.take_if(|(_, planned)| is_sooner(*planned) || is_done)
        {
            ticker.wake();
        }
    }

    pub fn max_connections(&self) -> usize {
        self.capacity.max_connections(self.router.config(), self.drivers.count())
    }

    pub fn snapshot(&self, stores: &Stores, now: Instant) -> Overview {
        let mut overview = self.router.overview(now, |id| self.drivers.status(id));
        for server in &mut overview.servers {
            self.drivers.add_log_counts(server);
        }
        overview.warnings.extend(stores.history.problem());
        Overview {
            version: VERSION,
            pid: Some(std::process::id()),
            daemon_version: Some(env!("CARGO_PKG_VERSION").into()),
            uptime_ms: Some(millis(self.started_at.elapsed())),
            connections: self.capacity.connections,
            max_connections: Some(self.max_connections()),
            http: self.http,
            config: Some(self.config_file.display().to_string()),
            config_error: self.config_error.clone(),
            history_dropped: stores.history.dropped(),
            ..overview
        }
    }
}
