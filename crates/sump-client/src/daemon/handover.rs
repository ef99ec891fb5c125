//! Knows which calls a stopping daemon never took, so that they can go to the next one.
//!
//! A daemon that begins to stop names the last request that it took, as HTTP/2's GOAWAY does. The
//! first release only refuses each later request. Either way no more requests are written, and when
//! the connection ends the supervisor is told that the daemon never read those. It then sends them
//! on the next connection, as it would to the next process.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use sump_core::failure::FailureKind;
use sump_wire::{Id, Kind, Message};

use super::method;

/// A daemon gives its calls 10 s and then stops its servers, so one that takes this long is stuck.
const STOP_TIMEOUT: Duration = Duration::from_secs(60);

/// How the first release refuses a request while it stops.
const OLD_REFUSAL: &str = "takes no calls, since sump is shutting down";

/// The requests of one connection.
pub(super) struct Handover {
    /// Whether the daemon will say when it stops.
    announces: bool,
    /// For each request that the daemon may be working on, where it ends in the stream.
    unanswered: BTreeMap<u64, u64>,
    /// The bytes of all messages so far, written or withheld.
    offset: u64,
    /// Once the daemon is stopping, the time by which it must have closed the connection.
    deadline: Option<Instant>,
}

/// What becomes of a message.
#[derive(Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Pass,
    Withhold,
}

impl Handover {
    /// `attached` is the daemon's reply to `sump/attach`.
    pub fn new(attached: &Message) -> Self {
        let announces = attached.get(&["reconnects"]) == Some("true");
        Self { announces, unanswered: BTreeMap::new(), offset: 0, deadline: None }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    pub fn outgoing(&mut self, message: &Message) -> Verdict {
        let end = self.offset + message.size() as u64;
        self.offset = end + 1;
        match (message.kind(), message.id().and_then(Id::number)) {
            (Kind::Request, _) if self.deadline.is_some() => return Verdict::Withhold,
            (Kind::Request, Some(id)) => drop(self.unanswered.insert(id, end)),
            _ => self.forget(message.cancels().as_ref()),
        }
        Verdict::Pass
    }

    pub fn incoming(&mut self, now: Instant, message: &Message) -> Verdict {
        match message.kind() {
            Kind::Notification if self.announces && message.method() == method::STOPPING => {
                let last_taken = message.get_id(&["lastId"]).and_then(|id| id.number());
                self.unanswered.retain(|id, _| Some(*id) <= last_taken);
            }
            Kind::Response => {
                self.forget(message.id());
                if self.announces || !is_old_refusal(message) {
                    return Verdict::Pass;
                }
            }
            Kind::Notification | Kind::Request => return Verdict::Pass,
        }
        self.deadline.get_or_insert(now + STOP_TIMEOUT);
        Verdict::Withhold
    }

    /// Notes that a request was answered, by a reply that could not be read.
    pub fn forget(&mut self, id: Option<&Id>) {
        if let Some(id) = id.and_then(Id::number) {
            self.unanswered.remove(&id);
        }
    }

    /// How much of the `written` stream the daemon may have acted on. Without word from the daemon
    /// that is all of it, since nothing can be taken back from a socket.
    pub fn taken_bytes(&self, written: u64) -> u64 {
        match self.deadline {
            Some(_) => self.unanswered.last_key_value().map_or(0, |(_, end)| written.min(*end)),
            None => written,
        }
    }
}

fn is_old_refusal(reply: &Message) -> bool {
    reply.error_code() == Some(FailureKind::Stopped.code())
        && reply.get_str(&["data", "delivered"]).is_some_and(|delivered| delivered == "no")
        && reply.get_str(&["message"]).is_some_and(|message| message.contains(OLD_REFUSAL))
}

#[cfg(test)]
mod tests {
    use sump_core::failure::Failure;

    use super::*;

    /// A connection on which the requests 1, 2 and 3 were written, and where each of them ends.
    fn with_three_requests(attached: &str) -> (Handover, [u64; 3]) {
        let mut handover = Handover::new(&Message::result(&0.into(), attached));
        let ends = [1, 2, 3].map(|id| {
            assert_eq!(handover.outgoing(&Message::request(id, "m", "{}")), Verdict::Pass);
            handover.offset - 1
        });
        (handover, ends)
    }

    fn refusal(id: u64) -> Message {
        Failure::new(FailureKind::Stopped, &"hue".into(), OLD_REFUSAL).reply(Some(&id.into()))
    }

    #[test]
    fn only_the_requests_after_the_last_one_taken_count_as_unread() {
        let (mut handover, ends) = with_three_requests(r#"{"reconnects":true}"#);
        assert_eq!(handover.taken_bytes(999), 999);
        let stopping = Message::notification(method::STOPPING, r#"{"lastId":2}"#);
        assert_eq!(handover.incoming(Instant::now(), &stopping), Verdict::Withhold);
        assert_eq!(handover.outgoing(&Message::request(4, "m", "{}")), Verdict::Withhold);
        assert_eq!(handover.outgoing(&Message::result(&9.into(), "{}")), Verdict::Pass);
        assert_eq!(handover.taken_bytes(999), ends[1]);
    }

    #[test]
    fn an_old_daemon_may_have_run_whatever_it_did_not_refuse() {
        let (mut handover, ends) = with_three_requests("{}");
        assert_eq!(handover.incoming(Instant::now(), &refusal(2)), Verdict::Withhold);
        assert_eq!(handover.taken_bytes(999), ends[2]);
        assert_eq!(handover.incoming(Instant::now(), &refusal(3)), Verdict::Withhold);
        assert_eq!(handover.taken_bytes(999), ends[0]);
    }

    #[test]
    fn a_refusal_through_a_daemon_that_announces_its_stop_is_a_servers_own() {
        let (mut handover, _) = with_three_requests(r#"{"reconnects":true}"#);
        assert_eq!(handover.incoming(Instant::now(), &refusal(1)), Verdict::Pass);
        assert_eq!(handover.deadline(), None);
    }
}
