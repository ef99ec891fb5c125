//! For a client of all servers as one: which server a request is for.

use std::sync::Arc;

use sump_wire::resource::{self, SUBSCRIBE, UNSUBSCRIBE};
use sump_wire::{Message, code, raw};

use super::catalog::{Catalog, Listing};
use super::{ClientId, Router};

/// Stands between a server's name and its tool's or prompt's. No server's name holds it.
pub const SEPARATOR: &str = "__";

pub(super) enum Address {
    /// The server, and the request under that server's own names.
    Server(Arc<str>, Message),
    /// No catalog shows the resource, but they may be out of date.
    Unlisted(Message),
    /// The answer, which no server need give.
    Nobody(Message),
}

impl Router {
    pub(super) fn address(&self, client: ClientId, request: &Message) -> Address {
        let refusal = |code, problem: &str| Message::error(request.id(), code, problem, None);
        let by_name = |path: &[&str]| {
            let name = request.get_str(path).unwrap_or_default();
            let problem = match name
                .split_once(SEPARATOR)
                .map(|(server, own)| (self.server(server), server, own))
            {
                Some((Ok(_), server, own)) => {
                    return Address::Server(server.into(), request.with(path, &raw::quote(own)));
                }
                Some((Err(problem), ..)) => problem,
                None => format!("the name must have the form SERVER{SEPARATOR}NAME"),
            };
            Address::Nobody(refusal(code::INVALID_PARAMS, &problem))
        };
        let by_uri = |path: &[&str]| {
            let uri = request.get_str(path).unwrap_or_default();
            match self.owner_of(client, &uri) {
                Some(server) => Address::Server(server, request.clone()),
                None => {
                    let data = format!(r#"{{"uri":{}}}"#, raw::quote(&uri));
                    let problem = "no server lists such a resource";
                    Address::Unlisted(Message::error(
                        request.id(),
                        code::RESOURCE_NOT_FOUND,
                        problem,
                        Some(&data),
                    ))
                }
            }
        };
        match request.method() {
            "tools/call" | "prompts/get" => by_name(&["name"]),
            "completion/complete" if request.get(&["ref", "uri"]).is_some() => {
                by_uri(&["ref", "uri"])
            }
            "completion/complete" => by_name(&["ref", "name"]),
            "resources/read" | SUBSCRIBE => by_uri(&["uri"]),
            // If it waited for lists, it could undo a later subscription.
            UNSUBSCRIBE => match self.subscribed_at(client, &resource::uri(request)) {
                Some(server) => Address::Server(server, request.clone()),
                None => Address::Nobody(request.answer("{}")),
            },
            "tasks/get" | "tasks/result" | "tasks/cancel" => {
                match self.server_of_task(client, request) {
                    Some(server) => Address::Server(server, request.clone()),
                    None => Address::Nobody(super::tasks::no_such_task(request)),
                }
            }
            _ => {
                let problem = "all servers as one have no such method; attach to one server first";
                Address::Nobody(refusal(code::METHOD_NOT_FOUND, problem))
            }
        }
    }

    /// URIs pass unchanged, so that links in results work. A URI belongs to the first server that
    /// lists it, or else to the one with the most similar resource or template of its scheme.
    fn owner_of(&self, client: ClientId, uri: &str) -> Option<Arc<str>> {
        let scheme = uri.find(':')?;
        let likeness = |catalog: &Catalog| {
            let lists = [Listing::Resources, Listing::Templates].map(|it| catalog.lists.get(&it));
            let known = lists.into_iter().flatten().flat_map(|items| items.iter());
            let common =
                |other: &str| uri.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
            known.map(|item| (item.key == uri, common(&item.key))).max()
        };
        let seats = self.clients.get(&client)?.seats.iter().filter_map(|id| self.instances.get(id));
        let candidates = seats.filter_map(|instance| {
            let likeness = likeness(&instance.catalog).filter(|(_, common)| *common > scheme)?;
            let rank = self.servers.get(&instance.name)?.rank;
            Some((likeness, std::cmp::Reverse(rank), &instance.name))
        });
        candidates.max().map(|(.., name)| name.clone())
    }
}
