//! The real supervisors, router and bridges among model processes and clients, with no clock.
//!
//! Each seed is one short life of a daemon or of `wrap`: faults in any order, then a calm in which
//! every server must serve again, then a shutdown. docs/testing.md says what is checked.

#![allow(clippy::unwrap_used, clippy::disallowed_methods, reason = "all of this is a test")]

mod bench;
mod calm;
mod cast;
mod client;
mod front;
mod host;
mod ledger;
mod list_rules;
mod memory_rules;
mod policy_rules;
mod process;
mod replies;
mod router_rules;
mod scene;
mod server;
mod sharing_rules;
mod watch;
mod world;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use world::World;

const DEFAULT_STEPS: u64 = 50_000;

/// A run of the default length that lacks one of these has stopped testing something.
const MUST_HAPPEN: [&str; 17] = [
    "confirmed call",
    "refused",
    "shared poll",
    "result",
    "start_failed",
    "exited",
    "timeout",
    "busy",
    "too_large",
    "stopped",
    "second process",
    "probe",
    "progress",
    "ask answered",
    "round",
    "update after the calm",
    "abandoned process",
];

fn setting(name: &str) -> Option<u64> {
    let value = std::env::var(name).ok()?;
    Some(value.parse().unwrap_or_else(|_| panic!("{name} must be a number, not {value:?}")))
}

#[test]
fn a_servers_request_is_not_dropped_while_calls_wait_to_be_written() {
    World::new(40_000_285, false).live();
}

#[test]
fn the_promises_hold_through_faults_in_any_order() {
    let first_seed = setting("SUMP_SIM_SEED").unwrap_or(0);
    let wanted = setting("SUMP_SIM_STEPS").unwrap_or(DEFAULT_STEPS);
    let (mut seed, mut steps, mut seen) = (first_seed, 0, BTreeMap::<String, u64>::new());
    while steps < wanted {
        let mut world = World::new(seed, setting("SUMP_SIM_TRACE").is_some());
        let outcome = catch_unwind(AssertUnwindSafe(|| world.live()));
        steps += world.steps;
        assert!(
            outcome.is_ok(),
            "seed {seed} failed, {steps} steps into the run. To see its story:\n\
             SUMP_SIM_SEED={seed} SUMP_SIM_STEPS=1 SUMP_SIM_TRACE=1 \
             cargo test -p sump-core --test simulator"
        );
        for (what, times) in world.scene.seen {
            *seen.entry(what).or_default() += times;
        }
        seed += 1;
    }
    println!("{steps} steps, seeds {first_seed}..{seed}: {seen:#?}");
    for what in MUST_HAPPEN.into_iter().filter(|_| wanted >= DEFAULT_STEPS) {
        assert!(seen.contains_key(what), "no {what} in {steps} steps");
    }
}
