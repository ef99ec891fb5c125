//! The servers of one seed: how each behaves, and its config.

use std::collections::BTreeMap;
use std::time::Duration;

use sump_core::config::{Scope, ServerConfig, Transport};
use sump_core::limits::Limits;
use sump_core::policy::{Confirm, Rules};
use sump_wire::era::Era;

use crate::scene::Scene;

pub const SECOND: Duration = Duration::from_secs(1);

/// No `timeout` or `start_timeout` is shorter, and a healthy server never needs half as long.
pub const SHORTEST_TIMEOUT: Duration = Duration::from_secs(2);
pub const LONGEST_MAX_TIMEOUT: Duration = Duration::from_secs(60);
pub const LONGEST_STOP_TIMEOUT: Duration = Duration::from_secs(2);

/// What every process of one server has in common.
#[derive(Clone, Copy, Debug)]
pub struct Character {
    pub server: usize,
    pub era: Era,
    /// It reads nothing while it works.
    pub serial: bool,
    /// It has no faults, so sump must do it no harm.
    pub healthy: bool,
    pub on_probe: OnProbe,
    pub pipe_bytes: usize,
}

/// What a server of the handshake era does with `server/discover`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnProbe {
    Refuses,
    Ignores,
    Dies,
}

pub fn name(server: usize) -> String {
    format!("s{server}")
}

pub fn number(name: &str) -> usize {
    name[1..2].parse().unwrap()
}

pub fn uris(server: usize) -> [String; 2] {
    [0, 1].map(|resource| format!("s{server}://{resource}"))
}

pub fn character(scene: &mut Scene, server: usize) -> Character {
    let healthy = scene.one_in(3);
    let worst = if healthy { OnProbe::Refuses } else { OnProbe::Dies };
    Character {
        server,
        era: scene.pick(&[Era::Handshake, Era::Stateless]),
        serial: scene.one_in(3),
        healthy,
        on_probe: scene.pick(&[OnProbe::Refuses, OnProbe::Refuses, OnProbe::Ignores, worst]),
        pipe_bytes: if scene.bulky { 65536 } else { scene.pick(&[200, 4096, 65536]) },
    }
}

pub fn limits(scene: &mut Scene) -> Limits {
    let mut limits = Limits::default();
    limits.start_timeout = scene.pick(&[SHORTEST_TIMEOUT, 5 * SECOND]);
    limits.queue_timeout = scene.pick(&[SECOND, 8 * SECOND]);
    limits.queue_size = scene.pick(&[2, 4, 64]);
    limits.max_in_flight = scene.pick(&[1, 2, 8, 256]);
    limits.write_timeout = scene.pick(&[SECOND, 6 * SECOND]);
    limits.timeout = scene.pick(&[SHORTEST_TIMEOUT, 10 * SECOND]);
    limits.max_timeout = scene.pick(&[7 * SECOND, 15 * SECOND, LONGEST_MAX_TIMEOUT]);
    limits.stop_timeout = scene.pick(&[SECOND / 10, LONGEST_STOP_TIMEOUT]);
    limits.max_message = if scene.bulky { 80_000 } else { scene.pick(&[4000, 8000]) };
    limits.max_buffered = limits.max_message * scene.pick(&[4, 1000]);
    limits.confirm_timeout = CONFIRM_TIMEOUT;
    limits.idle_timeout = scene.pick(&[None, None, Some(3 * SECOND)]);
    limits
}

pub fn lane(scene: &mut Scene) -> Option<String> {
    scene.pick(&[None, None, None, Some("a"), Some("a"), Some("b")]).map(str::to_owned)
}

/// The tools of every server: one that writes, one that is destructive, and one that reads.
pub const WRITE: &str = "work";
pub const DESTROY: &str = "wipe";
pub const POLL: &str = "poll";

pub const CONFIRM_TIMEOUT: Duration = Duration::from_secs(5);

fn rules(scene: &mut Scene) -> Rules {
    let confirm = [Confirm::Destructive, Confirm::Destructive, Confirm::Writes, Confirm::Always];
    Rules {
        confirm: scene.one_in(3).then(|| scene.pick(&confirm)),
        cache: scene.one_in(3).then(|| scene.pick(&[SECOND, 20 * SECOND])),
        ..Rules::default()
    }
}

/// Whether its calls may wait for a list or for a yes.
pub fn has_rules(config: &ServerConfig) -> bool {
    config.rules != Rules::default()
}

pub fn config(scene: &mut Scene, server: usize) -> ServerConfig {
    let transport =
        Transport::Command { program: name(server), args: vec![], env: BTreeMap::new(), cwd: None };
    ServerConfig {
        limits: limits(scene),
        restart: !scene.one_in(10),
        lane: lane(scene),
        rules: rules(scene),
        deny: scene.one_in(8).then(|| DESTROY.into()).into_iter().collect(),
        scope: scene.pick(&[Scope::Shared, Scope::Shared, Scope::Directory, Scope::Client]),
        ..ServerConfig::new(name(server), transport)
    }
}
