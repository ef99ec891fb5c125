//! What happens to instances: their supervisors' reports, edits of the config, the user's commands
//! to restart and stop, and the daemon's shutdown.

use std::sync::Arc;
use std::time::Duration;

use sump_wire::Kind;

use super::finish::{finish, resume};
use super::schedule::shutting_down;
use super::{
    answers, attach, deliver, fetch, from_server, jobs, memory, retire, start, subscriptions,
};
use crate::config::{Config, Scope, ServerConfig};
use crate::failure::{Failure, FailureKind};
use crate::router::ids::{Done, InstanceId, JobId, SessionId};
use crate::router::lists::{Introduction, Listing};
use crate::router::origin::{Origin, UnknownName};
use crate::router::output::Output;
use crate::router::parts::Parts;
use crate::router::parts::calls::{Call, Stage};
use crate::router::parts::instances::{Instance, Process};
use crate::router::parts::job::JobKind;
use crate::router::parts::scheduler::Intake;
use crate::router::parts::sessions::guest_key;
use crate::router::parts::timers::Timer;
use crate::supervisor::{Event, Greeting, Report};

/// How long a shutdown waits for live calls.
pub const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);

pub fn on_report(parts: &mut Parts, id: InstanceId, report: Report) -> Done {
    if matches!(report, Report::Ready(_) | Report::Unavailable(_) | Report::Closed) {
        start::end_turn(parts, id);
    }
    match report {
        Report::Answer { reply, took } => {
            answers::on_answer(parts, JobId::from_wire(reply.id()?)?, reply, took)
        }
        Report::Failed(job, failure) => {
            answers::on_failure(parts, JobId::from_wire(&job)?, &failure)
        }
        Report::Released(job) => jobs::remove(parts, JobId::from_wire(&job)?).map(drop),
        Report::LateReply => {
            jobs::empty_cache(parts, id);
            Some(())
        }
        Report::Message(request) if request.kind() == Kind::Request => {
            from_server::on_request(parts, id, request)
        }
        Report::Message(notification) => {
            from_server::on_notification(parts, id, notification);
            Some(())
        }
        Report::Ready(greeting) => on_ready(parts, id, greeting.as_deref()?),
        Report::Down => on_down(parts, id),
        Report::Unavailable(failure) => on_unavailable(parts, id, *failure),
        Report::Closed => on_closed(parts, id),
    }
}

fn on_ready(parts: &mut Parts, id: InstanceId, greeting: &Greeting) -> Done {
    let Greeting { era, version, capabilities, info, instructions } = greeting.clone();
    let instance = parts.instances.get_mut(id)?;
    instance.process = Process::Ready(era);
    instance.is_restarting = false;
    if !instance.is_serving() {
        return Some(());
    }
    if let Some(record) = parts.servers.record_mut(&instance.name) {
        record.cannot_start = false;
    }
    let catalog = parts.catalogs.get_mut(id)?;
    catalog.introduce(Introduction { capabilities, info, instructions, version: Some(version) });
    let unverified = catalog.unverified();
    fetch::store(parts, id);
    jobs::set_intake(parts, id, Intake::Open);
    subscriptions::resync(parts, id);
    for listing in unverified {
        fetch::begin(parts, id, listing);
    }
    Some(())
}

fn on_down(parts: &mut Parts, id: InstanceId) -> Done {
    parts.instances.get_mut(id)?.process = Process::Down;
    parts.catalogs.get_mut(id)?.mark_process_ended();
    parts.tasks.remove_instance(id);
    parts.polls.empty(id);
    jobs::set_intake(parts, id, Intake::NotReady);
    retire::close_if_unused(parts, id);
    Some(())
}

fn on_unavailable(parts: &mut Parts, id: InstanceId, mut failure: Failure) -> Done {
    let instance = parts.instances.get_mut(id)?;
    instance.is_restarting = false;
    if instance.process == Process::Starting {
        instance.process = Process::Down;
    }
    // The jobs of an instance that is on its way out go to the next one.
    let instance = parts.instances.get(id)?;
    if instance.is_serving() {
        if failure.kind != FailureKind::Stopped && has_running_neighbour(parts, instance) {
            failure = failure.advise(
                "Another process of it runs in this directory. If it holds a lock, set exclusive = true.",
            );
        }
        if let Some(record) = parts.servers.record_mut(&instance.name) {
            record.cannot_start = failure.kind != FailureKind::Stopped;
        }
        for job in parts.scheduler.awaiting_instance(id) {
            answers::on_failure(parts, job, &failure);
        }
    }
    retire::close_if_unused(parts, id);
    Some(())
}

fn has_running_neighbour(parts: &Parts, instance: &Instance) -> bool {
    let mut others = parts.instances.of_server(&instance.name);
    instance.config.scope == Scope::Directory
        && others.any(|(_, it)| it.is_ready() && it.key.directory() == instance.key.directory())
}

/// The instance's sessions, their subscriptions and their waiting calls move to the next one.
fn on_closed(parts: &mut Parts, id: InstanceId) -> Done {
    let mut waiting = Vec::new();
    for (job_id, job) in parts.scheduler.remove_instance(parts.now, id) {
        parts.timers.clear(Timer::Job(job_id));
        waiting.extend(job.calls);
    }
    let (old, mut catalog) = (parts.instances.remove(id)?, parts.catalogs.remove_instance(id)?);
    waiting.extend(Listing::ALL.into_iter().flat_map(|listing| catalog.end_fetch(listing)));
    parts.questions.remove_instance(id);
    parts.tasks.remove_instance(id);
    parts.polls.empty(id);
    parts.timers.clear(Timer::Polls(id));
    parts.budget.set_server_bytes(id, 0);
    // Guests come last, so that they join a real client's process. Of the others the newest comes
    // first, since it has seen the folder that is there now.
    let mut sessions: Vec<SessionId> = old.attached().iter().rev().copied().collect();
    sessions.sort_by_key(|it| parts.sessions.get(*it).is_some_and(|it| it.joins_any_process()));
    for session in sessions {
        let held = parts.subscriptions.take(id, session);
        if let Ok(next) = attach::attach(parts, session, &old.name) {
            attach::announce_lists(parts, session, catalog.catalog());
            subscriptions::renew(parts, next, session, held);
        }
    }
    parts.subscriptions.remove_instance(id);
    waiting.sort_unstable();
    for call in waiting {
        resume(parts, call);
    }
    Some(())
}

/// Whether a running process of `old` can go on under `new`.
fn is_same_process(old: &ServerConfig, new: &ServerConfig) -> bool {
    (&old.transport, &old.limits, old.restart) == (&new.transport, &new.limits, new.restart)
        && (old.scope, old.exclusive, &old.pass_env) == (new.scope, new.exclusive, &new.pass_env)
        && old.handshake_first == new.handshake_first
}

/// Only servers whose processes would differ are restarted, after the calls that they were sent.
pub fn configure(parts: &mut Parts, config: &Config) -> Done {
    // A yes is for the program that was configured when the question was asked.
    fail_pending(parts, |parts, name| {
        let old = parts.servers.find(name).map(|it| &it.config.transport);
        let cause = "was changed in the config while the call waited for a yes";
        (config.server(name).map(|it| &it.transport) != old)
            .then(|| Failure::new(FailureKind::Stopped, name, cause).advise("Call it again."))
    });
    let offers_changed = parts.servers.configure(config);
    parts.budget.set_limit(config.defaults.max_buffered);
    parts.offers.clear();
    for id in parts.instances.ids() {
        let instance = parts.instances.get_mut(id)?;
        let new = parts.servers.find(&instance.name).map(|server| &server.config);
        match new.filter(|new| is_same_process(&instance.config, new)) {
            Some(new) => {
                if std::mem::replace(&mut instance.config, new.clone()) != *new {
                    parts.polls.empty(id);
                }
                fetch::update_warnings(parts, id);
            }
            None => retire::retire(parts, id),
        }
    }
    if offers_changed {
        announce_config(parts);
    }
    memory::wake_all(parts);
    Some(())
}

/// Tells each client that has opened of servers that came or went, and of tools shown or hidden.
fn announce_config(parts: &mut Parts) {
    let opened = parts.sessions.all().filter(|(_, session)| session.declared().is_some());
    let mut opened: Vec<_> = opened.map(|(id, it)| (id, it.origin.server.is_some())).collect();
    opened.sort_unstable();
    for (session, has_one_server) in opened {
        let listings = if has_one_server { &[Listing::Tools][..] } else { &Listing::ANNOUNCED };
        for listing in listings {
            deliver::to_client(parts, session, listing.changed());
        }
    }
}

/// Replaces a server's processes. If it has none that `asker` would use, one is started, so that
/// the user learns whether it can start.
pub fn restart(parts: &mut Parts, name: &str, asker: &Origin) -> Result<(), UnknownName> {
    let config = parts.servers.named_by(&Origin::default(), name)?.config.clone();
    if let Some(key) = guest_key(asker, &config).filter(|_| parts.closing_at.is_none())
        && !parts.instances.of_server(name).any(|(_, it)| it.key.directory() == key.directory())
    {
        let fingerprint = asker.directory.as_ref().and_then(|directory| directory.fingerprint);
        attach::create(parts, config, key, (SessionId::ROUTER, fingerprint), None);
    }
    steer(parts, name, Steering::Restart);
    Ok(())
}

/// Stops a server's processes. Its calls fail until it is restarted.
pub fn stop(parts: &mut Parts, name: &str) -> Result<(), UnknownName> {
    parts.servers.named_by(&Origin::default(), name)?;
    steer(parts, name, Steering::Stop);
    fail_pending(parts, |_, server| (**server == *name).then(|| Failure::stopped_by_user(server)));
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Steering {
    Restart,
    Stop,
}

fn steer(parts: &mut Parts, name: &str, steering: Steering) {
    if let Some(record) = parts.servers.record_mut(name) {
        record.is_stopped = steering == Steering::Stop;
        record.cannot_start = false;
    }
    for id in parts.instances.of_server(name).map(|(id, _)| id).collect::<Vec<_>>() {
        let event = if steering == Steering::Stop { Event::Stop } else { Event::Restart };
        parts.outputs.push_back(Output::ToServer(id, event));
        if let Some(instance) = parts.instances.get_mut(id) {
            instance.is_restarting = steering == Steering::Restart;
        }
        retire::close_if_unused(parts, id);
    }
}

/// Refuses new calls from now on, and those that have no yes yet.
pub fn shut_down(parts: &mut Parts) {
    let closing_at = *parts.closing_at.get_or_insert(parts.now + SHUTDOWN_GRACE);
    parts.timers.set(Timer::Shutdown, closing_at);
    fail_pending(parts, |_, server| Some(shutting_down(server)));
}

/// Ends the calls that wait for a yes, if `failure_of` has a failure for their server.
fn fail_pending(parts: &mut Parts, failure_of: impl Fn(&Parts, &Arc<str>) -> Option<Failure>) {
    let pending = parts.confirmations.pending();
    let failing = pending.filter_map(|(id, it)| Some((id, failure_of(parts, &it.subject.server)?)));
    for (call, failure) in failing.collect::<Vec<_>>() {
        finish(parts, call, failure);
    }
}

/// During a shutdown, closes every instance once the live calls are done or out of time.
pub fn close_if_done(parts: &mut Parts) {
    let Some(closing_at) = parts.closing_at else { return };
    // A direct job may wait on a task for ever.
    let is_live = |call: &Call| match call.stage() {
        Stage::Queued(job) => {
            parts.scheduler.find(job).is_some_and(|it| it.0.kind != JobKind::Direct)
        }
        Stage::Running(_) => true,
        _ => false,
    };
    if closing_at <= parts.now || !parts.calls.all().any(|(_, call)| is_live(call)) {
        for id in parts.instances.ids() {
            retire::close(parts, id);
        }
    }
}
