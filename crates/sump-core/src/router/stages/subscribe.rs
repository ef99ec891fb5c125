//! A client's requests to subscribe, to unsubscribe and to set its log level.

use sump_wire::era::{LOG_LEVELS, log_rank};
use sump_wire::{code, resource};

use super::finish::{Ending, finish};
use super::schedule::schedule;
use super::subscriptions;
use crate::failure::{Failure, FailureKind};
use crate::router::ids::{CallId, Done, InstanceId};
use crate::router::parts::Parts;
use crate::router::parts::calls::{Call, Stage};
use crate::router::parts::job::JobKind;
use crate::router::parts::subscriptions::Subscription;

/// The subscription counts from now, since an update may overtake the server's answer.
pub fn subscribe(parts: &mut Parts, id: CallId, at: InstanceId) -> Done {
    let (call, instance) = (parts.calls.get(id)?, parts.instances.get(at)?);
    let (session, uri) = (call.session, resource::uri(&call.request).into_owned());
    let is_new = !call.has_subscribed;
    if is_new && parts.subscriptions.is_full_for(at, &uri, instance.config.limits.queue_size) {
        let busy = Failure::new(FailureKind::Busy, &instance.name, "has too many subscriptions");
        return finish(parts, id, busy.advise("End some, or raise queue_size."));
    }
    if schedule(parts, id, at, JobKind::Direct).is_some() && is_new {
        parts.calls.get_mut(id)?.has_subscribed = true;
        parts.subscriptions.add(at, session, &uri, Subscription::new(id));
    }
    Some(())
}

/// The server is told only when its last subscriber leaves.
pub fn unsubscribe(parts: &mut Parts, id: CallId, at: InstanceId) -> Done {
    let call = parts.calls.get(id)?;
    let request = call.request.clone();
    let uri = resource::uri(&request);
    parts.subscriptions.remove(at, call.session, &uri);
    // At a retiring instance the request would wait for the next, where others may subscribe by then.
    if parts.subscriptions.has_subscribers(at, &uri) || !parts.instances.get(at)?.is_serving() {
        return finish(parts, id, Ending::result("{}"));
    }
    if schedule(parts, id, at, JobKind::Direct).is_none() {
        subscriptions::mark_for_resync(parts, at, &request);
    }
    Some(())
}

/// Answers the requests to subscribe that still wait for lists or roots when a request to
/// unsubscribe comes. If they went on afterwards, they would undo it.
pub fn end_earlier_subscribes(parts: &mut Parts, unsubscribe: CallId) -> Done {
    let call = parts.calls.get(unsubscribe)?;
    let is_overtaken = |other: &Call| {
        matches!(other.stage(), Stage::AwaitsList(..) | Stage::AwaitsRoots | Stage::Moving)
            && other.request.method() == resource::SUBSCRIBE
            && resource::uri(&other.request) == resource::uri(&call.request)
    };
    let earlier = parts.calls.of_session(call.session).take_while(|(id, _)| *id < unsubscribe);
    for id in earlier.filter(|(_, it)| is_overtaken(it)).map(|(id, _)| id).collect::<Vec<_>>() {
        finish(parts, id, Ending::result("{}"));
    }
    Some(())
}

pub fn set_log_level(parts: &mut Parts, id: CallId) -> Done {
    let call = parts.calls.get(id)?;
    let session = call.session;
    let Some(rank) = call.request.get_str(&["level"]).and_then(|level| log_rank(&level)) else {
        let problem = format!("the level must be one of {}", LOG_LEVELS.join(", "));
        return finish(parts, id, Ending::error(code::INVALID_PARAMS, &problem));
    };
    parts.sessions.find_mut(session)?.log_rank = Some(rank);
    for instance in parts.instances.attachments(session) {
        subscriptions::raise_log_level(parts, instance, session);
    }
    finish(parts, id, Ending::result("{}"))
}
