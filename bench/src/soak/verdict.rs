//! Sets the clients' ledgers against the servers' journals, and prints the counts.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use super::chaos::{Signals, process_of};
use super::client::Caller;
use super::ledger::BREACHES;
use crate::sandbox::Sandbox;
use crate::usage::Usage;

/// The allocator keeps some of what a flood took, and how much differs from one round to the next.
const MEMORY_NOISE_BYTES: i64 = 1 << 20;
/// Heaps take some minutes to reach their size, so a shorter soak only shows its memory.
const ROUNDS_TO_JUDGE_MEMORY: usize = 10;
const SHOWN_BREACHES: usize = 5;

pub type Usages = Vec<(String, Usage)>;

pub fn show_round(round: u32, rounds: u32, breaches: usize, usages: &Usages) {
    let sum = |of: fn(&Usage) -> i64| usages.iter().map(|(_, usage)| of(usage)).sum::<i64>();
    let memory: Vec<_> = usages.iter().map(|(_, usage)| usage.own_bytes / 1000).collect();
    println!(
        "round {round} of {rounds}: {breaches} breaches, {} descriptors, {} threads, {memory:?} KB",
        sum(|usage| usage.descriptors),
        sum(|usage| usage.threads),
    );
}

pub fn judge(
    sandbox: &Sandbox,
    servers: &[&str],
    mut callers: Vec<Caller>,
    signals: &[Signals],
    samples: &[Usages],
) -> Result<bool> {
    for server in servers {
        for line in std::fs::read_to_string(sandbox.path(&format!("{server}.ran")))?.lines() {
            let (client, id) = line.split_once(' ').context("a journal is torn")?;
            let caller = callers.get_mut(client.parse::<usize>()?).context("no such client")?;
            caller.ledger.ran(server, id.parse()?);
        }
    }
    callers.iter_mut().for_each(|caller| caller.ledger.close());
    show_load(&callers, signals);

    let mut held = true;
    for kind in BREACHES {
        let breaches = callers.iter().flat_map(|caller| &caller.ledger.breaches);
        let found: Vec<_> = breaches.filter(|(breach, _)| *breach == kind).collect();
        println!("{:>6} {kind}", found.len());
        found.iter().take(SHOWN_BREACHES).for_each(|(_, evidence)| println!("         {evidence}"));
        held &= found.is_empty();
    }
    let left = servers.iter().filter_map(|server| process_of(sandbox, server)).count();
    println!("{left:>6} servers left behind");
    Ok(show_drift(samples) && held && left == 0)
}

fn show_load(callers: &[Caller], signals: &[Signals]) {
    let mut outcomes = BTreeMap::<&str, u64>::new();
    for (outcome, count) in callers.iter().flat_map(|caller| &caller.ledger.outcomes) {
        *outcomes.entry(outcome).or_default() += count;
    }
    let sum = |of: fn(&Signals) -> u64| signals.iter().map(of).sum::<u64>();
    println!("\n{} calls: {outcomes:?}", outcomes.values().sum::<u64>());
    println!(
        "{} kills, {} pauses, {} stops for good, {} log floods\n",
        sum(|signals| signals.kills),
        sum(|signals| signals.pauses),
        sum(|signals| signals.stops),
        callers.iter().map(|caller| caller.floods).sum::<u64>(),
    );
}

/// Says whether nothing grew.
fn show_drift(samples: &[Usages]) -> bool {
    println!("\nDrift since the first round, and for memory since the middle one:");
    let [first, middle, last] = [1, samples.len() / 2, samples.len()].map(|nth| &samples[nth - 1]);
    let mut steady = true;
    for (((name, first), (_, middle)), (_, last)) in first.iter().zip(middle).zip(last) {
        let drift = |of: fn(&Usage) -> i64| of(last) - of(first);
        let counts = [drift(|it| it.descriptors), drift(|it| it.threads), drift(|it| it.children)];
        let ([descriptors, threads, children], memory) =
            (counts, last.own_bytes - middle.own_bytes);
        println!(
            "{name:<16}{descriptors:+} descriptors, {threads:+} threads, {children:+} children, {:+} KB",
            memory / 1000
        );
        steady &= counts.iter().all(|count| *count <= 0);
        steady &= memory <= MEMORY_NOISE_BYTES || samples.len() < ROUNDS_TO_JUDGE_MEMORY;
    }
    steady
}
