//! The resident daemon: the router, the clients' bridges and the servers' drivers, on one thread.

mod capacity;
mod hub;
mod keeper;
mod link;
mod serve;
mod servers;
mod survey;

use std::net::SocketAddr;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use sump_client::Limits;
use tokio::sync::{Notify, watch};

pub use capacity::Ticket;
pub use link::{Link, Room};
pub use serve::{Plan, Serving};

use crate::config::{Config, DaemonConfig};
use crate::store::home::Home;
use crate::store::log::Console;
use hub::Hub;
use sump_core::overview::Overview;
pub use sump_core::router::Origin;
use sump_core::tally::Tally;

/// A cheap handle. Every front, whether socket or HTTP, reaches the router through one.
#[derive(Clone)]
pub struct Daemon(Arc<Shared>);

struct Shared {
    home: Home,
    /// Nothing that waits is ever done under this lock.
    hub: Mutex<Hub>,
    runtime: tokio::runtime::Handle,
    console: Console,
    chores: keeper::Chores,
    surveys: survey::Requests,
    stop_asked: Notify,
    stopping: watch::Sender<bool>,
}

impl Daemon {
    fn hub(&self) -> MutexGuard<'_, Hub> {
        self.0.hub.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the hub, and then does all that follows from the change.
    fn update<T>(&self, change: impl FnOnce(&mut Hub, Instant) -> T) -> T {
        let (hub, now) = (&mut *self.hub(), Instant::now());
        let outcome = change(hub, now);
        hub.pump(self, now);
        outcome
    }

    pub fn home(&self) -> &Home {
        &self.0.home
    }

    /// Writes a line to the daemon's own stderr, without waiting for it.
    pub fn say(&self, text: &str) {
        self.0.console.say(text);
    }

    /// The `[daemon]` table that is in force.
    pub fn config(&self) -> DaemonConfig {
        self.hub().config.daemon.clone()
    }

    /// The limits for a client of one server or of all, or why there is no such server.
    pub fn limits_for(&self, server: Option<&str>) -> Result<Limits, String> {
        self.hub().router.limits_for(server)
    }

    /// The status without wrapped servers, memory and conditions. It does no I/O.
    pub fn snapshot(&self) -> Overview {
        self.hub().snapshot(Instant::now())
    }

    /// Has the status say where HTTP is served.
    pub(crate) fn note_http(&self, address: SocketAddr) {
        self.hub().http = Some(address);
    }

    /// Each server's counts and histograms.
    pub fn tallies(&self) -> Vec<(String, Tally)> {
        self.hub().router.tallies()
    }

    /// Replaces a server's processes. It fails if there is no such server.
    pub fn restart(&self, server: &str) -> Result<(), String> {
        self.update(|hub, _| hub.router.restart(server))
    }

    /// Stops a server until it is restarted. It fails if there is no such server.
    pub fn stop(&self, server: &str) -> Result<(), String> {
        self.update(|hub, _| hub.router.stop(server))
    }

    /// Does what SIGTERM does.
    pub fn shut_down(&self) {
        self.0.stop_asked.notify_one();
    }

    /// Waits until the daemon has begun to shut down.
    pub async fn stopping(&self) {
        let _ = self.0.stopping.subscribe().wait_for(|stopping| *stopping).await;
    }

    /// Puts an edited config in force, or keeps the old one and remembers why.
    fn reload(&self, loaded: Result<Config, String>) {
        self.say(&match &loaded {
            Ok(_) => "the config was reloaded".into(),
            Err(problem) => format!("the old config stays in force: {problem}"),
        });
        self.update(|hub, now| {
            hub.config_error = loaded.as_ref().err().cloned();
            let Ok(config) = loaded else { return };
            hub.router.configure(now, &config);
            hub.logs.retain(|name, _| config.server(name).is_some());
            hub.config = config;
        });
    }
}
