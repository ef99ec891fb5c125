//! What ten times the clients, servers, tools and message size cost the daemon.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::bench::{Bench, ECHO};
use super::daemon::clients;
use super::figure::{Figure, Target, Unit};
use super::load::{Client, ONE_AT_A_TIME, rate};
use crate::sandbox::{Daemon, server_table};
use crate::usage::Usage;

struct Job {
    of: &'static str,
    size: usize,
    config: fn(usize) -> String,
    work: fn(&Daemon, usize) -> Result<()>,
}

const JOBS: [Job; 4] = [
    Job { of: "clients", size: 100, config: one_server, work: call_from_each },
    Job { of: "servers", size: 10, config: many_servers, work: call_each },
    Job { of: "tools", size: 1000, config: many_tools, work: list },
    Job { of: "MB in a message", size: 3, config: one_server, work: echo_megabytes },
];

fn one_server(_: usize) -> String {
    server_table("echo", ECHO)
}

fn many_servers(count: usize) -> String {
    (0..count).map(|number| server_table(&format!("echo{number}"), ECHO)).collect()
}

fn many_tools(count: usize) -> String {
    server_table("echo", &format!("./bench server --tools {}", count - 1))
}

fn call_from_each(daemon: &Daemon, count: usize) -> Result<()> {
    rate(&mut clients(daemon, count)?, ONE_AT_A_TIME, |calls| calls < 50 * count as u64).map(drop)
}

fn call_each(daemon: &Daemon, count: usize) -> Result<()> {
    for number in 0..count {
        Client::new(daemon.open(Some(&format!("echo{number}")))?, number).time("", "")?;
    }
    list(daemon, count)
}

fn list(daemon: &Daemon, count: usize) -> Result<()> {
    let (mut line, mut params, mut listed) = (daemon.open(None)?, json!({}), 0);
    while !params.is_null() {
        let page = line.ask("tools/list", params)?;
        listed += page["tools"].as_array().map_or(0, Vec::len);
        params = page.get("nextCursor").map_or(Value::Null, |cursor| json!({"cursor": cursor}));
    }
    ensure!(listed == count, "{listed} of {count} tools were listed");
    Ok(())
}

fn echo_megabytes(daemon: &Daemon, count: usize) -> Result<()> {
    let padding = "x".repeat(count * 1_000_000);
    clients(daemon, 1)?[0].time(&padding, &padding).map(drop)
}

pub fn tenfold(bench: &Bench) -> Result<Vec<Figure>> {
    let mut figures = Vec::new();
    for Job { of, size, config, work } in JOBS {
        let [small, large] = bench.medians(3, [size, 10 * size], |&size| {
            let sandbox = bench.sandbox()?;
            let daemon = sandbox.serve(&config(size))?;
            let (idle, began) = (Usage::of(daemon.process.pid())?, Instant::now());
            work(&daemon, size)?;
            let (took, used) = (began.elapsed(), Usage::of(daemon.process.pid())?);
            Ok([took.as_secs_f64(), (used.peak_bytes - idle.resident_bytes) as f64])
        })?;
        for (at, (cost, unit)) in
            [("time", Unit::Seconds), ("memory", Unit::Bytes)].iter().enumerate()
        {
            let figure =
                Figure::new(format!("growth, {cost} for {} {of}", 10 * size), *unit, large[at]);
            let most = if (of, *cost) == ("servers", "time") { 11.0 } else { 12.0 };
            figures
                .push(figure.beside(format!("for {size}"), small[at]).target(Target::AtMost(most)));
        }
    }
    Ok(figures)
}
