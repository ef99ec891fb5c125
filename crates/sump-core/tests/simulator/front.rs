//! Passes messages between clients and supervisors: as the daemon's hub does, or as `wrap` does.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use sump_core::codec::Peer;
use sump_core::config::Config;
use sump_core::failure::{Failure, FailureKind};
use sump_core::history::{Entry, RecordId};
use sump_core::router::{
    Delivery, Directory, InstanceId, Origin, Output, Room, Router, SessionId, must_drop,
};
use sump_core::supervisor::{CallOptions, Event, Report};
use sump_wire::era::Era;
use sump_wire::{Kind, Message};

use crate::cast;
use crate::client::Client;
use crate::host::Host;
use crate::ledger::tag_of;
use crate::world::World;

/// The id of the one client under `wrap`, and of its one supervisor.
pub const WRAPPED_CLIENT: SessionId = SessionId(0);
pub const WRAPPED: InstanceId = InstanceId(0);

pub struct Hub {
    pub router: Router,
    pub config: Config,
    /// The clients that have stopped reading for good, and are still connected.
    pub stalled: BTreeSet<SessionId>,
    /// The calls that the history has seen begin and not end, and those that wait to be saved.
    pub open_records: BTreeSet<RecordId>,
    pub unsaved: Vec<RecordId>,
}

pub fn unguessable() -> String {
    static LAST: AtomicU64 = AtomicU64::new(0);
    format!("{:016}", LAST.fetch_add(1, Relaxed))
}

impl World {
    pub fn connect(&mut self, server: Option<usize>) {
        let Some(hub) = &mut self.hub else { return };
        let directory = self.scene.random.u8(..2);
        let origin = Origin {
            label: "a model".into(),
            server: server.map(|server| cast::name(server).into()),
            directory: Some(Directory { path: format!("/{directory}").into(), fingerprint: None }),
            env: BTreeMap::from([("PWD".into(), format!("/{directory}"))]),
            ..Origin::default()
        };
        let Ok(id) = hub.router.connect(self.scene.now, origin) else { return };
        let era = self.scene.pick(&[Era::Handshake, Era::Stateless]);
        let roots = (era == Era::Handshake && self.scene.one_in(3)).then_some(0);
        self.scene.trace(format_args!("client {id} connects: {era:?}, {server:?}, /{directory}"));
        self.clients.insert(id, Client { roots, ..Client::new(id, era, server, directory) });
    }

    pub fn disconnect(&mut self, id: SessionId) {
        self.scene.trace(format_args!("client {id} disconnects"));
        self.clients.remove(&id);
        match &mut self.hub {
            Some(hub) => {
                hub.stalled.remove(&id);
                hub.router.disconnect(self.scene.now, id);
                self.pump();
            }
            None => self.tell_wrapped(Event::Close),
        }
    }

    pub fn end_input(&mut self, id: SessionId) {
        self.scene.trace(format_args!("client {id} ends its input"));
        self.clients.get_mut(&id).unwrap().input_ended = true;
        match &mut self.hub {
            Some(hub) => {
                hub.router.input_ended(self.scene.now, id);
                self.pump();
            }
            None => self.tell_wrapped(Event::InputEnded),
        }
    }

    /// Whether the client's queue has room, and whether it owes an answer and so is read anyway.
    pub fn room(&mut self, id: SessionId) -> (bool, bool) {
        match (&mut self.hub, self.hosts.get(&WRAPPED)) {
            (Some(hub), _) => {
                let (is_read, client) = (hub.router.room(id) == Room::Plenty, &self.clients[&id]);
                // The router does not say why it reads a client, and may still wait for one that
                // has forgotten a question.
                let may_owe = client.was_asked && !self.scene.calm;
                (is_read && !may_owe, is_read)
            }
            (None, Some(host)) => (!host.supervisor.is_full(), host.supervisor.awaits_client()),
            (None, None) => (false, false),
        }
    }

    pub fn send(&mut self, id: SessionId, message: Message) {
        self.scene.trace(format_args!("client {id} sends {message}"));
        if let Some(hub) = &mut self.hub {
            hub.router.from_client(self.scene.now, id, message);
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

    fn deliver(&mut self, id: SessionId, message: Message) {
        if let Some(client) = self.clients.get_mut(&id) {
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
                    self.deliver(WRAPPED_CLIENT, message);
                }
                (None, Report::Failed(id, why)) => {
                    self.deliver(WRAPPED_CLIENT, why.reply(Some(&id)))
                }
                (None, _) => {}
            }
        }
        self.pump();
        busy
    }

    /// Carries out the router's outputs. A client that is woken reads all that it has.
    pub fn pump(&mut self) {
        while let Some(hub) = &mut self.hub
            && let Some(output) = hub.router.next_output()
        {
            match output {
                Output::WakeSession(id) => self.read_all(id),
                Output::Create(id, spec) => {
                    let mut host = Host::new(spec.settings.clone(), spec.config.scope);
                    host.watch.expect_clients_like(&spec);
                    if spec.handshake_first {
                        host.send(&mut self.scene, Event::ExpectHandshake);
                    }
                    self.hosts.insert(id, host);
                }
                Output::ToServer(id, event) => {
                    if let Event::FromClient(request, _) = &event
                        && let Some(tag) = tag_of(request)
                    {
                        self.scene.ledger.check_permission(tag);
                    }
                    if let Some(host) = self.hosts.get_mut(&id)
                        && !must_drop(&event, &host.supervisor)
                    {
                        host.send(&mut self.scene, event);
                    }
                }
                Output::Record(Entry::Began(call)) => _ = hub.open_records.insert(call.id),
                Output::Record(Entry::Confirmed(call)) => hub.unsaved.push(call.id),
                Output::Record(Entry::Ended(end)) => {
                    assert!(
                        hub.open_records.remove(&end.id),
                        "a record ended twice, or never began"
                    );
                }
                Output::Say(_) => self.scene.count("eviction"),
                Output::WakeServers | Output::Note(..) | Output::Store(..) => {}
            }
        }
    }

    fn read_all(&mut self, id: SessionId) {
        let (Some(hub), Some(client)) = (&mut self.hub, self.clients.get_mut(&id)) else { return };
        client.blocked = false;
        assert!(hub.router.is_connected(id), "client {id} reads, and was disconnected");
        loop {
            match hub.router.take_message(self.scene.now, id) {
                Delivery::Message(message) => client.receive(&mut self.scene, message),
                Delivery::NothingYet => return,
                Delivery::End => return client.has_ended = true,
            }
        }
    }
}
