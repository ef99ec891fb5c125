//! The daemon's socket under many clients, and what the daemon holds when idle and after much work.

use std::fs;

use anyhow::Result;

use super::bench::{Bench, ECHO};
use super::figure::{Figure, Target, Unit};
use super::load::{Client, ONE_AT_A_TIME, PIPELINED, Pace, rate, rate_for};
use super::wrap::{Via, pipelined_rate};
use super::{floor, history};
use crate::sandbox::{Daemon, WITHOUT_HISTORY, server_table};
use crate::usage::Usage;

pub fn clients(daemon: &Daemon, count: usize) -> Result<Vec<Client>> {
    (0..count).map(|number| Ok(Client::new(daemon.open(Some("echo"))?, number))).collect()
}

/// The calls a second of 64 clients, and the percentage of those calls that the history lacks.
fn socket_rate(bench: &Bench, pace: Pace, config: &str) -> Result<[f64; 2]> {
    let sandbox = bench.sandbox()?;
    let daemon = sandbox.serve(&(config.to_owned() + &server_table("echo", ECHO)))?;
    let mut clients = clients(&daemon, 64)?;
    // In a short turn the history's queue would take up most of the records that a flood loses.
    let rate = rate_for(4 * bench.span(), &mut clients, pace)?;
    Ok([rate, history::dropped_percent(&sandbox, daemon, clients)?])
}

pub fn socket(bench: &Bench) -> Result<Vec<Figure>> {
    enum Way {
        Pipe,
        Floor,
        Daemon(Pace, &'static str),
    }
    let ways = [
        Way::Pipe,
        Way::Floor,
        Way::Daemon(ONE_AT_A_TIME, WITHOUT_HISTORY),
        Way::Daemon(ONE_AT_A_TIME, ""),
        Way::Daemon(Pace { window: 8, batch: 8 }, ""),
    ];
    let [[pipe, _], [floor, _], [without_history, _], [single, dropped], [eight, _]] = bench
        .medians(3, ways, |way| match way {
            Way::Pipe => Ok([pipelined_rate(bench, Via::Pipe)?, 0.0]),
            Way::Floor => Ok([floor::rate(bench, 64)?, 0.0]),
            Way::Daemon(pace, config) => socket_rate(bench, *pace, config),
        })?;
    let figure = |what, rate| Figure::new(what, Unit::CallsASecond, rate);
    Ok(vec![
        figure("socket, 64 clients with 8 calls each", eight)
            .beside("a bare pipe, pipelined", pipe)
            .target(Target::AtLeast(0.1)),
        figure("socket, 64 clients with one call each, history off", without_history)
            .beside("a relay that reads nothing", floor)
            .target(Target::AtLeast(0.8)),
        figure("socket, 64 clients with one call each", single)
            .beside("history off", without_history)
            .target(Target::AtLeast(0.85)),
        Figure::new("socket, records dropped at that rate", Unit::Percent, dropped),
    ])
}

pub fn idle(bench: &Bench) -> Result<Vec<Figure>> {
    const CONNECTIONS: usize = 1000;
    let sandbox = bench.sandbox()?;
    let others = (1..20).map(|number| server_table(&format!("echo{number}"), ECHO));
    let daemon = sandbox.serve(&others.chain([server_table("echo", ECHO)]).collect::<String>())?;
    let resident = || anyhow::Ok(Usage::of(daemon.process.pid())?.resident_bytes as f64);
    daemon.dial()?.ask("sump/status", serde_json::json!({}))?;
    let idle = resident()?;

    clients(&daemon, 1)?[0].time("", "")?;
    history::wait_for_record(&sandbox)?;
    let before = resident()?;
    let mut clients = clients(&daemon, CONNECTIONS)?;
    clients.iter_mut().try_for_each(|client| client.time("", "").map(drop))?;
    let each = (resident()? - before) / CONNECTIONS as f64;
    Ok(vec![
        Figure::new("daemon, idle with 20 servers configured", Unit::Bytes, idle)
            .target(Target::Under(10e6)),
        Figure::new("daemon, each idle connection", Unit::Bytes, each).target(Target::Under(16e3)),
    ])
}

pub fn million(bench: &Bench) -> Result<Vec<Figure>> {
    const MAX_LOG: usize = 10 << 20;
    let (calls, sandbox) = (if bench.quick { 100_000 } else { 1_000_000 }, bench.sandbox()?);
    let server = server_table("echo", "./sump fault stderr-flood --size 2KiB --era handshake");
    let daemon = sandbox.serve(&format!("{server}max_log = {MAX_LOG}\n"))?;
    let (mut client, mut peaks, mut most_logged) = (clients(&daemon, 1)?, Vec::new(), 0);
    for _ in 0..100 {
        rate(&mut client, PIPELINED, |done| done < calls / 100)?;
        peaks.push(Usage::of(daemon.process.pid())?.peak_bytes as f64);
        // The older file is looked at first, or a rotation in between would count one twice.
        let size = |name| fs::metadata(sandbox.path(name)).map_or(0, |file| file.len());
        most_logged = most_logged.max(size("logs/echo.log.1") + size("logs/echo.log"));
    }
    let what = |thing| format!("daemon, {thing} over {calls} calls that log 2 KiB");
    Ok(vec![
        Figure::new(what("peak memory"), Unit::Bytes, peaks[99])
            .beside("the first tenth", peaks[9])
            .target(Target::AtMost(1.25)),
        Figure::new(what("largest logs"), Unit::Bytes, most_logged as f64)
            .beside("`max_log`", MAX_LOG as f64)
            .target(Target::AtMost(1.0)),
    ])
}
