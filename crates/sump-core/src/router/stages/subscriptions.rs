//! Keeps each server's subscriptions and log level in step with what its clients have asked for.

use sump_wire::Message;
use sump_wire::era::LOG_LEVELS;
use sump_wire::resource::{self, SUBSCRIBE, UNSUBSCRIBE};

use super::jobs;
use crate::router::ids::{InstanceId, SessionId};
use crate::router::parts::Parts;
use crate::router::parts::job::{Job, JobKind};
use crate::router::parts::scheduler::Intake;
use crate::router::parts::subscriptions::Subscription;

fn request(parts: &mut Parts, instance: InstanceId, method: &str, uri: &str) {
    jobs::add(parts, Job::own(instance, JobKind::Direct, method, &resource::params(uri)));
}

/// Takes note of a request that may not have had its effect, if it is about a subscription.
pub fn mark_for_resync(parts: &mut Parts, id: InstanceId, request: &Message) {
    if matches!(request.method(), SUBSCRIBE | UNSUBSCRIBE)
        && let Some(instance) = parts.instances.get(id)
    {
        parts.subscriptions.mark_for_resync(
            id,
            &resource::uri(request),
            instance.config.limits.queue_size,
        );
    }
}

/// Tells the server again what it may have missed. After a failure this must wait for a sign that the
/// server works, or it would go round in circles.
pub fn resync(parts: &mut Parts, id: InstanceId) {
    let Some(instance) = parts.instances.get(id) else { return };
    if parts.scheduler.intake(id) != Intake::Open {
        return;
    }
    let in_flight = parts.scheduler.sent_count(id, SessionId::ROUTER);
    for _ in in_flight..instance.config.limits.queue_size {
        let Some((method, uri)) = parts.subscriptions.take_resync(id) else { return };
        request(parts, id, method, &uri);
    }
}

/// Ends a session's subscriptions at an instance, and gives them.
pub fn release(
    parts: &mut Parts,
    id: InstanceId,
    session: SessionId,
) -> Vec<(String, Subscription)> {
    let released = parts.subscriptions.take(id, session);
    for (uri, _) in &released {
        if !parts.subscriptions.has_subscribers(id, uri) {
            request(parts, id, UNSUBSCRIBE, uri);
        }
    }
    released
}

/// Makes the subscriptions that a session had elsewhere at its new instance.
pub fn renew(
    parts: &mut Parts,
    id: InstanceId,
    session: SessionId,
    held: Vec<(String, Subscription)>,
) {
    for (uri, subscription) in held {
        parts.subscriptions.add(id, session, &uri, subscription);
        request(parts, id, SUBSCRIBE, &uri);
    }
}

/// Makes a server log at least as verbosely as this session wants.
pub fn raise_log_level(parts: &mut Parts, id: InstanceId, session: SessionId) {
    if let Some(rank) = parts.sessions.get(session).and_then(|session| session.log_rank)
        && parts.subscriptions.raise_log_level(id, rank)
    {
        let params = format!(r#"{{"level":"{}"}}"#, LOG_LEVELS[rank]);
        jobs::add(parts, Job::own(id, JobKind::Direct, "logging/setLevel", &params));
    }
}
