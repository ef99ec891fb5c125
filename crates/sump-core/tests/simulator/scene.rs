//! What all the models share: the time, the dice and the ledger.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, Instant};

use crate::ledger::Ledger;

pub struct Scene {
    pub now: Instant,
    pub random: fastrand::Rng,
    pub ledger: Ledger,
    /// No new fault begins. A process that hangs goes on hanging.
    pub calm: bool,
    /// Some payloads are larger than the supervisor's window.
    pub bulky: bool,
    /// How often each kind of thing happened.
    pub seen: BTreeMap<String, u64>,
    began: Instant,
    tracing: bool,
    last_number: u64,
}

impl Scene {
    pub fn new(seed: u64, tracing: bool) -> Self {
        let (now, mut random) = (Instant::now(), fastrand::Rng::with_seed(seed));
        Self {
            now,
            bulky: random.u8(..16) == 0,
            random,
            ledger: Ledger::default(),
            calm: false,
            seen: BTreeMap::new(),
            began: now,
            tracing,
            last_number: 0,
        }
    }

    pub fn one_in(&mut self, times: u32) -> bool {
        self.random.u32(..times) == 0
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    /// Round numbers are likely, so that things often happen at the same instant.
    pub fn up_to(&mut self, longest: Duration) -> Duration {
        let (millis, grain) =
            (self.random.u64(..=longest.as_millis() as u64), self.pick(&[1, 250]));
        Duration::from_millis(millis - millis % grain)
    }

    /// How many of `available` bytes one read or write moves.
    pub fn piece(&mut self, available: usize) -> usize {
        if available > 0 && self.one_in(3) { self.random.usize(1..=available) } else { available }
    }

    pub fn fresh(&mut self) -> u64 {
        self.last_number += 1;
        self.last_number
    }

    /// A JSON object that no encoder would give back as it is.
    pub fn payload(&mut self, tag: u64) -> String {
        let size = match self.random.u8(..24) {
            _ if self.calm => 0,
            0..8 if self.bulky => 70_000,
            0 => 5000,
            1..3 => 1000,
            _ => 0,
        };
        format!(r#"{{"tag":{tag}, "n" : 1.50,"s":"\u00e9{}"}}"#, "x".repeat(size))
    }

    pub fn count(&mut self, what: &str) {
        *self.seen.entry(what.to_owned()).or_default() += 1;
    }

    pub fn trace(&self, line: fmt::Arguments<'_>) {
        if self.tracing {
            let line = line.to_string().replace("io.modelcontextprotocol/", "").replace("xx", "");
            println!("{:8.3} {line:.600}", (self.now - self.began).as_secs_f64());
        }
    }
}
