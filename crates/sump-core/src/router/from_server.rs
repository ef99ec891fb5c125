//! What a supervisor reports, and which client it is for.

use std::time::{Duration, Instant};

use crate::failure::Failure;
use crate::supervisor::{Greeting, Report};
use sump_wire::era::Era;
use sump_wire::{Id, Kind, Message, code, resource};

use super::calls::{Purpose, Stage};
use super::catalog::Introduction;
use super::instance::{Fate, Key};
use super::{ClientId, InstanceId, Output, ROUTER, Router};

/// A server's request that waits for a client.
pub(super) struct Ask {
    pub instance: InstanceId,
    id: Id,
    client: ClientId,
}

/// Whom a message that names no call can be for.
enum Audience {
    One(ClientId),
    /// No client has calls at the server.
    Unprompted,
    /// Several have, and a guess could show one client another's business.
    Unknown,
}

impl Router {
    pub fn report(&mut self, now: Instant, id: InstanceId, report: Report) {
        match report {
            Report::Answer { reply, took } => self.on_answer(now, reply, took),
            Report::Failed(call, failure) => {
                self.fail(now, call.number().unwrap_or_default(), &failure)
            }
            Report::Released(call) => drop(self.remove(now, call.number().unwrap_or_default())),
            Report::Message(ask) if ask.kind() == Kind::Request => self.on_ask(id, ask),
            Report::Message(notification) => self.on_notification(id, notification),
            Report::Ready(greeting) => self.on_ready(now, id, greeting.as_deref()),
            Report::Down => {
                self.instances.entry(id).and_modify(|instance| instance.tasks.clear());
                self.hold_back(now, id);
                self.tidy(id);
            }
            Report::Unavailable(failure) => self.on_unavailable(now, id, &failure),
            Report::Closed => self.on_closed(now, id),
        }
        self.close_if_done(now);
    }

    fn on_ready(&mut self, now: Instant, id: InstanceId, greeting: Option<&Greeting>) {
        let (Some(instance), Some(greeting)) = (self.instances.get_mut(&id), greeting) else {
            return;
        };
        let Greeting { era, capabilities, info, instructions, .. } = greeting.clone();
        (instance.ready, instance.starting, instance.stateless) =
            (true, false, era == Era::Stateless);
        instance.catalog.introduction = Some(Introduction { capabilities, info, instructions });
        if instance.fate == Fate::Serving {
            let unverified = instance.unverified.clone();
            self.store_catalog(id);
            self.settle_subscriptions(now, id);
            self.let_in(now, id);
            unverified.into_iter().for_each(|listing| self.fetch(now, id, listing));
        }
    }

    fn on_unavailable(&mut self, now: Instant, id: InstanceId, failure: &Failure) {
        let Some(instance) = self.instances.get_mut(&id) else { return };
        instance.starting = false;
        // The calls of one that is on its way out go to the next.
        if instance.fate == Fate::Serving {
            instance.early.clone().into_iter().for_each(|call| self.fail(now, call, failure));
        }
        self.tidy(id);
    }

    fn on_answer(&mut self, now: Instant, reply: Message, took: Duration) {
        let id = reply.id().and_then(Id::number).unwrap_or_default();
        let Some(call) = self.remove(now, id) else { return };
        let Some(theirs) = call.request.id().filter(|_| call.stage == Stage::Sent) else { return };
        if let Purpose::Fetch(listing) = call.purpose {
            return self.on_page(now, call.instance, listing, &reply);
        }
        self.on_subscribed(call.instance, &call.request);
        self.settle_subscriptions(now, call.instance);
        if call.client == ROUTER {
            return;
        }
        if reply.is_error() {
            self.doubt_subscription(call.instance, &call.request);
            self.on_subscription_failed(call.client, call.instance, id, &call.request);
        }
        self.tally(&call.server, |tally| tally.answered(&reply, took));
        let reply = self.pass_list(now, call.instance, &call.request, reply);
        let reply = self.pass_tasks(id, &call, reply);
        self.tell(call.client, reply.with_id(theirs.clone()));
    }

    /// A cancelled call counts too, since the server may still be at work on it.
    fn audience(&self, id: InstanceId, message: &Message) -> Audience {
        if let Some(Some(client)) = self.client_of_task(id, message) {
            return Audience::One(client);
        }
        let Some(instance) = self.instances.get(&id) else { return Audience::Unknown };
        let mut callers = instance.sent.0.keys().filter(|client| **client != ROUTER);
        match (&instance.key, callers.next(), callers.next()) {
            (Key::Client(client), ..) | (_, Some(client), None) => Audience::One(*client),
            (_, None, _) if self.client_of_task(id, message).is_none() => Audience::Unprompted,
            _ => Audience::Unknown,
        }
    }

    fn on_ask(&mut self, id: InstanceId, ask: Message) {
        let (Some(instance), Some(theirs)) = (self.instances.get(&id), ask.id().cloned()) else {
            return;
        };
        let wants_roots = ask.method() == "roots/list";
        let client = match self.audience(id, &ask) {
            _ if wants_roots && instance.key == Key::Shared => {
                Err("a shared server gets no client's roots; give it another scope")
            }
            Audience::One(client) => Ok(client),
            // All its clients are in one directory.
            _ if wants_roots => instance.seated.first().copied().ok_or("no client is connected"),
            Audience::Unprompted => Err("no client has a call pending"),
            Audience::Unknown => {
                Err("several clients have calls pending; set max_in_flight = 1 or another scope")
            }
        };
        let here = |client| {
            self.clients.contains_key(&client).then_some(client).ok_or("the client has gone")
        };
        match client.and_then(here) {
            Ok(client) => {
                let number = self.fresh_id();
                self.asks.insert(number, Ask { instance: id, id: theirs, client });
                self.tell(client, ask.with_id(number));
            }
            Err(reason) => {
                let code = if wants_roots { code::METHOD_NOT_FOUND } else { code::INTERNAL_ERROR };
                self.outputs
                    .push_back(Output::Note(id, format!("refused {}: {reason}", ask.method())));
                self.tell_server(id, Message::error(Some(&theirs), code, reason, None));
            }
        }
    }

    pub(super) fn on_ask_answered(&mut self, client: ClientId, answer: Message) {
        let Some(number) = answer.id().and_then(Id::number) else { return };
        if let Some((_, ask)) =
            self.asks.extract_if(number..=number, |_, ask| ask.client == client).next()
        {
            self.tell_server(ask.instance, answer.with_id(ask.id));
        }
    }

    pub(super) fn refuse_asks_of(&mut self, client: ClientId) {
        let asks: Vec<_> = self.asks.extract_if(.., |_, ask| ask.client == client).collect();
        for (_, Ask { instance, id, .. }) in asks {
            self.tell_server(
                instance,
                Message::error(Some(&id), code::INTERNAL_ERROR, "the client has gone", None),
            );
        }
    }

    fn on_notification(&mut self, id: InstanceId, notification: Message) {
        match notification.method() {
            "notifications/progress" => self.on_progress(id, &notification),
            resource::UPDATED => self.on_resource_updated(id, &notification),
            method if method.ends_with("/list_changed") => self.tell_seated(id, &notification),
            "notifications/cancelled" => {
                let is_it = |ask: &Ask| {
                    ask.instance == id && Some(&ask.id) == notification.cancels().as_ref()
                };
                if let Some((number, ask)) = self.asks.extract_if(.., |_, ask| is_it(ask)).next() {
                    self.tell(ask.client, notification.with(&["requestId"], &number.to_string()));
                }
            }
            "notifications/message" => {
                let from_sump = notification.get_str(&["logger"]).is_some_and(|it| it == "sump");
                match self.audience(id, &notification) {
                    Audience::One(client) if !from_sump => self.tell_log(client, &notification),
                    Audience::Unknown if !from_sump => {
                        self.outputs.push_back(Output::Note(
                            id,
                            format!("logged: {}", notification.body()),
                        ));
                    }
                    _ => self
                        .seated(id)
                        .into_iter()
                        .for_each(|client| self.tell_log(client, &notification)),
                }
            }
            _ => match self.audience(id, &notification) {
                Audience::One(client) => self.tell(client, notification),
                Audience::Unprompted => self.tell_seated(id, &notification),
                Audience::Unknown => {}
            },
        }
    }

    fn on_progress(&mut self, id: InstanceId, progress: &Message) {
        let Some(number) = progress.progress_token().as_ref().and_then(Id::number) else { return };
        let call =
            self.calls.get(&number).filter(|call| call.instance == id && call.stage == Stage::Sent);
        let task = || self.instances.get(&id)?.tasks.values().find(|task| task.call == number);
        let found = call
            .map(|call| (call.client, &call.token))
            .or_else(|| task().map(|it| (it.client, &it.token)));
        if let Some((client, Some(token))) = found {
            self.tell(client, progress.with(&["progressToken"], &token.to_string()));
        }
    }

    fn seated(&self, id: InstanceId) -> Vec<ClientId> {
        self.instances
            .get(&id)
            .into_iter()
            .flat_map(|instance| instance.seated.iter().copied())
            .collect()
    }

    pub(super) fn tell_seated(&mut self, id: InstanceId, notification: &Message) {
        self.seated(id).into_iter().for_each(|client| self.tell(client, notification.clone()));
    }
}
