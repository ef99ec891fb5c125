//! Serves `subscriptions/listen` from the router's subscriptions and untagged notifications.

use std::collections::{BTreeMap, BTreeSet};

use super::Bridge;
use sump_wire::era::meta;
use sump_wire::{Id, Message, code, raw, resource};

/// Each notification is copied to every listen, and each URI costs a request.
const MOST_LISTENS: usize = 64;
const MOST_URIS: usize = 1024;

/// The key in a listen's filter, and the capability and notification that it stands for.
const LISTS: [(&str, &str, &str); 3] = [
    ("toolsListChanged", "tools", "notifications/tools/list_changed"),
    ("promptsListChanged", "prompts", "notifications/prompts/list_changed"),
    ("resourcesListChanged", "resources", "notifications/resources/list_changed"),
];

pub(super) struct Listen {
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

    fn wants(&self, notice: &Message) -> bool {
        if notice.method() != resource::UPDATED {
            return self.lists.iter().any(|(.., method)| *method == notice.method());
        }
        resource::wholes(&resource::uri(notice)).any(|whole| self.uris.contains(whole))
    }
}

impl Bridge {
    pub(super) fn listen(&mut self, id: Id, request: &Message) {
        let Some(filter) = request.get(&["notifications"]).filter(|json| json.starts_with('{'))
        else {
            return self.out.fail(
                &id,
                code::INVALID_PARAMS,
                "params needs \"notifications\", an object",
            );
        };
        let uris = raw::get(filter, &["resourceSubscriptions"]).filter(|json| *json != "null");
        let uris = raw::items(uris.unwrap_or("[]")).filter(|uris| uris.len() <= MOST_URIS);
        let text = |uri| raw::string(uri).map(String::from);
        let Some(uris) = uris.and_then(|uris| uris.into_iter().map(text).collect()) else {
            let problem = format!("resourceSubscriptions must be at most {MOST_URIS} strings");
            return self.out.fail(&id, code::INVALID_PARAMS, &problem);
        };
        if self.listens.len() >= MOST_LISTENS {
            let problem = format!("this connection already has {MOST_LISTENS} listens: cancel one");
            return self.out.fail(&id, code::INVALID_REQUEST, &problem);
        }
        let is_wanted = |(key, ..): &(&str, _, _)| raw::get(filter, &[key]) == Some("true");
        let lists = LISTS.into_iter().filter(is_wanted).collect();
        let opening = Some(self.open(request));
        self.listens.push(Listen { id, lists, uris, opening, subscribing: BTreeMap::new() });
    }

    /// Takes the router's answer to a request that was made for a listen.
    pub(super) fn listen_step(&mut self, number: u64, reply: Message) {
        let awaits = |l: &Listen| l.opening == Some(number) || l.subscribing.contains_key(&number);
        let Some(at) = self.listens.iter().position(awaits) else { return };
        let listen = &mut self.listens[at];
        match listen.subscribing.remove(&number) {
            Some(uri) if reply.is_error() => drop(listen.uris.remove(&uri)),
            Some(_) => {}
            None if reply.is_error() => {
                let id = self.listens.remove(at).id;
                return self.out.client(reply.with_id(id));
            }
            None => {
                listen.opening = None;
                listen.lists.retain(|(_, name, _)| reply.get(&["capabilities", name]).is_some());
                if reply.get(&["capabilities", "resources", "subscribe"]) != Some("true") {
                    listen.uris.clear();
                }
                for uri in &listen.uris {
                    let number = self.out.control(resource::SUBSCRIBE, &resource::params(uri));
                    listen.subscribing.insert(number, uri.clone());
                }
            }
        }
        if listen.is_acknowledged() {
            self.out.client(listen.acknowledgement());
        }
    }

    pub(super) fn tell_listens(&mut self, notice: &Message) {
        for listen in self.listens.iter().filter(|l| l.is_acknowledged() && l.wants(notice)) {
            self.out.client(listen.tag(notice));
        }
    }

    pub(super) fn cancel_listen(&mut self, is_it: impl Fn(&Id) -> bool) {
        if let Some(at) = self.listens.iter().position(|listen| is_it(&listen.id)) {
            let listen = self.listens.remove(at);
            self.release(&listen);
        }
    }

    pub(super) fn end_listens(&mut self) {
        while let Some(listen) = self.listens.pop() {
            self.release(&listen);
            self.out
                .client(listen.tag(&Message::result(&listen.id, r#"{"resultType":"complete"}"#)));
        }
    }

    /// Unsubscribes from what no other listen holds.
    fn release(&mut self, ended: &Listen) {
        if let Some(number) = ended.opening {
            return self
                .out
                .router(Message::cancellation(&number.into(), "the listen ended"), None);
        }
        for uri in &ended.uris {
            if !self.listens.iter().any(|other| other.opening.is_none() && other.uris.contains(uri))
            {
                self.out.control(resource::UNSUBSCRIBE, &resource::params(uri));
            }
        }
    }
}
