//! A server's own requests and notifications, and which clients each is for.

use sump_wire::era::log_rank;
use sump_wire::{Id, Message, code, raw, resource};

use super::{cache, deliver};
use crate::router::ids::{Done, InstanceId, JobId, SessionId};
use crate::router::lists::Listing;
use crate::router::output::Output;
use crate::router::parts::Parts;
use crate::router::parts::job::JobStage;
use crate::router::parts::questions::Asker;
use crate::router::parts::sharing::{Key, Roots};

const RELATED_TASK: &str = "io.modelcontextprotocol/related-task";

/// Whom a message that names no call can be for.
enum Audience {
    One(SessionId),
    /// No client has calls at the server.
    Unprompted,
    /// Several have, and a guess could show one client another's business.
    Unknown,
}

/// A cancelled call counts too, since the server may still be at work on it.
fn audience(parts: &Parts, id: InstanceId, message: &Message) -> Audience {
    let task = match message.method() {
        "notifications/tasks/status" => message.get_str(&["taskId"]),
        _ => message.meta(RELATED_TASK).and_then(|task| raw::get_str(task, &["taskId"])),
    };
    if let Some(owner) = task.as_ref().and_then(|task| parts.tasks.owner(id, task)) {
        return Audience::One(owner);
    }
    let mut callers = parts.scheduler.sent_owners(id).filter(|owner| *owner != SessionId::ROUTER);
    match (parts.instances.get(id).map(|instance| &instance.key), callers.next(), callers.next()) {
        (Some(&Key::Client(session, _)), ..) | (_, Some(session), None) => Audience::One(session),
        (_, None, _) if task.is_none() => Audience::Unprompted,
        _ => Audience::Unknown,
    }
}

pub fn on_request(parts: &mut Parts, id: InstanceId, request: Message) -> Done {
    let (instance, theirs) = (parts.instances.get(id)?, request.id()?.clone());
    let wants_roots = request.method() == "roots/list";
    if let Some(Roots::Listed(roots)) = instance.key.roots().filter(|_| wants_roots) {
        let answer = Message::result(&theirs, roots);
        deliver::to_server(parts, id, answer);
        return Some(());
    }
    let session = match (audience(parts, id, &request), instance.key.roots()) {
        _ if wants_roots && instance.key == Key::Shared => {
            Err("a shared server gets no client's roots; give it another scope")
        }
        (_, Some(Roots::Unknown(owner))) if wants_roots && instance.attached().contains(owner) => {
            Ok(*owner)
        }
        (Audience::One(session), _) => Ok(session),
        // All its clients are in one directory.
        _ if wants_roots => instance.attached().first().copied().ok_or("no client is connected"),
        (Audience::Unprompted, _)
            if instance.key != Key::Shared && instance.attached().len() == 1 =>
        {
            instance.attached().first().copied().ok_or("no client is connected")
        }
        (Audience::Unprompted, _) => Err("no client has a call pending"),
        (Audience::Unknown, _) => {
            Err("several clients have calls pending; set max_in_flight = 1 or another scope")
        }
    };
    if !wants_roots {
        unshare_polls(parts, id);
    }
    match session.and_then(|it| parts.sessions.find(it).map(|_| it).ok_or("the client has gone")) {
        Ok(session) => {
            if let Some(elicitation) = request.get_str(&["elicitationId"]) {
                parts.questions.add_url_elicitation(id, &elicitation, session);
            }
            let number = parts.questions.ask(session, Asker::Server(id, theirs));
            deliver::to_client(parts, session, request.with_id(number));
        }
        Err(reason) => {
            let code = if wants_roots { code::METHOD_NOT_FOUND } else { code::INTERNAL_ERROR };
            parts
                .outputs
                .push_back(Output::Note(id, format!("refused {}: {reason}", request.method())));
            deliver::to_server(parts, id, Message::error(Some(&theirs), code, reason, None));
        }
    }
    Some(())
}

/// Nothing tells which job a question belongs to, so no running poll's result may be shared.
fn unshare_polls(parts: &mut Parts, instance: InstanceId) {
    if parts.instances.get(instance).is_some_and(|instance| instance.has_shared_jobs) {
        let running = parts.scheduler.jobs().filter(|(_, job, progress)| {
            job.instance == instance && job.poll.is_some() && progress.stage == JobStage::Sent
        });
        let mut running: Vec<JobId> = running.map(|(id, ..)| id).collect();
        running.sort_unstable();
        for job in running {
            cache::unshare(parts, job);
        }
    }
}

pub fn on_notification(parts: &mut Parts, id: InstanceId, notification: Message) {
    match notification.method() {
        "notifications/progress" => _ = on_progress(parts, id, &notification),
        resource::UPDATED => {
            for session in parts.subscriptions.audience(id, &resource::uri(&notification)) {
                deliver::to_client(parts, session, notification.clone());
            }
        }
        method if method.ends_with("/list_changed") => {
            let is_meant = |it: &Listing| method.split('/').nth(1) == Some(it.capability());
            if let Some(catalog) = parts.catalogs.get_mut(id) {
                Listing::ALL.into_iter().filter(is_meant).for_each(|it| catalog.mark_changed(it));
            }
            deliver::to_attached(parts, id, &notification);
        }
        "notifications/cancelled" => {
            let asker = notification.cancels().map(|theirs| Asker::Server(id, theirs));
            if let Some((session, number)) = asker.and_then(|it| parts.questions.withdraw(&it)) {
                let notification = notification.with(&["requestId"], &number.to_string());
                deliver::to_client(parts, session, notification);
            }
        }
        "notifications/elicitation/complete" => {
            let elicitation = notification.get_str(&["elicitationId"]).unwrap_or_default();
            let own = parts.instances.get(id).and_then(|instance| match instance.key {
                Key::Client(session, _) => Some(session),
                Key::Shared | Key::Directory(_) => None,
            });
            if let Some(session) = parts.questions.take_url_elicitation(id, &elicitation).or(own) {
                deliver::to_client(parts, session, notification);
            }
        }
        "notifications/message" => on_log(parts, id, &notification),
        // Clients trust these to come from the daemon, as when a guest is told to ask for a yes.
        method if method.starts_with("sump/") => {}
        _ => match audience(parts, id, &notification) {
            Audience::One(session) => deliver::to_client(parts, session, notification),
            Audience::Unprompted => deliver::to_attached(parts, id, &notification),
            Audience::Unknown => {}
        },
    }
}

fn on_progress(parts: &mut Parts, id: InstanceId, progress: &Message) -> Done {
    let job = progress.progress_token().as_ref().and_then(JobId::from_wire)?;
    let running = parts
        .scheduler
        .find(job)
        .filter(|(it, progress)| it.instance == id && progress.stage.is_sent());
    let listeners: Vec<(SessionId, Option<Id>)> = match running {
        Some((job, _)) => {
            let calls = job.calls.iter().filter_map(|call| parts.calls.get(*call));
            calls.map(|call| (call.session, call.token.clone())).collect()
        }
        None => parts
            .tasks
            .begun_by(id, job)
            .map(|it| (it.session, it.token.clone()))
            .into_iter()
            .collect(),
    };
    for (session, token) in listeners {
        if let Some(token) = token {
            deliver::to_client(
                parts,
                session,
                progress.with(&["progressToken"], &token.to_string()),
            );
        }
    }
    Some(())
}

fn on_log(parts: &mut Parts, id: InstanceId, message: &Message) {
    let is_from_sump = message.get_str(&["logger"]).is_some_and(|logger| logger == "sump");
    let sessions = match audience(parts, id, message) {
        Audience::One(session) if !is_from_sump => vec![session],
        Audience::Unknown if !is_from_sump => {
            return parts
                .outputs
                .push_back(Output::Note(id, format!("logged: {}", message.body())));
        }
        _ => parts.instances.get(id).iter().flat_map(|it| it.attached()).copied().collect(),
    };
    let rank = message.get_str(&["level"]).and_then(|level| log_rank(&level));
    for id in sessions {
        if parts.sessions.find(id).is_some_and(|session| session.log_rank <= rank) {
            deliver::to_client(parts, id, message.clone());
        }
    }
}
