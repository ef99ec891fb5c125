//! Passes messages between clients and supervisors: as the daemon's hub does, or as `wrap` does.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use sump_core::bridge::{self, Bridge};
use sump_core::codec::Peer;
use sump_core::config::Config;
use sump_core::failure::{Failure, FailureKind};
use sump_core::router::{ClientId, InstanceId, Origin, Output, Router};
use sump_core::supervisor::{CallOptions, Event, Report};
use sump_wire::era::Era;
use sump_wire::{Kind, Message};

use crate::cast;
use crate::client::Client;
use crate::host::Host;
use crate::world::World;

/// The id of the one client and the one supervisor under `wrap`.
pub const WRAPPED: u64 = 0;

pub struct Hub {
    pub router: Router,
    pub bridges: BTreeMap<ClientId, Bridge>,
    pub config: Config,
}

fn unguessable() -> String {
    static LAST: AtomicU64 = AtomicU64::new(0);
    format!("{:016}", LAST.fetch_add(1, Relaxed))
}

impl World {
    pub fn connect(&mut self, server: Option<usize>) {
        let Some(hub) = &mut self.hub else { return };
        let (name, directory) = (server.map(cast::name), self.scene.random.u8(..2));
        let Ok(limits) = hub.router.limits_for(name.as_deref()) else { return };
        let (max_parked, park_time) = (limits.queue_size, limits.max_timeout);
        let origin = Origin {
            label: "a model".into(),
            server: name.map(Into::into),
            directory: Some(format!("/{directory}").into()),
        };
        let id = hub.router.connect(origin).unwrap();
        hub.bridges
            .insert(id, Bridge::new(bridge::Settings { max_parked, park_time, unguessable }));
        let era = self.scene.pick(&[Era::Handshake, Era::Stateless]);
        self.scene.trace(format_args!("client {id} connects: {era:?}, {server:?}, /{directory}"));
        self.clients.insert(id, Client::new(id, era, server, directory));
    }

    pub fn disconnect(&mut self, id: ClientId) {
        self.scene.trace(format_args!("client {id} disconnects"));
        self.clients.remove(&id);
        match &mut self.hub {
            Some(hub) => {
                hub.bridges.remove(&id);
                hub.router.disconnect(self.scene.now, id);
                self.pump();
            }
            None => self.tell_wrapped(Event::Close),
        }
    }

    pub fn end_input(&mut self, id: ClientId) {
        self.scene.trace(format_args!("client {id} ends its input"));
        self.clients.get_mut(&id).unwrap().input_ended = true;
        match &mut self.hub {
            Some(hub) => {
                hub.bridges.get_mut(&id).unwrap().input_ended();
                self.empty_bridge(id);
                self.pump();
            }
            None => self.tell_wrapped(Event::InputEnded),
        }
    }

    /// Whether the client's queue has room, and whether it owes an answer and so is read anyway.
    pub fn room(&self, id: ClientId) -> (bool, bool) {
        match (&self.hub, self.hosts.get(&WRAPPED)) {
            (Some(hub), _) => (hub.router.has_room(id), hub.bridges[&id].awaits_client()),
            (None, Some(host)) => (!host.supervisor.is_full(), host.supervisor.awaits_client()),
            (None, None) => (false, false),
        }
    }

    pub fn send(&mut self, id: ClientId, message: Message) {
        self.scene.trace(format_args!("client {id} sends {message}"));
        if let Some(hub) = &mut self.hub {
            hub.bridges.get_mut(&id).unwrap().from_client(self.scene.now, message);
            self.empty_bridge(id);
            self.pump();
        } else if self.room(id).0 || !Peer::needs_room(&message) {
            self.tell_wrapped(Event::FromClient(message, CallOptions::default()));
        } else if message.kind() == Kind::Request {
            let busy = Failure::new(FailureKind::Busy, &"s0".into(), "is full");
            self.deliver(id, busy.reply(message.id()));
        }
    }

    pub fn tell_wrapped(&mut self, event: Event) {
        if let Some(host) = self.hosts.get_mut(&WRAPPED) {
            host.send(&mut self.scene, event);
            self.poll(WRAPPED);
        }
    }

    fn deliver(&mut self, id: ClientId, message: Message) {
        if let Some(client) = self.clients.get_mut(&id) {
            client.blocked = false;
            client.receive(&mut self.scene, message);
        }
    }

    /// Gives a supervisor its turn, and says whether it had anything to do.
    pub fn poll(&mut self, id: InstanceId) -> bool {
        let Some(host) = self.hosts.get_mut(&id) else { return false };
        let busy = host.poll(&mut self.scene);
        for report in std::mem::take(&mut host.reports) {
            if let Report::Closed = report {
                let host = self.hosts.remove(&id).expect("one last report");
                assert!(host.process.is_none(), "closed with a process left");
                let left: Vec<_> =
                    host.supervisor.tables().into_iter().filter(|it| it.1 > 0).collect();
                assert!(left.iter().all(|it| it.0 == "subscriptions"), "closed with {left:?}");
            }
            match (&mut self.hub, report) {
                (Some(hub), report) => hub.router.report(self.scene.now, id, report),
                (None, Report::Answer { reply: message, .. } | Report::Message(message)) => {
                    self.deliver(WRAPPED, message);
                }
                (None, Report::Failed(id, why)) => self.deliver(WRAPPED, why.reply(Some(&id))),
                (None, _) => {}
            }
        }
        self.pump();
        busy
    }

    pub fn empty_bridge(&mut self, id: ClientId) {
        let Some(Hub { router, bridges, .. }) = &mut self.hub else { return };
        let mut messages = Vec::new();
        router.empty_bridge(self.scene.now, id, bridges.get_mut(&id).unwrap(), |it| {
            messages.push(it)
        });
        messages.into_iter().for_each(|message| self.deliver(id, message));
    }

    pub fn pump(&mut self) {
        while let Some(hub) = &mut self.hub
            && let Some(output) = hub.router.next_output()
        {
            match output {
                Output::ToClient(id, message) => {
                    let Some(bridge) = hub.bridges.get_mut(&id) else { continue };
                    Router::fill_bridge(self.scene.now, bridge, message);
                    self.empty_bridge(id);
                }
                Output::Room(id) => _ = self.clients.entry(id).and_modify(|it| it.blocked = false),
                Output::Create(id, plan) => {
                    self.hosts.insert(id, Host::new(plan.settings, plan.config.scope));
                }
                Output::ToServer(id, event) => {
                    let Some(host) = self.hosts.get_mut(&id) else { continue };
                    let is_notice = matches!(&event, Event::FromClient(message, _)
                        if message.kind() == Kind::Notification && message.cancels().is_none());
                    if !(is_notice && host.supervisor.is_full()) {
                        host.send(&mut self.scene, event);
                    }
                }
                Output::Note(..) | Output::Store(..) => {}
            }
        }
    }
}
