//! The end of each job, and what it means for the calls that wait on it.

use std::time::Duration;

use sump_wire::era::Era;
use sump_wire::paging::{Next, Pager};
use sump_wire::{Message, code, raw, resource};

use super::finish::{Ending, finish};
use super::{cache, deliver, fetch, jobs, listing, subscriptions, tasks};
use crate::failure::Failure;
use crate::router::ids::{CallId, Done, InstanceId, JobId, expected};
use crate::router::lists::{self, Listing};
use crate::router::parts::Parts;
use crate::router::parts::calls::Stage;
use crate::router::parts::instances::Process;
use crate::router::parts::job::{Job, JobKind, JobStage};

pub fn on_answer(parts: &mut Parts, id: JobId, reply: Message, took: Duration) -> Done {
    let (job, progress) = expected(parts.scheduler.find(id))?;
    let is_stateless = parts.instances.get(job.instance)?.process == Process::Ready(Era::Stateless);
    let wants_input = is_stateless && wants_input(&reply);
    if wants_input && job.poll.is_some() {
        cache::unshare(parts, id);
    }
    cache::keep(parts, id, &reply);
    let job = jobs::remove(parts, id)?;
    if progress.stage == JobStage::Abandoned {
        return Some(());
    }
    if let JobKind::Fetch(listing) = job.kind {
        return fetch::on_page(parts, job.instance, listing, &reply);
    }
    note_subscription(parts, &job, &reply);
    note_links(parts, &job, &reply);
    for (place, &call) in job.calls.iter().enumerate() {
        if wants_input && has_more_rounds(parts, call, job.instance) {
            await_input(parts, call, reply.clone());
            continue;
        }
        note_url_elicitations(parts, call, job.instance, &reply);
        let reply = pass_list(parts, call, job.instance, reply.clone());
        let reply = tasks::pass(parts, call, id, job.instance, reply);
        finish(
            parts,
            call,
            if place == 0 { Ending::Answered(reply, took) } else { Ending::Shared(reply) },
        );
    }
    Some(())
}

/// A job has failed. One that was sent keeps its places until the supervisor releases it.
pub fn on_failure(parts: &mut Parts, id: JobId, failure: &Failure) -> Done {
    let (_, progress) = expected(parts.scheduler.find(id))?;
    let job = parts.scheduler.job_mut(id)?;
    let (calls, instance, kind) = (std::mem::take(&mut job.calls), job.instance, job.kind);
    let request = job.request.clone();
    match progress.stage {
        JobStage::Abandoned => return Some(()),
        JobStage::Sent => jobs::abandon(parts, id),
        _ => _ = jobs::remove(parts, id),
    }
    subscriptions::mark_for_resync(parts, instance, &request);
    if let JobKind::Fetch(listing) = kind {
        fetch::on_failure(parts, instance, listing, failure);
    }
    let ending = Ending::from(failure.clone());
    for call in calls {
        finish(parts, call, ending.clone());
    }
    Some(())
}

fn wants_input(reply: &Message) -> bool {
    // Nearly every result is complete, and searching is many times faster than parsing.
    reply.may_mention("input_required")
        && !reply.is_error()
        && reply.get_str(&["resultType"]).is_some_and(|kind| kind == "input_required")
}

/// A stateless client makes each round a call of its own, so a call is kept for it only where
/// something would be lost: a yes, or a process that ends with the session and alone knows the state.
fn has_more_rounds(parts: &Parts, id: CallId, instance: InstanceId) -> bool {
    let Some(call) = parts.calls.get(id) else { return false };
    let session = parts.sessions.get(call.session);
    let is_private = parts.instances.get(instance).is_some_and(|it| it.key.is_private());
    call.has_consent()
        || is_private
        || session.is_some_and(|session| session.bridge.runs_rounds(call.number))
}

fn await_input(parts: &mut Parts, id: CallId, result: Message) -> Done {
    parts.calls.set_stage(id, Stage::BetweenRounds);
    let (now, call) = (parts.now, parts.calls.get_mut(id)?);
    call.has_run = true;
    if let Some(tool) = &mut call.tool {
        tool.may_share = false;
    }
    let (session, result) = (call.session, result.with_id(call.number));
    deliver::to_bridge(parts, session, |bridge| bridge.between_rounds(now, result));
    Some(())
}

fn note_subscription(parts: &mut Parts, job: &Job, reply: &Message) {
    // A subscription that has waited for a new instance may have been ended meanwhile.
    let is_unwanted = job.request.method() == resource::SUBSCRIBE
        && !parts.subscriptions.has_subscribers(job.instance, &resource::uri(&job.request));
    if is_unwanted {
        subscriptions::mark_for_resync(parts, job.instance, &job.request);
    }
    subscriptions::resync(parts, job.instance);
    if reply.is_error() && !job.calls.is_empty() {
        subscriptions::mark_for_resync(parts, job.instance, &job.request);
    }
}

/// Remembers the resources that a result links to, since no list need have them. Only a client of
/// all servers as one must be told whose they are.
fn note_links(parts: &mut Parts, job: &Job, reply: &Message) {
    let is_merged = |call: &CallId| {
        let session = parts.calls.get(*call).and_then(|call| parts.sessions.get(call.session));
        session.is_some_and(|session| session.origin.server.is_none())
    };
    if !job.calls.iter().any(is_merged) || !raw::mentions(reply.body(), "\"resource") {
        return;
    }
    let blocks = |member| reply.get(&[member]).and_then(raw::items).unwrap_or_default();
    let in_prompt = blocks("messages").into_iter().filter_map(|it| raw::get(it, &["content"]));
    let Some(catalog) = parts.catalogs.get_mut(job.instance) else { return };
    for block in blocks("content").into_iter().chain(in_prompt) {
        if let Some(uri) =
            raw::get_str(block, &["uri"]).or_else(|| raw::get_str(block, &["resource", "uri"]))
        {
            catalog.add_link(&uri);
        }
    }
}

/// An error may send its client to URLs, whose completion is then that client's news alone.
fn note_url_elicitations(parts: &mut Parts, call: CallId, instance: InstanceId, reply: &Message) {
    if reply.error_code() == Some(code::URL_ELICITATION_REQUIRED)
        && let Some(call) = parts.calls.get(call)
        && let Some(elicitations) = reply.get(&["data", "elicitations"]).and_then(raw::items)
    {
        for id in elicitations.into_iter().filter_map(|it| raw::get_str(it, &["elicitationId"])) {
            parts.questions.add_url_elicitation(instance, &id, call.session);
        }
    }
}

/// Takes a server's own page on its way to a client: notes it, and hides what the config hides.
fn pass_list(parts: &mut Parts, id: CallId, at: InstanceId, page: Message) -> Message {
    let Some(call) = parts.calls.get(id) else { return page };
    let Some(listing) = Listing::of(call.request.method()).filter(|_| !page.is_error()) else {
        return page;
    };
    let (Some(session), Some(instance)) =
        (parts.sessions.get(call.session), parts.instances.get(at))
    else {
        return page;
    };
    let read = || {
        let (items, next) = Pager::new(usize::MAX).take_page(page.body(), listing.member())?;
        Some((listing.items(items).into(), next))
    };
    let repeated = parts.catalogs.get(at).and_then(|it| it.list_repeated_by(listing, &page));
    let Some((items, next)) = repeated.map(|list| (list, Next::Done)).or_else(read) else {
        return page;
    };
    let is_first = call.request.get_str(&["cursor"]).is_none();
    let server =
        parts.servers.find(&instance.name).map_or(&instance.config, |server| &server.config);
    let page = if listing == Listing::Tools {
        lists::filter_page(
            parts.servers.config(),
            server,
            &listing::viewer(&session.origin),
            &items,
            page,
        )
    } else {
        page
    };
    if is_first && next == Next::Done {
        fetch::note_list(parts, at, listing, items);
    } else if is_first && parts.catalogs.get(at).is_some_and(|it| it.list(listing).is_none()) {
        fetch::begin(parts, at, listing);
    }
    page
}
