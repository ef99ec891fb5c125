//! Answers list requests: from one server's cached list, or from the lists of all servers as one.

use std::sync::Arc;
use std::time::{Duration, Instant};

use sump_wire::Message;
use sump_wire::era::Era;

use super::attach::attach;
use super::finish::{Ending, finish};
use super::{fetch, roots};
use crate::router::ids::{CallId, Done, InstanceId};
use crate::router::lists::{FRESH, Listing, Offer, Source, Viewer};
use crate::router::origin::Origin;
use crate::router::parts::Parts;
use crate::router::parts::calls::{AwaitedList, Call};
use crate::router::parts::instances::Instance;
use crate::router::parts::timers::Timer;

/// How long the list of all servers waits for one whose last list can stand in, or whose first
/// start has been waited for already. What comes later is announced with `list_changed`.
const SHORT_WAIT: Duration = Duration::from_millis(500);

/// Built lists are kept within this fraction of `max_buffered`.
const BUDGET_SHARE: usize = 16;

pub fn viewer(origin: &Origin) -> Viewer {
    Viewer {
        profile: origin.profile.clone(),
        is_guest: origin.is_guest,
        is_assistant: origin.is_assistant,
        is_merged: origin.server.is_none(),
    }
}

/// Whether a list that no running process gave will do for this call. A person who asks at the
/// terminal should hear that a server cannot start, where a client is better off with its old tools.
fn accepts_cache(parts: &Parts, call: &Call, server: &str) -> bool {
    let is_guest = parts.sessions.get(call.session).is_some_and(|session| session.origin.is_guest);
    let cannot_start = parts.servers.find(server).is_some_and(|server| server.record.cannot_start);
    call.request.meta(FRESH) != Some("true") && !(is_guest && cannot_start)
}

/// Whether an instance should be started for its lists, since its watched files may have been
/// edited while it did not run.
fn may_have_been_edited(parts: &Parts, instance: &Instance) -> bool {
    let cannot_start = parts.servers.find(&instance.name).is_some_and(|it| it.record.cannot_start);
    !instance.is_ready() && !instance.config.watch.is_empty() && !cannot_start
}

/// One server's list as a call should get it, if no process runs and the list is known.
pub fn from_cache(parts: &mut Parts, id: CallId, at: InstanceId) -> Option<Message> {
    let (call, instance) = (parts.calls.get(id)?, parts.instances.get(at)?);
    let listing = Listing::of(call.request.method()).filter(|_| !instance.is_ready())?;
    if call.request.get_str(&["cursor"]).is_some() || !accepts_cache(parts, call, &instance.name) {
        return None;
    }
    if may_have_been_edited(parts, instance) {
        return None;
    }
    let config = parts.servers.find(&instance.name)?.config.clone();
    let sources = vec![Source { config, items: parts.catalogs.get(at)?.list(listing)?.clone() }];
    let viewer = viewer(&parts.sessions.get(call.session)?.origin);
    let introduction = parts.catalogs.get(at)?.catalog().introduction.as_ref();
    let is_stateless = Era::of_request(&call.request) == Era::Stateless;
    let server_info = introduction.filter(|_| is_stateless).and_then(|it| it.info.clone());
    parts.catalogs.get_mut(at)?.mark_unverified(listing);
    Some(build(
        parts,
        Offer { listing, viewer, sources, missing: Vec::new(), is_cached: true, server_info },
    ))
}

fn build(parts: &mut Parts, offer: Offer) -> Message {
    if let Some(list) = parts.offers.find(&offer) {
        return list.clone();
    }
    let list = offer.build(parts.servers.config());
    parts.offers.insert(offer, list.clone(), parts.budget.limit() / BUDGET_SHARE);
    list
}

#[derive(PartialEq, Eq)]
pub enum Gathered {
    /// Each list has come, has failed, or has been waited for long enough.
    All,
    /// The call now waits, and will be resolved again.
    NotYet,
}

/// Has every server that a call's client can see bring these lists up to date.
pub fn gather(parts: &mut Parts, id: CallId, listings: &[Listing]) -> Option<Gathered> {
    loop {
        if parts.calls.get(id)?.awaited_lists.is_none() {
            let session = parts.calls.get(id)?.session;
            let client = parts.sessions.get(session)?;
            if parts.servers.visible_to(&client.origin).any(|it| client.lacks_roots_for(&it.config))
            {
                roots::wait_for(parts, id, session);
                return Some(Gathered::NotYet);
            }
            parts.calls.get_mut(id)?.awaited_lists = Some(refresh_all(parts, id, listings)?);
        }
        let awaited = &mut parts.calls.get_mut(id)?.awaited_lists;
        let Some(AwaitedList { instance, listing, until }) = awaited.as_mut()?.pop() else {
            return Some(Gathered::All);
        };
        match parts.catalogs.find_mut(instance).map(|catalog| catalog.fetching_since(listing)) {
            _ if until <= parts.now => {}
            Some(None) => {}
            // The instance has been replaced, so the next one must be asked.
            None => *awaited = None,
            Some(Some(_)) => {
                awaited.as_mut()?.push(AwaitedList { instance, listing, until });
                fetch::wait_for(parts, id, instance, listing);
                parts.timers.set(Timer::Call(id), until);
                return Some(Gathered::NotYet);
            }
        }
    }
}

fn visible_servers(parts: &Parts, call: &Call) -> Option<Vec<Arc<str>>> {
    let origin = &parts.sessions.get(call.session)?.origin;
    Some(parts.servers.visible_to(origin).map(|server| server.name.clone()).collect())
}

fn refresh_all(parts: &mut Parts, id: CallId, listings: &[Listing]) -> Option<Vec<AwaitedList>> {
    let (session, mut awaited) = (parts.calls.get(id)?.session, Vec::new());
    // A profile hides a server by its tools.
    let needs_tools = parts.sessions.get(session)?.origin.profile.is_some()
        && !listings.contains(&Listing::Tools);
    for server in visible_servers(parts, parts.calls.get(id)?)? {
        let accepts_cache = accepts_cache(parts, parts.calls.get(id)?, &server);
        let Ok(instance) = attach(parts, session, &server) else { continue };
        for listing in listings.iter().copied().chain(needs_tools.then_some(Listing::Tools)) {
            let until = refresh(parts, instance, listing, accepts_cache);
            awaited.extend(until.map(|until| AwaitedList { instance, listing, until }));
        }
    }
    Some(awaited)
}

/// Reads a list again, unless that would start a process for one that is known. Says until when
/// the reading is worth waiting for.
fn refresh(
    parts: &mut Parts,
    id: InstanceId,
    listing: Listing,
    accepts_cache: bool,
) -> Option<Instant> {
    let instance = parts.instances.get(id)?;
    let accepts_cache = accepts_cache && !may_have_been_edited(parts, instance);
    let (is_ready, catalog) = (instance.is_ready(), parts.catalogs.get_mut(id)?);
    // Some servers have tools without saying so.
    if catalog.catalog().offers(listing.capability()) == Some(false) && listing != Listing::Tools {
        return None;
    }
    let can_stand_in = accepts_cache && catalog.list(listing).is_some();
    if can_stand_in && !is_ready {
        catalog.mark_unverified(listing);
        return None;
    }
    fetch::begin(parts, id, listing);
    let (catalog, list_timeout) =
        (parts.catalogs.get(id)?, parts.servers.config().daemon.list_timeout);
    let since = catalog.fetching_since(listing)?;
    let short_wait = since + SHORT_WAIT.min(list_timeout);
    if can_stand_in {
        return Some(short_wait);
    }
    // A server that never gets ready must not make every list wait anew.
    let waits_from = if is_ready || !accepts_cache { since } else { catalog.first_fetch_at()? };
    Some(short_wait.max(waits_from + list_timeout))
}

/// Whether a profile hides a server whole, by the tools that its instance knows.
pub fn is_hidden_by_its_tools(parts: &Parts, origin: &Origin, id: InstanceId) -> bool {
    let (Some(profile), Some(instance), Some(catalog)) =
        (parts.servers.profile_of(origin), parts.instances.get(id), parts.catalogs.get(id))
    else {
        return false;
    };
    let tools = catalog.catalog().items(Listing::Tools).iter().map(|tool| tool.key.as_str());
    let config = parts.servers.find(&instance.name).map_or(&instance.config, |it| &it.config);
    profile.hides_listed(&instance.name, tools, |tool| config.offers(tool))
}

/// Answers a list request to all servers as one.
pub fn merge(parts: &mut Parts, id: CallId, listing: Listing) -> Done {
    if gather(parts, id, &[listing])? == Gathered::NotYet {
        return Some(());
    }
    let list = merged(parts, id, listing)?;
    finish(parts, id, Ending::Local(list))
}

/// The list of all the servers that a call's client can see, as far as it is known now.
pub fn merged(parts: &mut Parts, id: CallId, listing: Listing) -> Option<Message> {
    let session = parts.calls.get(id)?.session;
    let viewer = Viewer { is_merged: true, ..viewer(&parts.sessions.get(session)?.origin) };
    let mut offer = Offer {
        listing,
        viewer,
        sources: Vec::new(),
        missing: Vec::new(),
        is_cached: false,
        server_info: None,
    };
    for server in visible_servers(parts, parts.calls.get(id)?)? {
        let instance = match attach(parts, session, &server) {
            Ok(instance) => instance,
            Err(failure) => {
                offer.missing.push((server.to_string(), failure.cause().into()));
                continue;
            }
        };
        if listing != Listing::Tools
            && is_hidden_by_its_tools(parts, &parts.sessions.get(session)?.origin, instance)
        {
            continue;
        }
        let accepts_cache = accepts_cache(parts, parts.calls.get(id)?, &server);
        let catalog = parts.catalogs.get_mut(instance)?;
        let late = catalog.fetching_since(listing).map(|_| "has not sent its list yet");
        let problem = late.or(catalog.problem(listing)).map(str::to_owned);
        if problem.is_some() {
            catalog.mark_unverified(listing);
        }
        match catalog.list(listing).filter(|_| accepts_cache || problem.is_none()) {
            Some(items) => {
                let config = parts.servers.find(&server)?.config.clone();
                offer.sources.push(Source { config, items: items.clone() });
                offer.is_cached |= problem.is_some() || !parts.instances.get(instance)?.is_ready();
            }
            None => offer.missing.extend(problem.map(|problem| (server.to_string(), problem))),
        }
    }
    Some(build(parts, offer))
}
