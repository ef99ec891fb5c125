//! What a client asks: answered here, or handed to one instance.

use std::sync::Arc;
use std::time::Instant;

use crate::failure::{Failure, FailureKind};
use sump_wire::era::{ClientIdentity, HANDSHAKE_VERSIONS, LISTS, SUMP_INFO};
use sump_wire::{Message, code, raw, resource};

use super::address::Address;
use super::calls::Purpose;
use super::catalog::{Introduction, Listing};
use super::instance::Key;
use super::{CallId, ClientId, Router};

const ALL_AS_ONE: &str = concat!(
    r#"{"tools":{"listChanged":true},"prompts":{"listChanged":true},"#,
    r#""resources":{"listChanged":true,"subscribe":true},"logging":{},"completions":{}}"#
);

impl Router {
    pub(super) fn on_request(
        &mut self,
        now: Instant,
        client: ClientId,
        request: Message,
        identity: Option<Arc<ClientIdentity>>,
        has_room: bool,
    ) {
        let (Some(id), Some(asker)) = (request.id(), self.clients.get_mut(&client)) else { return };
        if request.method() == "initialize" {
            asker.capabilities =
                request.get(&["capabilities"]).filter(|it| it.starts_with('{')).map(Into::into);
        }
        let server = asker.origin.server.clone();
        match (request.method(), Listing::of(request.method()), server) {
            ("ping", ..) => self.tell(client, Message::result(id, "{}")),
            ("logging/setLevel", ..) => self.set_log_level(now, client, &request),
            (method, ..) if is_not_for_servers(method) => {
                let problem = "this method does not work here, or lacks its _meta";
                self.tell(client, Message::error(Some(id), code::METHOD_NOT_FOUND, problem, None));
            }
            (_, _, server) if !has_room => {
                let cause = "this client has too many calls waiting";
                let busy = Failure::new(FailureKind::Busy, &server.unwrap_or("sump".into()), cause);
                self.refuse(
                    client,
                    &request,
                    &busy.advise("Wait for answers, or raise queue_size."),
                );
            }
            (_, _, Some(server)) => self.ask_server(now, client, &server, request, identity),
            ("initialize", _, None) => {
                let all = Introduction {
                    capabilities: ALL_AS_ONE.into(),
                    info: None,
                    instructions: None,
                };
                self.tell(client, opening_reply(&request, &all));
            }
            (_, Some(listing), None) => self.gather(now, client, request, identity, &[listing]),
            (_, None, None) => self.ask_addressee(now, client, request, identity, true),
        }
    }

    pub(super) fn ask_addressee(
        &mut self,
        now: Instant,
        client: ClientId,
        request: Message,
        identity: Option<Arc<ClientIdentity>>,
        may_gather: bool,
    ) {
        if request.method() == resource::UNSUBSCRIBE {
            self.overtake_subscriptions(client, &request);
        }
        match self.address(client, &request) {
            Address::Server(server, request) => {
                self.ask_server(now, client, &server, request, identity)
            }
            Address::Unlisted(_) if may_gather => {
                self.gather(
                    now,
                    client,
                    request,
                    identity,
                    &[Listing::Resources, Listing::Templates],
                );
            }
            Address::Unlisted(answer) | Address::Nobody(answer) => self.tell(client, answer),
        }
    }

    fn ask_server(
        &mut self,
        now: Instant,
        client: ClientId,
        server: &str,
        request: Message,
        identity: Option<Arc<ClientIdentity>>,
    ) {
        let id = match self.seat(now, client, server) {
            Ok(id) => id,
            Err(failure) => return self.refuse(client, &request, &failure),
        };
        let (Some(instance), Some(server)) = (self.instances.get(&id), self.servers.get(server))
        else {
            return;
        };
        let restricts = server.config.allow.is_some() || !server.config.deny.is_empty();
        let (answer, purpose) = match request.method() {
            "initialize" => {
                let known = instance.catalog.introduction.as_ref();
                (known.map(|known| opening_reply(&request, known)), Purpose::Open)
            }
            "tools/call" if restricts => {
                let offered =
                    request.get_str(&["name"]).is_some_and(|tool| server.config.offers(&tool));
                let problem =
                    format!("{}: the config's allow and deny hide this tool", instance.name);
                let hidden = || Message::error(request.id(), code::INVALID_PARAMS, &problem, None);
                ((!offered).then(hidden), Purpose::Pass)
            }
            resource::SUBSCRIBE => return self.subscribe(now, client, id, request),
            resource::UNSUBSCRIBE => return self.unsubscribe(now, client, id, request),
            "tasks/result" => (self.refuse_foreign_task(client, id, &request), Purpose::Direct),
            "tasks/get" | "tasks/cancel" => {
                (self.refuse_foreign_task(client, id, &request), Purpose::Pass)
            }
            _ => (self.list_from_cache(id, &request), Purpose::Pass),
        };
        match answer {
            Some(answer) => self.tell(client, answer),
            None => drop(self.submit(now, client, id, request, purpose, identity)),
        }
    }

    pub(super) fn answer_opening(&mut self, now: Instant, id: CallId) {
        let Some(call) = self.remove(now, id) else { return };
        let known =
            self.instances.get(&call.instance).and_then(|it| it.catalog.introduction.as_ref());
        let reply = opening_reply(&call.request, known.unwrap_or(&Introduction::default()));
        self.tell(call.client, reply);
    }

    /// Passes a notification to the running servers that it can concern.
    pub(super) fn on_client_notification(&mut self, client: ClientId, notification: &Message) {
        let Some(sender) = self.clients.get(&client) else { return };
        let about_roots = notification.method() == "notifications/roots/list_changed";
        let concerned = sender.seats.iter().copied().filter(|id| {
            self.instances.get(id).is_some_and(|instance| match about_roots {
                true => instance.ready && instance.key != Key::Shared,
                false => instance.ready && sender.origin.server.is_some(),
            })
        });
        for id in concerned.collect::<Vec<_>>() {
            self.tell_server(id, notification.clone());
        }
    }
}

/// The bridge serves the stateless control methods, and the socket serves sump's own.
fn is_not_for_servers(method: &str) -> bool {
    method.starts_with("sump/") || matches!(method, "server/discover" | "subscriptions/listen")
}

fn opening_reply(request: &Message, server: &Introduction) -> Message {
    let asked = request.get_str(&["protocolVersion"]).unwrap_or_default();
    let version =
        HANDSHAKE_VERSIONS.into_iter().find(|it| *it == asked).unwrap_or(HANDSHAKE_VERSIONS[0]);
    let mut result = format!(r#"{{"protocolVersion":"{version}","capabilities":{{}}}}"#);
    if !server.capabilities.is_empty() {
        result = raw::set(&result, &["capabilities"], &server.capabilities);
    }
    // The router itself reports changes: after a restart, or when a cached list was out of date.
    for list in LISTS {
        if raw::get(&server.capabilities, &[list]).is_some_and(|it| it.starts_with('{')) {
            result = raw::set(&result, &["capabilities", list, "listChanged"], "true");
        }
    }
    result = raw::set(&result, &["serverInfo"], server.info.as_deref().unwrap_or(SUMP_INFO));
    if let Some(instructions) = &server.instructions {
        result = raw::set(&result, &["instructions"], &raw::quote(instructions));
    }
    request.answer(&result)
}
