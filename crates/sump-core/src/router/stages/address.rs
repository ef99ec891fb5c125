//! Finds the server that a call is for, and puts its request into that server's own names.

use std::sync::Arc;

use sump_wire::resource::{self, SUBSCRIBE, UNSUBSCRIBE};
use sump_wire::{Message, code, raw};

use super::finish::Ending;
use super::listing::{self, Gathered};
use super::{search, tasks};
use crate::method::CONFIRM;
use crate::policy::{HistoryLevel, ToolCall};
use crate::router::ids::{CallId, InstanceId};
use crate::router::lists::{self, Listing, SEPARATOR, UriClaim};
use crate::router::parts::Parts;
use crate::router::parts::calls::{Call, Consent, ToolUse};

pub enum Address {
    /// The call now has its server.
    Found,
    /// The call waits for lists, and will be resolved again.
    NotYet,
    /// No server need answer it.
    Nobody(Ending),
}

fn invalid(problem: &impl ToString) -> Address {
    Address::Nobody(Ending::error(code::INVALID_PARAMS, &problem.to_string()))
}

pub fn address(parts: &mut Parts, id: CallId) -> Option<Address> {
    let call = parts.calls.get(id)?;
    let (method, origin) = (call.request.method(), &parts.sessions.get(call.session)?.origin);
    if matches!(method, "tools/call" | CONFIRM) {
        return address_tool(parts, id);
    }
    if let Some(server) = origin.server.clone() {
        return found(parts, id, server);
    }
    let uri = |path: &[&str]| call.request.get_str(path).unwrap_or_default().into_owned();
    match method {
        "prompts/get" => by_name(parts, id, &["name"]),
        "completion/complete" if call.request.get(&["ref", "uri"]).is_some() => {
            by_uri(parts, id, &uri(&["ref", "uri"]))
        }
        "completion/complete" => by_name(parts, id, &["ref", "name"]),
        "resources/read" | SUBSCRIBE => by_uri(parts, id, &uri(&["uri"])),
        // If it waited for lists, it could undo a later subscription.
        UNSUBSCRIBE => {
            let uri = resource::uri(&call.request);
            let holds = |at| parts.subscriptions.is_subscribed(at, call.session, &uri);
            let server = attached_where(parts, call, holds);
            server.map_or(Some(Address::Nobody(Ending::result("{}"))), |it| found(parts, id, it))
        }
        "tasks/get" | "tasks/result" | "tasks/cancel" => {
            let server = attached_where(parts, call, |at| tasks::is_own(parts, call, at));
            server.map_or(Some(Address::Nobody(tasks::no_such_task())), |it| found(parts, id, it))
        }
        _ => {
            let problem = "all servers as one have no such method; attach to one server first";
            Some(Address::Nobody(Ending::error(code::METHOD_NOT_FOUND, problem)))
        }
    }
}

fn found(parts: &mut Parts, id: CallId, server: Arc<str>) -> Option<Address> {
    parts.calls.get_mut(id)?.server = Some(server);
    Some(Address::Found)
}

/// The server of the first instance that a call's session is attached to and `wanted` picks.
fn attached_where(
    parts: &Parts,
    call: &Call,
    wanted: impl Fn(InstanceId) -> bool,
) -> Option<Arc<str>> {
    let id = parts.instances.attachments(call.session).into_iter().find(|id| wanted(*id))?;
    parts.instances.get(id).map(|instance| instance.name.clone())
}

/// Divides `SERVER__NAME`.
fn split<'a>(parts: &Parts, call: &Call, name: &'a str) -> Result<(Arc<str>, &'a str), String> {
    let (server, own) = name
        .split_once(SEPARATOR)
        .ok_or_else(|| format!("the name must have the form SERVER{SEPARATOR}NAME"))?;
    let origin = &parts.sessions.get(call.session).ok_or("the client has gone")?.origin;
    let server = parts.servers.named_by(origin, server).map_err(|unknown| unknown.to_string())?;
    Ok((server.name.clone(), own))
}

fn by_name(parts: &mut Parts, id: CallId, path: &[&str]) -> Option<Address> {
    let call = parts.calls.get(id)?;
    let name = call.request.get_str(path).unwrap_or_default();
    let (server, request) = match split(parts, call, &name) {
        Ok((server, own)) => (server, call.request.with(path, &raw::quote(own))),
        Err(problem) => return Some(invalid(&problem)),
    };
    parts.calls.get_mut(id)?.request = request;
    found(parts, id, server)
}

fn address_tool(parts: &mut Parts, id: CallId) -> Option<Address> {
    let call = parts.calls.get(id)?;
    let origin = &parts.sessions.get(call.session)?.origin;
    let mut only_server = origin.server.clone();
    if search::is_for(parts, origin) {
        match search::direct_call(&call.request) {
            Err(bad) => return Some(invalid(&bad)),
            Ok(None) => {}
            Ok(Some(direct)) => {
                parts.calls.get_mut(id)?.request = direct;
                // `find_tools` gives every name behind its server's.
                only_server = None;
            }
        }
    }
    let (call, is_merged) = (parts.calls.get(id)?, only_server.is_none());
    let params = match ToolCall::of(&call.request) {
        Ok(params) => params,
        Err(bad) => return Some(invalid(&bad)),
    };
    let (server, shown) = match only_server {
        Some(server) => (server, &*params.name),
        None => match split(parts, call, &params.name) {
            Ok(target) => target,
            Err(problem) => return Some(invalid(&problem)),
        },
    };
    let config = parts.servers.find(&server).map(|server| &server.config);
    let own = config.map_or(shown, |config| config.own_name(shown));
    let history = config.map(|it| it.policy(own, Default::default()).history);
    let tool = ToolUse {
        name: own.into(),
        may_be_shortened: is_merged && lists::may_be_shortened(&params.name),
        consent: Consent::NotAsked,
        may_share: true,
        list_waits: 0,
        history: history.unwrap_or(HistoryLevel::Calls),
        effect: None,
        is_recorded: false,
    };
    let renamed = (own != params.name).then(|| with_name(&call.request, own));
    let call = parts.calls.get_mut(id)?;
    if call.request.method() != CONFIRM {
        call.tool = Some(tool);
    }
    if let Some(renamed) = renamed {
        call.request = renamed;
    }
    found(parts, id, server)
}

pub fn with_name(request: &Message, name: &str) -> Message {
    request.with(&["name"], &raw::quote(name))
}

fn by_uri(parts: &mut Parts, id: CallId, uri: &str) -> Option<Address> {
    let is_sure = |(claim, _): &(UriClaim, _)| *claim >= UriClaim::Named;
    let has_gathered = parts.calls.get(id)?.awaited_lists.is_some();
    let mut owner = owner_of(parts, parts.calls.get(id)?, uri);
    // A server whose lists have not been read may have the better claim.
    if has_gathered
        || !(owner.as_ref().is_some_and(is_sure)
            || knows_all_resources(parts, id) && owner.is_some())
    {
        if listing::gather(parts, id, &[Listing::Resources, Listing::Templates])?
            == Gathered::NotYet
        {
            return Some(Address::NotYet);
        }
        owner = owner_of(parts, parts.calls.get(id)?, uri);
    }
    let Some((_, server)) = owner else {
        let (problem, data) = ("no server lists such a resource", resource::params(uri));
        let error = Message::error(Some(&0.into()), code::RESOURCE_NOT_FOUND, problem, Some(&data));
        return Some(Address::Nobody(Ending::Local(error)));
    };
    found(parts, id, server)
}

/// Whether the templates of every server that a call's client can see are known, or were asked for.
fn knows_all_resources(parts: &Parts, id: CallId) -> bool {
    let Some(call) = parts.calls.get(id) else { return false };
    let is_known = |server: &str| {
        let catalog =
            parts.instances.attachment(call.session, server).and_then(|id| parts.catalogs.get(id));
        catalog.is_some_and(|it| {
            it.catalog().offers("resources") == Some(false)
                || it.list(Listing::Templates).is_some()
                || it.problem(Listing::Templates).is_some()
        })
    };
    let origin = parts.sessions.get(call.session).map(|session| &session.origin);
    origin
        .is_some_and(|origin| parts.servers.visible_to(origin).all(|server| is_known(&server.name)))
}

/// The server with the best claim to a URI. Of equal claims, the first in the config counts.
fn owner_of(parts: &Parts, call: &Call, uri: &str) -> Option<(UriClaim, Arc<str>)> {
    let origin = &parts.sessions.get(call.session)?.origin;
    let mut best: Option<(UriClaim, Arc<str>)> = None;
    for server in parts.servers.visible_to(origin) {
        let Some(instance) = parts.instances.attachment(call.session, &server.name) else {
            continue;
        };
        let catalog = parts.catalogs.get(instance)?;
        let linked = catalog.has_link(uri).then_some(UriClaim::Named);
        let claim = lists::claim(catalog.catalog(), uri).max(linked);
        if claim > best.as_ref().map(|(claim, _)| *claim)
            && !listing::is_hidden_by_its_tools(parts, origin, instance)
        {
            best = claim.map(|claim| (claim, server.name.clone()));
        }
    }
    best
}
