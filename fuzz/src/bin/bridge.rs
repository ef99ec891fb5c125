//! Whatever both sides say, a bridge writes well-formed messages, answers no request twice, and
//! in the end has answered every one that was not cancelled.
//!
//! A line is `c` and the client's message, `r` and the router's, `b` and a result after which the
//! router keeps its oldest call, `a` and a request about that call, or else a lapse of time.

#![no_main]

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use sump_core::bridge::{Bridge, Output, Settings, ShapeCache};
use sump_wire::{Id, Kind, Message};

const PARK_TIME: Duration = Duration::from_secs(1);

static LAST_SECRET: AtomicU64 = AtomicU64::new(0);

/// No two are equal, as the bridge needs, but the fuzzer can guess them.
fn unguessable() -> String {
    format!("x{}", LAST_SECRET.fetch_add(1, Ordering::Relaxed))
}

#[derive(Default)]
struct Sides {
    /// The client's open requests, and whether each may have been cancelled.
    client: Vec<(Id, bool)>,
    /// The requests that the router has yet to answer.
    router: Vec<Id>,
}

impl Sides {
    fn take(&mut self, now: Instant, bridge: &mut Bridge) {
        while let Some(output) = bridge.next() {
            let (Output::ToClient(message)
            | Output::ToRouter(message, _)
            | Output::NextRound(message, _)
            | Output::GiveUp(message)) = &output;
            let again = Message::parse(message.to_string()).expect("a message");
            assert_eq!((again.kind(), again.id()), (message.kind(), message.id()));
            match (&output, message.kind(), message.id()) {
                (Output::ToClient(_), Kind::Response, Some(id)) => {
                    let at = self.client.iter().rposition(|(open, _)| open == id);
                    self.client.remove(at.expect("an answer that nobody waits for"));
                }
                (Output::ToRouter(..) | Output::NextRound(..), Kind::Request, Some(id)) => {
                    self.router.push(id.clone())
                }
                (Output::GiveUp(error), ..) => {
                    bridge.from_router(now, error.clone(), &mut ShapeCache::default());
                }
                _ => {}
            }
        }
    }
}

libfuzzer_sys::fuzz_target!(|script: &str| {
    LAST_SECRET.store(0, Ordering::Relaxed);
    let settings = Settings { max_parked: 2, park_time: PARK_TIME, unguessable };
    let (mut bridge, mut sides, mut now) =
        (Bridge::new(settings), Sides::default(), Instant::now());
    let shaped = &mut ShapeCache::default();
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
            if is_reply && !sides.router.is_empty() {
                bridge.from_router(now, message.with_id(sides.router.remove(0)), shaped);
            } else {
                bridge.from_router(now, message, shaped);
            }
        } else if let Some(result) = parse('b').filter(|it| it.kind() == Kind::Response) {
            let oldest = sides.router.first().and_then(Id::number);
            // The router keeps only calls that can have rounds, or that needed a yes.
            let is_kept =
                |number: &u64| bridge.runs_rounds(*number) || bridge.accepts_forms(*number);
            if result.id().is_some() && oldest.filter(is_kept).is_some() {
                bridge.between_rounds(now, result.with_id(sides.router.remove(0)));
            }
        } else if let Some(request) = parse('a').filter(|it| it.kind() == Kind::Request) {
            let oldest = sides.router.first().and_then(Id::number);
            bridge.ask_about(now, oldest.unwrap_or(0), request);
        } else {
            now += PARK_TIME / 2;
            bridge.tick(now);
        }
        sides.take(now, &mut bridge);
    }
    bridge.input_ended();
    bridge.tick(now + PARK_TIME);
    sides.take(now, &mut bridge);
    while let Some(id) = sides.router.pop() {
        bridge.from_router(now, Message::result(&id, "{}"), shaped);
        sides.take(now, &mut bridge);
    }
    assert!(bridge.is_idle() && !bridge.awaits_client() && bridge.wake_at().is_none());
    assert!(sides.client.iter().all(|(_, cancelled)| *cancelled), "{:?}", sides.client);
});
