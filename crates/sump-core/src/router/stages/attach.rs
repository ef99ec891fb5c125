//! Chooses the instance of a server that serves a session, and makes one if none fits.

use std::sync::Arc;

use sump_wire::era::{ClientIdentity, Era};

use super::retire::retire;
use super::schedule::shutting_down;
use super::{deliver, fetch, subscriptions};
use crate::config::ServerConfig;
use crate::failure::{Failure, FailureKind};
use crate::router::ids::{Done, InstanceId, SessionId};
use crate::router::lists::{Catalog, Listing};
use crate::router::output::{InstanceSpec, Output};
use crate::router::parts::instances::{Instance, InstanceState, Process};
use crate::router::parts::sharing::{Declared, Key, Roots};
use crate::router::parts::{Parts, Step};
use crate::supervisor::{Event, Opener, Settings};

/// Each instance may be a process, so clients must not be able to make them without end.
const MAX_INSTANCES: usize = 256;

/// What a server is told when sump opens it for no client in particular. Roots would change the
/// server for everyone, so it is never offered them.
const OWN_CAPABILITIES: &str = r#"{"sampling":{},"elicitation":{"form":{},"url":{}}}"#;

pub const ROOTS_CHANGED: &str = "notifications/roots/list_changed";

/// The instance of `server` that serves `session`.
pub fn attach(
    parts: &mut Parts,
    session: SessionId,
    server: &Arc<str>,
) -> Result<InstanceId, Failure> {
    let gone = || Failure::new(FailureKind::Stopped, server, "is no longer in the config");
    let config = &parts.servers.find(server).ok_or_else(gone)?.config;
    if let Some(id) = parts.instances.attachment(session, server) {
        return Ok(id);
    }
    let (config, client) = (config.clone(), parts.sessions.get(session).ok_or_else(gone)?);
    let key = client.key(session, &config);
    let fingerprint = client.origin.directory.as_ref().and_then(|it| it.fingerprint);
    retire_outdated(parts, server, &key, (session, fingerprint));
    let id = match find(parts, &config, &key) {
        Some(id) => id,
        None if parts.closing_at.is_some() => return Err(shutting_down(server)),
        None if !make_room(parts, server) => {
            let busy =
                Failure::new(FailureKind::Busy, server, format!("has {MAX_INSTANCES} processes"));
            return Err(busy.advise("Give it a wider scope, or an idle_timeout."));
        }
        None => {
            let declared = parts.sessions.get(session).and_then(|it| it.declared().cloned());
            create(parts, config, key, (session, fingerprint), declared)
        }
    };
    parts.instances.attach(session, id);
    subscriptions::raise_log_level(parts, id, session);
    Ok(id)
}

/// Says whether a server may have one more instance. At the limit, one that has no client makes way.
fn make_room(parts: &mut Parts, server: &str) -> bool {
    let instances = || parts.instances.of_server(server);
    if instances().filter(|(_, it)| it.state != InstanceState::Closing).count() < MAX_INSTANCES {
        return true;
    }
    let deserted = instances().find(|(_, it)| it.is_serving() && it.attached().is_empty());
    let Some((id, _)) = deserted else { return false };
    retire(parts, id);
    true
}

fn shares_directory(instance: &Instance, key: &Key) -> bool {
    matches!((&instance.key, key), (Key::Directory(a), Key::Directory(b)) if a.directory == b.directory)
}

/// Retires the processes in a directory that must make way for a new session: those that only
/// guests have used, and those that run in a folder which has since been deleted and made again.
fn retire_outdated(parts: &mut Parts, server: &str, key: &Key, newcomer: (SessionId, Option<u64>)) {
    let must_make_way = |instance: &Instance| {
        let (maker, fingerprint) = instance.made_for;
        let in_other_folder = fingerprint.zip(newcomer.1).is_some_and(|(old, new)| old != new);
        let is_for_guests = instance.key.is_for_guests() && !key.is_for_guests();
        shares_directory(instance, key)
            && (is_for_guests || (in_other_folder && maker < newcomer.0))
    };
    let outdated = parts.instances.of_server(server).filter(|(_, it)| must_make_way(it));
    for id in outdated.map(|(id, _)| id).collect::<Vec<_>>() {
        // The newcomer waits here for the next instance, and must not be answered from this one's lists.
        if let Some(catalog) = parts.catalogs.get_mut(id) {
            catalog.replace(Catalog::default());
        }
        retire(parts, id);
    }
}

/// The best instance that a session with this key may use, or must wait behind.
fn find(parts: &Parts, config: &ServerConfig, key: &Key) -> Option<InstanceId> {
    let takes_any = key.is_for_guests() || config.exclusive;
    let fits = |instance: &Instance| {
        let is_near =
            shares_directory(instance, key) && (takes_any || instance.key.is_for_guests());
        instance.key == *key || is_near
    };
    let fitting = parts.instances.of_server(&config.name).filter(|(_, instance)| fits(instance));
    let best = fitting
        .min_by_key(|(_, it)| (!it.is_serving(), !it.is_ready(), it.process == Process::Down));
    best.map(|(id, _)| id)
}

/// Makes an instance, which starts no process until it has a job.
pub fn create(
    parts: &mut Parts,
    config: Arc<ServerConfig>,
    key: Key,
    made_for: (SessionId, Option<u64>),
    declared: Option<Declared>,
) -> InstanceId {
    let name = Arc::<str>::from(config.name.as_str());
    let catalog = parts.catalogs.stored(&key.catalog_name(&config)).cloned().unwrap_or_default();
    let declared = declared.filter(|_| key.view().is_some_and(|view| view.client.is_some()));
    let handshake_first = config.handshake_first
        || catalog.spoke_handshake()
        || declared.as_ref().is_some_and(|declared| declared.era == Era::Handshake);
    let identity =
        declared.map_or_else(|| ClientIdentity::sump(OWN_CAPABILITIES), |it| it.identity);
    let (limits, restart) = (config.limits.clone(), config.restart);
    let spec = InstanceSpec {
        settings: Settings { name: name.clone(), limits, restart, opener: Opener::Sump(identity) },
        config: config.clone(),
        directory: key.directory().map(Into::into),
        variables: key.view().map(|view| view.variables.clone()).unwrap_or_default(),
        handshake_first,
    };
    let (slots, is_stopped) = (
        config.limits.max_in_flight,
        parts.servers.find(&name).is_some_and(|it| it.record.is_stopped),
    );
    let id = parts.instances.add(name, config, key, made_for);
    parts.scheduler.add_instance(id, slots);
    parts.catalogs.add_instance(id, catalog);
    parts.outputs.push_back(Output::Create(id, Box::new(spec)));
    if is_stopped {
        parts.outputs.push_back(Output::ToServer(id, Event::Stop));
    }
    fetch::update_warnings(parts, id);
    id
}

pub fn detach(parts: &mut Parts, session: SessionId, id: InstanceId) {
    parts.instances.detach(session, id);
    parts.tasks.remove_session(id, session);
    subscriptions::release(parts, id, session);
    parts.steps.push_back(Step::CloseIfUnused(id));
}

/// A session has declared other capabilities, or told its roots. Where servers are shared by
/// directory, it goes to the instances that fit it now.
pub fn reattach(parts: &mut Parts, session: SessionId) {
    for id in parts.instances.attachments(session) {
        reattach_from(parts, session, id);
    }
}

fn reattach_from(parts: &mut Parts, session: SessionId, id: InstanceId) -> Done {
    let (instance, client) = (parts.instances.get(id)?, parts.sessions.get(session)?);
    let key = client.key(session, &instance.config);
    let by_directory = matches!(instance.key, Key::Directory(_)) && instance.is_serving();
    if !by_directory || key == instance.key || key.is_for_guests() {
        return Some(());
    }
    let is_guest =
        |other: &SessionId| parts.sessions.get(*other).is_some_and(|it| it.joins_any_process());
    let is_alone = instance.attached().iter().all(|other| *other == session || is_guest(other));
    let has_better =
        parts.instances.of_server(&instance.name).any(|(_, it)| it.key == key && it.is_serving());
    if is_alone && !has_better && instance.key.opens_like(&key) {
        return change_roots(parts, id, key);
    }
    if instance.config.exclusive && !instance.key.is_for_guests() {
        return Some(());
    }
    let (server, old) = (instance.name.clone(), parts.catalogs.get(id)?.catalog().clone());
    let had_roots = !matches!(instance.key.roots(), Some(Roots::Unknown(_)));
    let held = subscriptions::release(parts, id, session);
    detach(parts, session, id);
    if let Ok(next) = attach(parts, session, &server) {
        subscriptions::renew(parts, next, session, held);
    }
    if had_roots {
        announce_lists(parts, session, &old);
    }
    Some(())
}

/// A process that serves one client alone stays with it, and keeps its state, as it would without sump.
fn change_roots(parts: &mut Parts, id: InstanceId, key: Key) -> Done {
    let instance = parts.instances.get_mut(id)?;
    let had_roots =
        matches!(std::mem::replace(&mut instance.key, key).roots(), Some(Roots::Listed(_)));
    parts.polls.empty(id);
    if instance.process == Process::Down {
        if let Some(stored) =
            parts.catalogs.stored(&instance.key.catalog_name(&instance.config)).cloned()
        {
            parts.catalogs.get_mut(id)?.replace(stored);
        }
        return Some(());
    }
    if had_roots {
        deliver::to_server(parts, id, sump_wire::Message::notification(ROOTS_CHANGED, "{}"));
    }
    fetch::store(parts, id)
}

/// Tells a client that whatever `catalog` offered may have changed.
pub fn announce_lists(parts: &mut Parts, session: SessionId, catalog: &Catalog) {
    for listing in Listing::ANNOUNCED {
        if catalog.offers(listing.capability()) == Some(true) {
            deliver::to_client(parts, session, listing.changed());
        }
    }
}
