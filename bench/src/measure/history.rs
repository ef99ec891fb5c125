//! Whether the history keeps up with a steady load, and how fast a large one is searched.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::Value;

use super::bench::{Bench, ECHO};
use super::figure::{Figure, Target, Unit};
use super::load::{Client, ONE_AT_A_TIME, rate_for};
use crate::sandbox::{Daemon, Sandbox, server_table};
use crate::wait::{STEP_TIMEOUT, wait_until};

/// Stops the daemon, which writes its last records, and counts what `sump history` then lacks.
pub fn dropped_percent(sandbox: &Sandbox, daemon: Daemon, clients: Vec<Client>) -> Result<f64> {
    let calls = clients.into_iter().map(|client| client.calls_sent()).sum::<u64>() as f64;
    drop(daemon);
    let records = list(sandbox, "--json")?.lines().count() as f64;
    Ok(100.0 * (calls - records) / calls)
}

/// Waits until the first call is in the file, by when the daemon has all that it needs to write it.
pub fn wait_for_record(sandbox: &Sandbox) -> Result<()> {
    wait_until("a call is recorded", || list(sandbox, "--json").ok().filter(|it| !it.is_empty()))?;
    Ok(())
}

fn list(sandbox: &Sandbox, flags: &str) -> Result<String> {
    let listed = sandbox.command(&format!("./sump history {flags}")).output()?;
    ensure!(listed.status.success(), "`sump history {flags}` failed: {}", listed.status);
    Ok(String::from_utf8(listed.stdout)?)
}

pub fn steady_load(bench: &Bench) -> Result<Vec<Figure>> {
    const CALLS_AT_ONCE: u64 = 20;
    const INTERVAL: Duration = Duration::from_millis(2);
    let sandbox = bench.sandbox()?;
    let daemon = sandbox.serve(&server_table("echo", ECHO))?;
    let mut client = Client::new(daemon.open(Some("echo"))?, 0);
    let (steps, began) = (if bench.quick { 100 } else { 2000 }, Instant::now());
    for step in 1..=steps {
        client.call_many(CALLS_AT_ONCE)?;
        std::thread::sleep((INTERVAL * step).saturating_sub(began.elapsed()));
    }
    let rate = client.calls_sent() as f64 / began.elapsed().as_secs_f64();
    let dropped = dropped_percent(&sandbox, daemon, vec![client])?;
    Ok(vec![
        Figure::new("history, a steady load", Unit::CallsASecond, rate)
            .beside("what was offered", CALLS_AT_ONCE as f64 / INTERVAL.as_secs_f64())
            .target(Target::AtLeast(0.99)),
        Figure::new("history, records dropped under it", Unit::Percent, dropped)
            .target(Target::Zero),
    ])
}

/// Calls ten servers in turn until the history holds `records`. Ids count from 1 without gaps.
fn fill(bench: &Bench, sandbox: &Sandbox, records: u64) -> Result<()> {
    let names: Vec<String> = (0..10).map(|number| format!("echo{number}")).collect();
    let daemon =
        sandbox.serve(&names.iter().map(|it| server_table(it, ECHO)).collect::<String>())?;
    let open = |name: &String| Ok(Client::new(daemon.open(Some(name))?, 0));
    let mut clients: Vec<Client> = names.iter().map(open).collect::<Result<_>>()?;
    let (mut last_id, mut grew_at) = (0, Instant::now());
    while last_id < records {
        rate_for(2 * bench.span(), &mut clients, ONE_AT_A_TIME)?;
        let last: Value = serde_json::from_str(&list(sandbox, "-n 1 --json")?).unwrap_or_default();
        if let Some(id) = last["id"].as_u64().filter(|id| *id > last_id) {
            (last_id, grew_at) = (id, Instant::now());
        }
        ensure!(grew_at.elapsed() < STEP_TIMEOUT, "the history stays at {last_id} records");
    }
    Ok(())
}

pub fn query(bench: &Bench) -> Result<Vec<Figure>> {
    let (records, sandbox) = (if bench.quick { 5000 } else { 1_000_000 }, bench.sandbox()?);
    fill(bench, &sandbox, records)?;
    // Each filter, with how many calls it must find. One that finds none cannot stop early.
    let filters = [
        ("--server echo3 --since 1h", 50),
        ("--tool ec* --client sump-bench", 50),
        ("--failed", 0),
        ("--tool missing", 0),
    ];
    let times = bench.medians(5, filters, |(flags, expected)| {
        let began = Instant::now();
        let found = list(&sandbox, &format!("{flags} -n 50 --json"))?.lines().count();
        ensure!(found == *expected, "`sump history {flags}` found {found} calls");
        Ok([began.elapsed().as_secs_f64()])
    })?;
    let slowest = times.into_iter().map(|[time]| time).fold(0.0, f64::max);
    let what = format!("history, the slowest of four filters over {records} calls");
    Ok(vec![Figure::new(what, Unit::Seconds, slowest).target(Target::Under(0.2))])
}
