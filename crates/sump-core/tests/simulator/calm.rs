//! After the faults: every server serves again, every table empties, and the shutdown ends.

use std::time::Duration;

use sump_core::config::Scope;
use sump_core::router::{Origin, SHUTDOWN_GRACE, SessionId};
use sump_core::supervisor::Event;

use crate::cast::{self, LONGEST_MAX_TIMEOUT, LONGEST_STOP_TIMEOUT, SECOND};
use crate::world::World;

const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

/// A process that hangs unnoticed costs one call.
const TRIES: usize = 2;

impl World {
    fn pass(&mut self, span: Duration) {
        let until = self.scene.now + span;
        while self.scene.now < until {
            self.wait(until - self.scene.now);
            self.end_step();
        }
        self.settle();
    }

    /// The checks of promise 2 end this, if nothing else does.
    fn finish_requests(&mut self) {
        self.settle();
        while self.clients.values().any(|client| client.awaited().next().is_some()) {
            self.wait(LONGEST_MAX_TIMEOUT * 2);
            self.settle();
            self.end_step();
        }
    }

    pub fn recover(&mut self) {
        self.scene.trace(format_args!("the faults stop"));
        self.scene.calm = true;
        for id in self.hub.iter().flat_map(|hub| hub.stalled.clone()).collect::<Vec<_>>() {
            self.disconnect(id);
        }
        self.finish_requests();
        // Long enough for every ask to expire, and every process that will wake to do so.
        self.pass(LONGEST_MAX_TIMEOUT + LONGEST_BACKOFF);
        self.stop_asking();
        self.connect(None);
        let servers = self.scene.ledger.servers.iter().filter(|server| server.configured);
        let servers: Vec<usize> = servers.map(|server| server.character.server).collect();
        let clients = self.clients.values().filter(|client| !client.input_ended);
        for (id, own) in clients.map(|client| (client.id, client.server)).collect::<Vec<_>>() {
            for &server in servers.iter().filter(|server| own.is_none_or(|own| own == **server)) {
                self.expect_service(id, server);
            }
        }
        self.expect_empty_tables();
    }

    /// Nobody answers questions in the calm, so no call may need a yes.
    fn stop_asking(&mut self) {
        let Some(hub) = &mut self.hub else { return };
        let in_ledger = self.scene.ledger.servers.iter_mut().map(|server| &mut server.config);
        for config in hub.config.servers.iter_mut().chain(in_ledger) {
            config.rules.confirm = None;
        }
        hub.router.configure(self.scene.now, &hub.config);
        self.pump();
    }

    fn expect_service(&mut self, id: SessionId, server: usize) {
        let restarts = self.scene.ledger.servers[server].config.restart;
        if !restarts && self.hub.is_none() {
            return;
        }
        for _ in 0..TRIES {
            if let Some(hub) = &mut self.hub {
                let overview = hub.router.overview(self.scene.now, |_| None);
                let status =
                    overview.servers.iter().find(|it| it.name == cast::name(server)).unwrap();
                if !restarts || status.state == sump_core::status::State::Stopped {
                    hub.router.restart(self.scene.now, &status.name, &Origin::default()).unwrap();
                    self.scene.ledger.servers[server].steered = true;
                    self.pump();
                }
            }
            if self.is_served(id, server) {
                return self.expect_updates(id, server);
            }
            self.pass(LONGEST_BACKOFF + 15 * SECOND);
        }
        panic!("s{server} does not serve client {id} again");
    }

    fn is_served(&mut self, id: SessionId, server: usize) -> bool {
        assert!(self.room(id).0, "client {id} has nothing pending, and no room");
        for _ in ["initialize", "initialized"] {
            let opening = self.clients.get_mut(&id).unwrap().open(&mut self.scene);
            opening.into_iter().for_each(|message| self.send(id, message));
            self.finish_requests();
        }
        let client = self.clients.get_mut(&id).unwrap();
        if !client.opened {
            return false;
        }
        let (tag, request) = client.call(&mut self.scene, server, cast::WRITE, false);
        self.send(id, request);
        self.finish_requests();
        self.scene.ledger.call(tag).result.is_some()
    }

    fn expect_updates(&mut self, id: SessionId, server: usize) {
        self.clients.get_mut(&id).unwrap().updates.clear();
        let processes = self.hosts.values_mut().filter_map(|host| host.process.as_mut());
        processes.for_each(|process| process.server.update_resources());
        self.settle();
        let client = &self.clients[&id];
        for uri in cast::uris(server) {
            if client.subscriptions.get(&uri) == Some(&true) {
                assert!(
                    client.updates.contains(&uri),
                    "client {id} lost its subscription to {uri}"
                );
                self.scene.count("update after the calm");
            }
        }
    }

    fn expect_empty_tables(&mut self) {
        for id in self.clients.keys().copied().collect::<Vec<_>>() {
            self.end_input(id);
        }
        self.pass(LONGEST_MAX_TIMEOUT);
        let Some(hub) = &self.hub else {
            return assert!(self.hosts.is_empty(), "wrap outlives its client's input");
        };
        assert!(self.clients.values().all(|client| client.has_ended), "a connection never ends");
        assert!(hub.open_records.is_empty(), "a call's record never ends");
        for id in self.clients.keys().copied().collect::<Vec<_>>() {
            self.disconnect(id);
        }
        self.pass(LONGEST_MAX_TIMEOUT);
        let router = self.hub.iter().flat_map(|hub| hub.router.tables());
        let supervisors = self.hosts.values().flat_map(|host| host.supervisor.tables());
        let left: Vec<_> = router.chain(supervisors).filter(|(_, size)| *size > 0).collect();
        assert!(left.is_empty(), "promise 3: with no client left, the tables hold {left:?}");
        for host in self.hosts.values() {
            let server = &self.scene.ledger.servers[host.watch.server];
            let unwanted = !server.configured || server.config.scope == Scope::Client;
            let unused = host.watch.limits.idle_timeout.is_some() && host.process.is_some();
            assert!(!unwanted && !unused, "{} is left running", host.watch);
        }
    }

    pub fn begin_shutdown(&mut self) {
        self.scene.trace(format_args!("shutdown"));
        self.scene.ledger.shutting_down = true;
        match &mut self.hub {
            Some(hub) => hub.router.shut_down(self.scene.now),
            None => self.tell_wrapped(Event::Close),
        }
        self.pump();
    }

    pub fn finish_shutdown(&mut self) {
        self.pass(SHUTDOWN_GRACE + 3 * LONGEST_STOP_TIMEOUT);
        assert!(self.hosts.is_empty(), "promise 2: the shutdown does not end");
        assert!(self.hub.as_ref().is_none_or(|hub| hub.router.is_shut_down()));
        // A call that waits in a bridge for its client's answer ends with the connection.
        for client in self.clients.values().filter(|client| client.asks.is_empty()) {
            let left: Vec<_> = client.awaited().map(|pending| &pending.want).collect();
            assert!(left.is_empty(), "promise 4: client {} got no answer to {left:?}", client.id);
        }
    }
}
