//! The router's part of a status: servers, calls, queues, lanes and what waits for a yes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use super::confirm;
use crate::overview::{
    CallStatus, LISTED_CALLS, LaneStatus, PendingCall, ProcessStatus, ServerStatus, millis,
};
use crate::router::ids::{InstanceId, JobId, SessionId};
use crate::router::parts::Parts;
use crate::router::parts::calls::Stage;
use crate::router::parts::job::JobStage;
use crate::router::parts::servers::Server;
use crate::status::{State, Status};
use crate::supervisor::{method_of, tool_of};

/// Each server in the config's order. `status_of` asks an instance's supervisor for the rest.
pub fn servers(
    parts: &Parts,
    now: Instant,
    status_of: impl Fn(InstanceId) -> Option<Status>,
) -> Vec<ServerStatus> {
    let mut statuses: BTreeMap<&str, ServerStatus> =
        parts.servers.in_order().map(|it| (&*it.name, server(parts, it, &status_of))).collect();
    let mut listed = Vec::new();
    for (id, job, progress) in parts.scheduler.jobs().filter(|it| it.2.stage == JobStage::Sent) {
        listed.push((true, progress.sent_at, id.0, job.instance, &job.request, job.owner));
    }
    for (id, call) in parts.calls.all() {
        let waits = match call.stage() {
            Stage::Queued(job) => parts.scheduler.find(job).is_some_and(|it| !it.1.stage.is_sent()),
            Stage::AwaitsRoots | Stage::AwaitsList(..) | Stage::AwaitsReader => true,
            _ => false,
        };
        let server = call.server.as_deref().filter(|_| waits);
        if let Some(instance) = server.and_then(|it| parts.instances.attachment(call.session, it)) {
            listed.push((false, call.arrived, id.0, instance, &call.request, call.session));
        }
    }
    listed.sort_unstable_by_key(|(_, since, id, ..)| (*since, *id));
    for (is_sent, since, _, instance, request, session) in listed {
        let name = parts.instances.get(instance).map_or("", |instance| &instance.name);
        let Some(status) = statuses.get_mut(name) else { continue };
        let (count, calls) = if is_sent {
            (&mut status.in_flight, &mut status.calls)
        } else {
            (&mut status.queued, &mut status.waiting)
        };
        *count += 1;
        if calls.len() < LISTED_CALLS {
            calls.push(describe(parts, name, request, session, now - since));
        }
    }
    parts.servers.in_order().filter_map(|server| statuses.remove(&*server.name)).collect()
}

fn server(
    parts: &Parts,
    Server { name, config, record }: &Server,
    status_of: impl Fn(InstanceId) -> Option<Status>,
) -> ServerStatus {
    let mut server = ServerStatus::new(name, &record.tally);
    server.lane = config.lane.clone();
    server.scope = Some(config.scope);
    server.restarts = record.past_restarts;
    server.last_failure = record.past_failure.clone();
    server.cannot_start = record.cannot_start;
    for (id, instance) in parts.instances.of_server(name) {
        let Some(mut status) = status_of(id) else { continue };
        if status.state == State::Idle && parts.starts.is_waiting(id) {
            status.state = State::Starting;
        }
        server.add(&status);
        if status.state != State::Idle {
            let labels = instance.attached().iter().filter_map(|id| parts.sessions.get(*id));
            server.processes.push(ProcessStatus {
                pid: status.pid,
                state: status.state,
                directory: instance.key.directory().map(|path| path.display().to_string()),
                clients: labels.take(LISTED_CALLS).map(|it| it.origin.label.to_string()).collect(),
            });
        }
    }
    if server.state == State::Idle && record.is_stopped {
        server.state = State::Stopped;
    } else if server.state == State::Idle
        && record.cannot_start
        && config.scope != crate::config::Scope::Shared
    {
        server.state = State::Failed;
    }
    server
}

fn describe(
    parts: &Parts,
    server: &str,
    request: &sump_wire::Message,
    session: SessionId,
    age: std::time::Duration,
) -> CallStatus {
    CallStatus {
        server: server.into(),
        method: method_of(request),
        tool: tool_of(request),
        client: parts.sessions.find(session).map(|session| session.origin.label.to_string()),
        age_ms: millis(age),
    }
}

pub fn lanes(parts: &Parts, now: Instant) -> Vec<LaneStatus> {
    let describe_holder = |id: JobId| {
        let (job, progress) = parts.scheduler.find(id)?;
        let server = &parts.instances.get(job.instance)?.name;
        Some(describe(parts, server, &job.request, job.owner, now - progress.sent_at))
    };
    let lane = |name: &str| LaneStatus {
        name: name.into(),
        holder: parts.scheduler.lane_holder(name).and_then(describe_holder),
        queued: parts.scheduler.waiting_for_lane(name),
    };
    let names: BTreeSet<&str> =
        parts.servers.in_order().filter_map(|it| it.config.lane.as_deref()).collect();
    names.into_iter().map(lane).collect()
}

/// The oldest first.
pub fn pending(parts: &Parts, now: Instant) -> Vec<PendingCall> {
    let describe = |(id, pending)| confirm::describe(parts, now, id, pending);
    parts.confirmations.pending().filter_map(describe).collect()
}

pub fn warnings(parts: &Parts) -> Vec<String> {
    let of_servers = parts.servers.in_order().flat_map(|server| &server.record.warnings);
    parts.servers.config().warnings.iter().chain(of_servers).cloned().collect()
}

/// The size of each thing that clients make grow, so that tests can see a leak.
pub fn tables(parts: &Parts) -> Vec<(&'static str, usize)> {
    vec![
        ("sessions", parts.sessions.len()),
        ("calls", parts.calls.entries()),
        ("jobs", parts.scheduler.entries()),
        ("attachments", parts.instances.attached_sessions()),
        ("starts", parts.starts.entries()),
        ("fetches", parts.catalogs.fetches()),
        ("subscriptions", parts.subscriptions.entries()),
        ("tasks", parts.tasks.entries()),
        ("questions", parts.questions.entries()),
        ("confirmations", parts.confirmations.entries()),
        ("polls", parts.polls.entries()),
        ("timers", parts.timers.len()),
        ("bytes", parts.calls.bytes() + parts.budget.for_clients() + parts.polls.bytes()),
    ]
}
