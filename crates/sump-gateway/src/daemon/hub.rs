//! All that the daemon's tasks share, and the passing of messages between its parts.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Waker;
use std::time::Instant;

use sump_core::supervisor::Event;
use sump_wire::Kind;

use super::Daemon;
use super::link::Mailbox;
use super::servers::Running;
use crate::config::Config;
use crate::store::log::ServerLog;
use sump_core::overview::{Overview, VERSION, millis};
use sump_core::router::{ById, Catalog, InstanceId, Output, Router};

pub(super) struct Hub {
    pub router: Router,
    pub config: Config,
    pub config_error: Option<String>,
    pub http: Option<std::net::SocketAddr>,
    pub clients: ById<Box<Mailbox>>,
    pub running: BTreeMap<InstanceId, Box<Running>>,
    /// One for each server, with the `max_log` that it was opened under.
    pub logs: BTreeMap<Arc<str>, (usize, Arc<ServerLog>)>,
    /// The bytes in all mailboxes.
    pub mail_bytes: usize,
    pub connections: usize,
    pub descriptor_limit: usize,
    /// The task that ticks the router, and when it means to.
    pub clock: Option<(Waker, Option<Instant>)>,
    /// Every server has closed, so clients will get no more.
    pub closed: bool,
    started_at: Instant,
}

impl Hub {
    pub fn new(
        config: Config,
        catalogs: BTreeMap<String, Catalog>,
        descriptor_limit: usize,
    ) -> Self {
        let now = Instant::now();
        Self {
            router: Router::new(now, &config, catalogs),
            config,
            config_error: None,
            http: None,
            clients: ById::default(),
            running: BTreeMap::new(),
            logs: BTreeMap::new(),
            mail_bytes: 0,
            connections: 0,
            descriptor_limit,
            clock: None,
            closed: false,
            started_at: now,
        }
    }

    /// Carries out the router's outputs, and wakes the tasks that have something to do.
    pub fn pump(&mut self, daemon: &Daemon, now: Instant) {
        loop {
            while let Some(output) = self.router.next_output() {
                self.carry_out(daemon, now, output);
            }
            if !self.evict_if_over_budget(daemon, now) {
                break;
            }
        }
        let (wake_at, done) = (self.router.wake_at(), self.router.is_shut_down());
        if let Some((clock, _)) = self.clock.take_if(|(_, planned)| *planned != wake_at || done) {
            clock.wake();
        }
    }

    fn carry_out(&mut self, daemon: &Daemon, now: Instant, output: Output) {
        match output {
            Output::ToClient(id, message) => {
                if let Some(mailbox) = self.clients.get_mut(&id) {
                    Router::fill_bridge(now, &mut mailbox.bridge, message);
                    self.empty_bridge(now, id);
                }
            }
            Output::Room(id) => self.clients.get_mut(&id).into_iter().for_each(|it| it.wake()),
            Output::Create(id, blueprint) => self.start_instance(daemon, id, *blueprint),
            Output::ToServer(id, event) => {
                let Some(running) = self.running.get_mut(&id) else { return };
                // The router bounds calls, but nothing answers a notification.
                let is_notice = matches!(&event, Event::FromClient(message, _)
                    if message.kind() == Kind::Notification && message.cancels().is_none());
                match is_notice && running.driver.supervisor().is_full() {
                    true => running.driver.note("dropped a notification, since the queue is full"),
                    false => running.driver.send(event),
                }
                running.task.take().into_iter().for_each(Waker::wake);
            }
            Output::Note(id, note) => {
                self.running.get(&id).into_iter().for_each(|it| it.driver.note(&note))
            }
            Output::Store(key, catalog) => daemon.0.chores.store(key, catalog),
        }
    }

    pub fn snapshot(&self, now: Instant) -> Overview {
        let mut servers = Vec::new();
        for (mut server, instances) in self.router.servers(now) {
            let running = instances.iter().filter_map(|id| self.running.get(id));
            running.for_each(|running| server.add(&running.driver.status()));
            if let Some((_, log)) = self.logs.get(server.name.as_str()) {
                (server.log_bytes, server.log_dropped_lines) = (log.bytes(), log.dropped_lines());
            }
            servers.push(server);
        }
        Overview {
            version: VERSION,
            pid: Some(std::process::id()),
            uptime_ms: Some(millis(now - self.started_at)),
            connections: self.connections,
            max_connections: Some(self.max_connections()),
            http: self.http,
            config_error: self.config_error.clone(),
            servers,
            lanes: self.router.lanes(now),
        }
    }
}
