//! `wrap` beside a bare pipe, and beside socat, which relays the same bytes and reads none.

use std::time::Instant;

use anyhow::Result;

use super::bench::{Bench, ECHO};
use super::figure::{Figure, Target, Unit};
use super::load::{Client, PIPELINED, rate_for};
use crate::sandbox::Running;
use crate::usage::Usage;

#[derive(Clone, Copy)]
pub enum Via {
    Pipe,
    Socat,
    Wrap,
    WrapWithoutHistory,
}

impl Via {
    /// Gives `measure` a new process of the server, whose stderr or whose wrap's is /dev/null.
    pub fn with<T>(
        self,
        bench: &Bench,
        server: &str,
        measure: impl FnOnce(&mut Client, &Running) -> Result<T>,
    ) -> Result<T> {
        let sandbox = bench.sandbox()?;
        let mut command = match self {
            Self::Pipe => sandbox.command(server),
            Self::Socat => sandbox.command("socat -b 65536 STDIO"),
            Self::Wrap => sandbox.command(&format!("./sump wrap -- {server}")),
            Self::WrapWithoutHistory => {
                sandbox.command(&format!("./sump wrap --history off -- {server}"))
            }
        };
        if let Self::Socat = self {
            command.arg(format!("EXEC:{server},pipes"));
        }
        let (process, line) = Running::open(&mut command)?;
        measure(&mut Client::new(line, 0), &process)
    }
}

const ALL_WAYS: [Via; 4] = [Via::Pipe, Via::Socat, Via::Wrap, Via::WrapWithoutHistory];

pub fn round_trip(bench: &Bench) -> Result<Vec<Figure>> {
    let [[pipe], [socat], [wrap], [without_history]] = bench.medians(5, ALL_WAYS, |via| {
        via.with(bench, ECHO, |client, _| Ok([client.round_trip(bench.span())?]))
    })?;
    let figure = || Figure::new("`wrap`, median round trip", Unit::Seconds, wrap);
    Ok(vec![
        figure().beside("`socat`", socat).target(Target::AtMost(1.15)),
        figure().beside("a bare pipe", pipe),
        Figure::new("`wrap`, median round trip, history off", Unit::Seconds, without_history)
            .beside("`socat`", socat)
            .target(Target::AtMost(1.1)),
    ])
}

pub fn pipelined_rate(bench: &Bench, via: Via) -> Result<f64> {
    via.with(bench, ECHO, |client, _| {
        rate_for(bench.span(), std::slice::from_mut(client), PIPELINED)
    })
}

pub fn pipelined(bench: &Bench) -> Result<Vec<Figure>> {
    let [[pipe], [socat], [wrap], [without_history]] =
        bench.medians(3, ALL_WAYS, |via| Ok([pipelined_rate(bench, *via)?]))?;
    let figure = || Figure::new("`wrap`, pipelined calls", Unit::CallsASecond, wrap);
    Ok(vec![
        figure().beside("`socat`", socat),
        figure().beside("a bare pipe", pipe),
        Figure::new("`wrap`, pipelined calls, history off", Unit::CallsASecond, without_history)
            .beside("`socat`", socat)
            .target(Target::AtLeast(0.75)),
    ])
}

pub fn large_reply(bench: &Bench) -> Result<Vec<Figure>> {
    let padding = "x".repeat(16 << 20);
    let [[socat, _], [wrap, peak]] = bench.medians(3, [Via::Socat, Via::Wrap], |via| {
        via.with(bench, "./sump fault huge-reply --era handshake", |client, process| {
            // The first reply also grows the client's own buffer.
            client.time("", &padding)?;
            Ok([client.time("", &padding)?, Usage::of(process.pid())?.peak_bytes as f64])
        })
    })?;
    Ok(vec![
        Figure::new("`wrap`, a 16 MiB reply", Unit::Seconds, wrap)
            .beside("`socat`", socat)
            .target(Target::AtMost(1.5)),
        Figure::new("`wrap`, peak memory with that reply", Unit::Bytes, peak)
            .beside("the message", padding.len() as f64)
            .target(Target::AtMost(2.0)),
    ])
}

pub fn logging(bench: &Bench) -> Result<Vec<Figure>> {
    let compare = |what, server: &str| {
        // The shell takes the server's stderr away from `wrap`, and leaves all else the same.
        let muted = format!("sh -c exec\t{}\t2>/dev/null", server.replace(' ', "\t"));
        let [[drained], [muted]] = bench.medians(3, [server, &muted], |server| {
            Via::Wrap.with(bench, server, |client, _| Ok([client.round_trip(bench.span())?]))
        })?;
        let figure = Figure::new(what, Unit::Seconds, drained);
        Ok(figure.beside("stderr on /dev/null", muted).target(Target::AtMost(1.5)))
    };
    [
        compare("`wrap`, round trip while a thread logs flat out", "./bench server --chatter"),
        compare("`wrap`, round trip with 100 KB logged on each", "./sump fault stderr-flood"),
    ]
    .into_iter()
    .collect()
}

pub fn start(bench: &Bench) -> Result<Vec<Figure>> {
    let sandbox = bench.sandbox()?;
    let [[bare], [wrapped]] =
        bench.medians(15, [ECHO, &format!("./sump wrap -- {ECHO}")], |words| {
            let began = Instant::now();
            let (_process, _line) = Running::open(&mut sandbox.command(words))?;
            Ok([began.elapsed().as_secs_f64()])
        })?;
    let resident = Via::Wrap.with(bench, ECHO, |client, process| {
        client.round_trip(2 * bench.span())?;
        Ok(Usage::of(process.pid())?.resident_bytes as f64)
    })?;
    Ok(vec![
        Figure::new("`wrap`, resident memory", Unit::Bytes, resident).target(Target::Under(10e6)),
        Figure::new("`wrap`, added start time", Unit::Seconds, wrapped - bare)
            .target(Target::Under(5e-3)),
    ])
}
