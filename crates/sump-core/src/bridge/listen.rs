//! Serves `subscriptions/listen` from the router's subscriptions and untagged notifications.

use std::collections::{BTreeMap, BTreeSet};

use sump_wire::era::meta;
use sump_wire::{Id, Message, code, raw, resource};

use super::outputs::Outputs;
use super::request_meta;

/// Each notification is copied to every listen, and each URI costs a request.
const MAX_LISTENS: usize = 64;
const MAX_URIS: usize = 1024;

/// The key in a listen's filter, and the capability and notification that it stands for.
const LISTS: [(&str, &str, &str); 3] = [
    ("toolsListChanged", "tools", "notifications/tools/list_changed"),
    ("promptsListChanged", "prompts", "notifications/prompts/list_changed"),
    ("resourcesListChanged", "resources", "notifications/resources/list_changed"),
];

#[derive(Default)]
pub(super) struct Listens {
    listens: Vec<Listen>,
}

struct Listen {
    id: Id,
    lists: Vec<(&'static str, &'static str, &'static str)>,
    uris: BTreeSet<String>,
    /// The `initialize` that will tell what the server offers.
    opening: Option<u64>,
    /// The unanswered `resources/subscribe` requests.
    subscribing: BTreeMap<u64, String>,
}

impl Listen {
    fn is_acknowledged(&self) -> bool {
        self.opening.is_none() && self.subscribing.is_empty()
    }

    fn tag(&self, message: &Message) -> Message {
        message.with(&["_meta", meta::SUBSCRIPTION], &self.id.to_string())
    }

    fn acknowledgement(&self) -> Message {
        let mut agreed: Vec<_> =
            self.lists.iter().map(|(key, ..)| format!(r#""{key}":true"#)).collect();
        if !self.uris.is_empty() {
            let uris: Vec<_> = self.uris.iter().map(|uri| raw::quote(uri)).collect();
            agreed.push(format!(r#""resourceSubscriptions":[{}]"#, uris.join(",")));
        }
        let params = format!(r#"{{"notifications":{{{}}}}}"#, agreed.join(","));
        self.tag(&Message::notification("notifications/subscriptions/acknowledged", &params))
    }

    fn wants(&self, notification: &Message) -> bool {
        if notification.method() != resource::UPDATED {
            return self.lists.iter().any(|(.., method)| *method == notification.method());
        }
        resource::wholes(&resource::uri(notification)).any(|whole| self.uris.contains(whole))
    }
}

impl Listens {
    pub fn is_empty(&self) -> bool {
        self.listens.is_empty()
    }

    pub fn open(&mut self, id: Id, request: &Message, out: &mut Outputs) {
        let Some(filter) = request.get(&["notifications"]).filter(|json| json.starts_with('{'))
        else {
            return out.fail(
                &id,
                code::INVALID_PARAMS,
                "params needs \"notifications\", an object",
            );
        };
        let uris = raw::get(filter, &["resourceSubscriptions"]).filter(|json| *json != "null");
        let uris = raw::items(uris.unwrap_or("[]")).filter(|uris| uris.len() <= MAX_URIS);
        let text = |uri| raw::string(uri).map(String::from);
        let Some(uris) = uris.and_then(|uris| uris.into_iter().map(text).collect()) else {
            let problem = format!("resourceSubscriptions must be at most {MAX_URIS} strings");
            return out.fail(&id, code::INVALID_PARAMS, &problem);
        };
        if self.listens.len() >= MAX_LISTENS {
            let problem = format!("this connection already has {MAX_LISTENS} listens: cancel one");
            return out.fail(&id, code::INVALID_REQUEST, &problem);
        }
        let is_wanted = |(key, ..): &(&str, _, _)| raw::get(filter, &[key]) == Some("true");
        let lists = LISTS.into_iter().filter(is_wanted).collect();
        let opening =
            Some(out.own_request("initialize", &request_meta::initialize_params(request)));
        self.listens.push(Listen { id, lists, uris, opening, subscribing: BTreeMap::new() });
    }

    /// Takes the router's answer to a request that was made for a listen.
    pub fn on_reply(&mut self, number: u64, reply: Message, out: &mut Outputs) {
        let awaits = |l: &Listen| l.opening == Some(number) || l.subscribing.contains_key(&number);
        let Some(at) = self.listens.iter().position(awaits) else { return };
        let listen = &mut self.listens[at];
        match listen.subscribing.remove(&number) {
            Some(uri) if reply.is_error() => drop(listen.uris.remove(&uri)),
            Some(_) => {}
            None if reply.is_error() => {
                let id = self.listens.remove(at).id;
                return out.client(reply.with_id(id));
            }
            None => {
                listen.opening = None;
                listen.lists.retain(|(_, name, _)| reply.get(&["capabilities", name]).is_some());
                if reply.get(&["capabilities", "resources", "subscribe"]) != Some("true") {
                    listen.uris.clear();
                }
                for uri in &listen.uris {
                    let number = out.own_request(resource::SUBSCRIBE, &resource::params(uri));
                    listen.subscribing.insert(number, uri.clone());
                }
            }
        }
        if listen.is_acknowledged() {
            out.client(listen.acknowledgement());
        }
    }

    pub fn notify(&self, notification: &Message, out: &mut Outputs) {
        for listen in self.listens.iter().filter(|l| l.is_acknowledged() && l.wants(notification)) {
            out.client(listen.tag(notification));
        }
    }

    pub fn cancel(&mut self, id: Id, out: &mut Outputs) {
        let id = id.normalized();
        if let Some(at) =
            self.listens.iter().position(|listen| listen.id.clone().normalized() == id)
        {
            let listen = self.listens.remove(at);
            self.release(&listen, out);
        }
    }

    pub fn end_all(&mut self, out: &mut Outputs) {
        while let Some(listen) = self.listens.pop() {
            self.release(&listen, out);
            out.client(listen.tag(&Message::result(&listen.id, r#"{"resultType":"complete"}"#)));
        }
    }

    /// Unsubscribes from what no other listen holds.
    fn release(&self, ended: &Listen, out: &mut Outputs) {
        if let Some(number) = ended.opening {
            return out.cancel_at_router(number, "the listen ended");
        }
        for uri in &ended.uris {
            if !self.listens.iter().any(|other| other.opening.is_none() && other.uris.contains(uri))
            {
                out.own_request(resource::UNSUBSCRIBE, &resource::params(uri));
            }
        }
    }
}
