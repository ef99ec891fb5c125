//! `replies-late` under a check: shows whether a client takes a late reply for its next call's.
//!
//! The first reply is held until the client gives up and calls again. It is sent then, and the
//! second is held instead. A third call that comes long before the client's timeout can have run
//! out means that it was content with the wrong reply.

use std::time::{Duration, Instant};

use super::Event;

/// A client that calls again sooner than this has not given up: it overlaps its calls.
const SHORTEST_TIMEOUT: Duration = Duration::from_millis(200);
const LONGEST_SECOND_HOLD: Duration = Duration::from_secs(2);

pub struct Held {
    pub reply: Vec<u8>,
    pub until: Instant,
    /// When the first call came. `None` while the second reply is held.
    first_call: Option<Instant>,
}

impl Held {
    pub fn first(reply: Vec<u8>, now: Instant, delay: Duration) -> Self {
        Self { reply, until: now + delay, first_call: Some(now) }
    }

    /// Another call has come. Gives what that shows, and until when to hold its reply.
    pub fn on_call(&self, reply: Vec<u8>, now: Instant) -> (Option<Event>, Self) {
        let (event, hold) = match self.first_call.map(|first| now - first) {
            Some(timeout) if timeout >= SHORTEST_TIMEOUT => {
                (Some(Event::Late), (timeout / 2).min(LONGEST_SECOND_HOLD))
            }
            Some(_) => (None, Duration::ZERO),
            None => ((now < self.until).then_some(Event::Mistaken), Duration::ZERO),
        };
        (event, Self { reply, until: now + hold, first_call: None })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is seen of a client whose second and third calls come at these times.
    fn seen(millis: [u64; 2]) -> [Option<Event>; 2] {
        let start = Instant::now();
        let mut held = Held::first(vec![], start, Duration::from_secs(9));
        millis.map(|millis| {
            let event;
            (event, held) = held.on_call(vec![], start + Duration::from_millis(millis));
            event
        })
    }

    #[test]
    fn only_a_prompt_third_call_after_a_timeout_is_a_mistake() {
        assert_eq!(seen([1000, 1010]), [Some(Event::Late), Some(Event::Mistaken)]);
        assert_eq!(seen([1000, 1600]), [Some(Event::Late), None]);
        assert_eq!(seen([1, 1]), [None, None]);
    }
}
