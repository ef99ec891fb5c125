//! The start of a call's path: answers what needs no server, and finds the instance for the rest.
//!
//! A call comes here when it arrives, and again after each wait.

use sump_wire::{code, resource};

use super::address::{self, Address};
use super::attach::attach;
use super::finish::{Ending, finish};
use super::schedule::schedule;
use super::{confirm, fetch, listing, opening, policy, record, roots, search, subscribe, tasks};
use crate::failure::{Failure, FailureKind};
use crate::method::CONFIRM;
use crate::router::ids::{CallId, Done, InstanceId};
use crate::router::lists::{Listing, SEARCH_TOOLS, long_name, short_name};
use crate::router::parts::Parts;
use crate::router::parts::job::JobKind;

/// Whether a call's session had room for it when it arrived.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arrival {
    HasRoom,
    QueueFull,
}

pub fn resolve(parts: &mut Parts, id: CallId, arrival: Arrival) -> Done {
    let call = parts.calls.get(id)?;
    let (method, origin) = (call.request.method(), &parts.sessions.get(call.session)?.origin);
    let may_confirm = method == CONFIRM && origin.is_guest && !origin.holds_profile_token;
    match method {
        "ping" => return finish(parts, id, Ending::result("{}")),
        "logging/setLevel" => return subscribe::set_log_level(parts, id),
        _ if is_not_for_servers(method) && !may_confirm => {
            let problem = "this method does not work here, or lacks its _meta";
            return finish(parts, id, Ending::error(code::METHOD_NOT_FOUND, problem));
        }
        _ if arrival == Arrival::QueueFull => return refuse_as_busy(parts, id),
        "initialize" if origin.server.is_none() => return opening::open_all(parts, id),
        "tools/list" if search::is_for(parts, origin) => {
            return finish(parts, id, Ending::result(SEARCH_TOOLS));
        }
        _ if call.server.is_none()
            && search::is_for(parts, origin)
            && search::is_find_tools(&call.request) =>
        {
            return search::find_tools(parts, id);
        }
        resource::UNSUBSCRIBE => subscribe::end_earlier_subscribes(parts, id)?,
        _ => {
            if let Some(listing) = Listing::of(method).filter(|_| origin.server.is_none()) {
                return listing::merge(parts, id, listing);
            }
        }
    }
    if parts.calls.get(id)?.server.is_none() {
        match address::address(parts, id)? {
            Address::Found => {}
            Address::NotYet => return Some(()),
            Address::Nobody(ending) => return finish(parts, id, ending),
        }
    }
    if may_confirm { confirm::grant(parts, id) } else { choose_instance(parts, id) }
}

/// The bridge serves the stateless control methods, and the socket serves sump's own.
fn is_not_for_servers(method: &str) -> bool {
    method.starts_with("sump/") || matches!(method, "server/discover" | "subscriptions/listen")
}

fn refuse_as_busy(parts: &mut Parts, id: CallId) -> Done {
    // A tool call is addressed even so, since the history must have it.
    let call = parts.calls.get(id)?;
    if call.request.method() == "tools/call"
        || parts.sessions.get(call.session)?.origin.server.is_some()
    {
        address::address(parts, id);
    }
    let server = parts.calls.get(id)?.server.clone().unwrap_or("sump".into());
    let busy = Failure::new(FailureKind::Busy, &server, "this client has too many calls waiting");
    finish(parts, id, busy.advise("Wait for answers, or raise queue_size."))
}

fn choose_instance(parts: &mut Parts, id: CallId) -> Done {
    let call = parts.calls.get(id)?;
    let (session_id, server) = (call.session, call.server()?.clone());
    let (session, known) = (parts.sessions.get(session_id)?, parts.servers.find(&server));
    // A client cannot be asked anything until its `initialize` has been answered.
    let may_ask = call.request.method() != "initialize";
    if may_ask && known.is_some_and(|server| session.lacks_roots_for(&server.config)) {
        roots::wait_for(parts, id, session_id);
        return Some(());
    }
    // Policy refuses a hidden server's tools, so that the history shows the attempt.
    if call.tool.is_none()
        && known.is_some()
        && let Err(unknown) = parts.servers.named_by(&session.origin, &server)
    {
        return finish(parts, id, Ending::error(code::INVALID_PARAMS, &unknown.to_string()));
    }
    match attach(parts, session_id, &server) {
        Ok(instance) => to_instance(parts, id, instance),
        Err(failure) => finish(parts, id, failure),
    }
}

fn to_instance(parts: &mut Parts, id: CallId, at: InstanceId) -> Done {
    let call = parts.calls.get(id)?;
    if call.tool.is_some() {
        return to_tool(parts, id, at);
    }
    let (method, origin) = (call.request.method(), &parts.sessions.get(call.session)?.origin);
    let reveals_nothing = matches!(method, "initialize" | "tools/list" | resource::UNSUBSCRIBE);
    if !reveals_nothing && listing::is_hidden_by_its_tools(parts, origin, at) {
        if parts.catalogs.get(at)?.list(Listing::Tools).is_none() && !call.has_waited_for_tools {
            parts.calls.get_mut(id)?.has_waited_for_tools = true;
            fetch::wait_for(parts, id, at, Listing::Tools);
            return Some(());
        }
        let problem = format!("{}: this client's profile hides this server", call.server()?);
        return finish(parts, id, Ending::error(code::INVALID_PARAMS, &problem));
    }
    let kind = match method {
        "initialize" => return opening::open_server(parts, id, at),
        resource::SUBSCRIBE => return subscribe::subscribe(parts, id, at),
        resource::UNSUBSCRIBE => return subscribe::unsubscribe(parts, id, at),
        "tasks/get" | "tasks/result" | "tasks/cancel" if !tasks::may_ask(parts, call, at) => {
            return finish(parts, id, tasks::no_such_task());
        }
        "tasks/result" => JobKind::Direct,
        _ => JobKind::Ordinary,
    };
    if let Some(list) = listing::from_cache(parts, id, at) {
        return finish(parts, id, Ending::Local(list));
    }
    schedule(parts, id, at, kind);
    Some(())
}

/// A shortened name can be undone only by the server's list, so the call may have to wait for that.
fn to_tool(parts: &mut Parts, id: CallId, at: InstanceId) -> Done {
    let (call, catalog) = (parts.calls.get_mut(id)?, parts.catalogs.get(at)?);
    let (tool, config) = (call.tool.as_mut()?, &parts.servers.find(call.server.as_ref()?)?.config);
    if !tool.may_be_shortened {
        return policy::check(parts, id, at);
    }
    let short = long_name(&config.name, &tool.name);
    let is_meant =
        |own: &&str| short_name(&config.name, config.shown_name(own)).as_ref() == Some(&short);
    let own =
        catalog.catalog().items(Listing::Tools).iter().map(|it| it.key.as_str()).find(is_meant);
    if own.is_none() && tool.list_waits == 0 {
        tool.list_waits += 1;
        fetch::wait_for(parts, id, at, Listing::Tools);
        return Some(());
    }
    tool.may_be_shortened = false;
    if let Some(own) = own {
        tool.name = own.into();
        tool.history = config.policy(own, Default::default()).history;
        call.request = address::with_name(&call.request, own);
    }
    record::update(parts, id);
    policy::check(parts, id, at)
}
