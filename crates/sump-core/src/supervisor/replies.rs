//! What the server sends: replies and notifications.

use std::time::Instant;

use sump_wire::era::meta;
use sump_wire::{Id, Kind, Message};

use super::calls::{Hold, Waiting};
use super::ids::WireId;
use super::lifecycle::{Cause, ProcessState};
use super::{Action, Opener, Report, Supervisor};

impl Supervisor {
    pub(super) fn on_server_message(&mut self, now: Instant, message: Message) {
        self.on_sign_of_life(now);
        match message.kind() {
            Kind::Response => self.on_reply(now, message),
            Kind::Request => self.on_ask(now, message),
            Kind::Notification => self.on_notification(now, message),
        }
    }

    fn on_reply(&mut self, now: Instant, reply: Message) {
        let Some(wire_id) = reply.id().and_then(|id| self.ids.known(id)) else {
            return self.actions.push_back(Action::Stray(reply));
        };
        if self.on_opening_reply(now, wire_id, &reply) {
            return;
        }
        if self.live_call(wire_id).is_none() {
            self.report(Report::LateReply);
        }
        if !self.is_news(wire_id) {
            return self.actions.push_back(Action::Stray(reply));
        }
        let Some((id, call)) = self.settle(now, wire_id) else { return };
        self.stop_holding(&call.message);
        self.failures.on_answer();
        self.remember(&call.message, &reply);
        let reply = if call.is_listen() { retagged(reply, &id) } else { reply };
        self.report(Report::Answer { reply: reply.with_id(id), took: now - call.since });
    }

    /// Whether a reply under this id shows that the server makes headway. A serial server works
    /// through calls that have timed out and are forgotten, which counts. A repeated reply does not.
    fn is_news(&self, wire_id: WireId) -> bool {
        wire_id > self.run.newest_answered || self.sent.contains(wire_id)
    }

    /// Whether this is a subscription that the next process takes over. A server that is being
    /// stopped may end its subscriptions on its way out, and the client must not hear of that.
    fn outlives_the_process(&self, wire_id: WireId) -> bool {
        let ProcessState::Stopping { cause, .. } = &self.process else { return false };
        !matches!(cause, Cause::Finished)
            && self.live_call(wire_id).is_some_and(|call| call.acknowledged)
    }

    /// The call that was sent under this id, if its caller still waits for it.
    fn live_call(&self, wire_id: WireId) -> Option<&Waiting> {
        self.sent.get(wire_id)?.live.as_ref()
    }

    /// Takes note that the server is done with a call, and gives the call if it is still live.
    pub(super) fn settle(&mut self, now: Instant, wire_id: WireId) -> Option<(Id, Waiting)> {
        if !self.is_news(wire_id) || self.outlives_the_process(wire_id) {
            return None;
        }
        self.run.newest_answered = self.run.newest_answered.max(wire_id);
        self.run.owed_until = Some(now);
        self.run.used_at = Some(now);
        let sent = self.take_sent(wire_id, Some(self.asks.silence_clock(now)))?;
        if let Hold::SlotUntil(_) = sent.hold {
            self.report(Report::Released(sent.id.clone()));
        }
        Some((sent.id, sent.live?))
    }

    fn on_notification(&mut self, now: Instant, notification: Message) {
        // Many servers announce their tools while they start, with nothing changed.
        if notification.method() == "notifications/tools/list_changed"
            && matches!(self.process, ProcessState::Ready)
        {
            self.fail_calls_that_rely_on_list();
        }
        if let Some(token) = notification.progress_token() {
            self.on_progress(now, &token.normalized(), notification);
        } else if let Some(id) = notification.cancels() {
            self.on_server_cancel(now, &id, &notification);
        } else if let Some(tag) = notification.meta(meta::SUBSCRIPTION) {
            let wire_id = Id::from_json(tag).and_then(|id| self.ids.known(&id)).unwrap_or_default();
            self.on_subscribed_notification(wire_id, notification);
        } else {
            self.report(Report::Message(notification));
        }
    }

    fn on_progress(&mut self, now: Instant, token: &Id, progress: Message) {
        let clock = self.asks.silence_clock(now);
        // The newest first, since a token may be used again once its call is cancelled.
        let sent = self.sent.values_mut().rfind(|sent| sent.token.as_ref() == Some(token));
        if let Some(sent) = sent {
            sent.silent_since = clock;
            self.run.progress_at = Some(clock);
            if sent.live.is_none() {
                return;
            }
        }
        // A task goes on reporting after its call was answered.
        self.report(Report::Message(progress));
    }

    /// A server may cancel its own request, or end a subscription.
    fn on_server_cancel(&mut self, now: Instant, id: &Id, cancellation: &Message) {
        let listen =
            self.ids.known(id).filter(|id| self.live_call(*id).is_some_and(Waiting::is_listen));
        let renamed = |id: &Id| Report::Message(cancellation.with(&["requestId"], &id.to_string()));
        if let Some(ask) = self.withdraw_ask(now, id) {
            self.report(renamed(&ask));
        } else if let Some((id, call)) = listen.and_then(|listen| self.settle(now, listen)) {
            self.stop_holding(&call.message);
            self.report(renamed(&id));
            self.report(Report::Released(id));
        }
    }

    fn on_subscribed_notification(&mut self, wire_id: WireId, notification: Message) {
        let acknowledges = notification.method() == "notifications/subscriptions/acknowledged";
        let Some(sent) = self.sent.get_mut(wire_id) else {
            if matches!(self.settings.opener, Opener::Sump(_)) && !acknowledges {
                let untagged = notification.without(&["_meta"], |key| key == meta::SUBSCRIPTION);
                self.report(Report::Message(untagged));
            }
            return;
        };
        let (id, Some(listen)) = (sent.id.clone(), &mut sent.live) else { return };
        if acknowledges && std::mem::replace(&mut listen.acknowledged, true) {
            // To the client this is still the first subscription, but the process is new.
            return self.announce_to_subscription(&id, &notification);
        }
        self.report(Report::Message(retagged(notification, &id)));
    }
}

/// A subscription's messages name it by its request's id, which must be the caller's again.
fn retagged(message: Message, id: &Id) -> Message {
    match message.meta(meta::SUBSCRIPTION) {
        Some(_) => message.with(&["_meta", meta::SUBSCRIPTION], &id.to_string()),
        None => message,
    }
}
