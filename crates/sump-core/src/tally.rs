//! Counts of calls and how long they took, in a size that does not grow with them.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use sump_wire::Message;

use crate::failure::FailureKind;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Latency {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
}

/// Each doubling of microseconds has this many buckets, so a percentile is at most 1/8 too high.
const STEPS: u64 = 8;

#[derive(Clone, Debug, Default)]
pub struct Histogram {
    buckets: Vec<u64>,
    pub count: u64,
    pub sum: Duration,
}

impl Histogram {
    pub fn record(&mut self, time: Duration) {
        let micros = u64::try_from(time.as_micros()).unwrap_or(u64::MAX);
        let shift = (micros / STEPS).max(1).ilog2();
        let bucket = (u64::from(shift) * STEPS + (micros >> shift)) as usize;
        self.buckets.resize(self.buckets.len().max(bucket + 1), 0);
        self.buckets[bucket] += 1;
        self.count += 1;
        self.sum = self.sum.saturating_add(time);
    }

    /// Each bucket's bound, with how many times were below it. Every power of two of microseconds
    /// is a bound.
    pub fn cumulative(&self) -> impl Iterator<Item = (Duration, u64)> + '_ {
        (0..).zip(&self.buckets).scan(0, |below, (bucket, count): (u64, _)| {
            let shift = (bucket / STEPS).saturating_sub(1);
            *below += count;
            Some((Duration::from_micros((bucket - shift * STEPS + 1) << shift), *below))
        })
    }

    pub fn latency(&self) -> Option<Latency> {
        let percentile = |percent: u64| {
            let mut bounds = self.cumulative();
            let (bound, _) = bounds.find(|(_, below)| below * 100 >= self.count * percent)?;
            Some(bound.as_micros() as f64 / 1000.0)
        };
        Some(Latency { p50: percentile(50)?, p90: percentile(90)?, p99: percentile(99)? })
    }
}

const RESULT: &str = "result";
const ERROR: &str = "error";
const CANCELLED: &str = "cancelled";

/// What has become of one server's calls.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// By `result`, `error` (the server's own), `cancelled`, or the kind of sump's error.
    pub outcomes: BTreeMap<&'static str, u64>,
    /// How many calls were answered with an equal call's result.
    pub cached: u64,
    /// From reaching the front of the queue to the answer.
    pub latency: Histogram,
    pub queue_wait: Histogram,
}

impl Tally {
    pub fn answered(&mut self, reply: &Message, took: Duration) {
        self.count(if reply.is_error() { ERROR } else { RESULT });
        self.latency.record(took);
    }

    pub fn failed(&mut self, kind: FailureKind) {
        self.count(kind.name());
    }

    pub fn cancelled(&mut self) {
        self.count(CANCELLED);
    }

    /// Each way that a call can end, with its count, even if that is 0.
    pub fn every_outcome(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let failures = FailureKind::ALL.iter().map(|kind| kind.name());
        let outcomes = [RESULT, ERROR, CANCELLED].into_iter().chain(failures);
        outcomes.map(|outcome| (outcome, self.outcomes.get(outcome).copied().unwrap_or(0)))
    }

    fn count(&mut self, outcome: &'static str) {
        *self.outcomes.entry(outcome).or_default() += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_percentile_is_never_too_low_nor_an_eighth_too_high() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let bits = random.u32(3..36);
            let micros = random.u64(8..=1 << bits);
            let mut histogram = Histogram::default();
            histogram.record(Duration::from_micros(micros));
            let ratio = histogram.latency().unwrap().p50 * 1000.0 / micros as f64;
            assert!((1.0..=1.1251).contains(&ratio), "{micros}: {ratio}");
        }
    }

    #[test]
    fn percentiles_follow_the_ranks() {
        let mut histogram = Histogram::default();
        assert!(histogram.latency().is_none());
        for (micros, times) in [(1, 50), (3, 40), (7, 10)] {
            (0..times).for_each(|_| histogram.record(Duration::from_micros(micros)));
        }
        assert_eq!(histogram.latency(), Some(Latency { p50: 0.002, p90: 0.004, p99: 0.008 }));
    }
}
