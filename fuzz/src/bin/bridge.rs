//! Whatever both sides say, a bridge writes well-formed messages, answers no request twice, and
//! in the end has answered every one that was not cancelled.
//!
//! A line is `c` and the client's message, `r` and the router's, or else a lapse of time.

#![no_main]

use std::time::{Duration, Instant};

use sump_core::bridge::{Bridge, Output, Settings};
use sump_wire::{Id, Kind, Message};

const PARK_TIME: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Sides {
    /// The client's open requests, and whether each may have been cancelled.
    client: Vec<(Id, bool)>,
    router: Vec<Id>,
}

impl Sides {
    fn take(&mut self, bridge: &mut Bridge) {
        while let Some(output) = bridge.next() {
            let (Output::ToClient(message)
            | Output::ToRouter(message, _)
            | Output::Again(message, _)) = &output;
            let again = Message::parse(message.to_string()).expect("a message");
            assert_eq!((again.kind(), again.id()), (message.kind(), message.id()));
            match (&output, message.kind(), message.id()) {
                (Output::ToClient(_), Kind::Response, Some(id)) => {
                    let at = self.client.iter().rposition(|(open, _)| open == id);
                    self.client.remove(at.expect("an answer that nobody waits for"));
                }
                (Output::ToRouter(..) | Output::Again(..), Kind::Request, Some(id)) => {
                    self.router.push(id.clone())
                }
                _ => {}
            }
        }
    }
}

libfuzzer_sys::fuzz_target!(|script: &str| {
    let settings = Settings { max_parked: 2, park_time: PARK_TIME, unguessable: || "x".into() };
    let (mut bridge, mut sides, mut now) =
        (Bridge::new(settings), Sides::default(), Instant::now());
    for line in script.split('\n') {
        let parse = |side| Message::parse(line.strip_prefix(side)?.to_owned()).ok();
        if let Some(message) = parse('c') {
            let cancelled = message.cancels().map(Id::normalized);
            for (id, maybe_cancelled) in &mut sides.client {
                *maybe_cancelled |= cancelled == Some(id.clone().normalized());
            }
            let id = message.id().filter(|_| message.kind() == Kind::Request);
            sides.client.extend(id.map(|id| (id.clone(), false)));
            bridge.from_client(now, message);
        } else if let Some(message) = parse('r') {
            // A reply is for the oldest request, so that the fuzzer need not guess ids.
            let is_reply = message.kind() == Kind::Response && message.id().is_some();
            match is_reply && !sides.router.is_empty() {
                true => bridge.from_router(now, message.with_id(sides.router.remove(0))),
                false => bridge.from_router(now, message),
            }
        } else {
            now += PARK_TIME / 2;
            bridge.tick(now);
        }
        sides.take(&mut bridge);
    }
    bridge.input_ended();
    bridge.tick(now + PARK_TIME);
    sides.take(&mut bridge);
    while let Some(id) = sides.router.pop() {
        bridge.from_router(now, Message::result(&id, "{}"));
        sides.take(&mut bridge);
    }
    assert!(bridge.is_idle() && !bridge.awaits_client() && bridge.wake_at().is_none());
    assert!(sides.client.iter().all(|(_, cancelled)| *cancelled), "{:?}", sides.client);
});
