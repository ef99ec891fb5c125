//! Calls to a healthy server while another server or other clients of its daemon misbehave.
//!
//! A second copy of the healthy server is called over a direct pipe at the same time, so that what
//! the load costs the whole machine is not laid on the daemon.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use super::bench::{Bench, ECHO};
use super::figure::{Figure, Target, Unit};
use super::load::Client;
use crate::crowd::{Crowd, Expect, call, request};
use crate::sandbox::{Running, output, server_table};
use crate::usage::Usage;

const MAX_BUFFERED_BYTES: usize = 64 << 20;
const INTERVAL: Duration = Duration::from_millis(2);
/// Short deadlines, so that a fault is also given up on and restarted while it is measured.
const SHORT_LIMITS: &str = "start_timeout = \"400ms\"\nwrite_timeout = \"400ms\"\n\
    timeout = \"400ms\"\nstop_timeout = \"100ms\"\n";

/// The tables of some servers, and the clients that load them.
struct Neighbour {
    name: String,
    config: String,
    crowd: Crowd,
}

/// Clients that call `echo` on the server named `other`.
fn calls(clients: usize, window: usize, text_bytes: usize, expect: Expect) -> Crowd {
    let requests = vec![call("echo", json!({"text": "x".repeat(text_bytes)}))];
    Crowd { server: Some("other"), clients, window, requests, expect }
}

fn faults(bench: &Bench) -> Result<Vec<Neighbour>> {
    let listed: Value =
        serde_json::from_str(&output(&mut bench.sandbox()?.command("./sump fault --json"))?)?;
    let names = listed["faults"].as_array().into_iter().flatten();
    let neighbour = |name: &str| Neighbour {
        name: name.to_owned(),
        config: server_table("other", &format!("./sump fault {name}")) + SHORT_LIMITS,
        crowd: calls(1, 1, 1, Expect::Anything),
    };
    Ok(names
        .filter_map(|it| it["name"].as_str())
        .filter(|it| *it != "none")
        .map(neighbour)
        .collect())
}

fn floods_and_crowds(bench: &Bench) -> Vec<Neighbour> {
    let scaled = |count: usize| if bench.quick { count / 10 } else { count };
    let neighbour = |name: String, config, crowd| Neighbour { name, config, crowd };
    let other = |command| server_table("other", command);
    let of_all = |clients, window, requests| Crowd {
        server: None,
        clients,
        window,
        requests,
        expect: Expect::Results,
    };
    let lists = |clients, window| of_all(clients, window, vec![request("tools/list", json!({}))]);
    let many_tools = || other("./bench server --tools 2000");
    let (thousand, cold) = (scaled(1000), scaled(300));
    let cold_names = || (0..cold).map(|number| format!("cold{number}"));
    let first_calls = cold_names().map(|it| call(&format!("{it}__echo"), json!({"text": "x"})));
    vec![
        neighbour("`yes` as a server".into(), other("yes"), calls(1, 1, 1, Expect::Anything)),
        neighbour(
            format!("{thousand} clients that call without pause"),
            other(ECHO),
            calls(thousand, 1, 1, Expect::Results),
        ),
        neighbour(
            format!("{thousand} clients that list 2000 tools"),
            many_tools(),
            lists(thousand, 1),
        ),
        neighbour(
            format!("{thousand} such lists from one client"),
            many_tools(),
            lists(1, thousand),
        ),
        neighbour(
            "20 clients that leave 16 MiB replies unread".into(),
            other("./sump fault huge-reply"),
            calls(20, 2, 1, Expect::Nothing),
        ),
        neighbour(
            "20 clients that send 8 MiB to a stuck server".into(),
            other("./sump fault stops-reading"),
            calls(20, 1, 8 << 20, Expect::Anything),
        ),
        neighbour(
            format!("{cold} cold starts at once"),
            cold_names().map(|name| server_table(&name, ECHO)).collect(),
            of_all(1, cold, first_calls.collect()),
        ),
    ]
}

/// The 99th percentile and the worst of calls that are due at a fixed rate. Each is timed from when
/// it was due, so a stall counts for every call that it held up.
fn latencies(client: &mut Client, is_over: impl Fn() -> bool) -> Result<[f64; 2]> {
    let (mut due, mut times) = (Instant::now(), Vec::new());
    let mut end = None;
    while end.is_none_or(|end| due < end) {
        std::thread::sleep(due.saturating_duration_since(Instant::now()));
        client.time("", "")?;
        times.push(due.elapsed().as_secs_f64());
        due += INTERVAL;
        end = end.or_else(|| is_over().then(Instant::now));
    }
    times.sort_by(f64::total_cmp);
    Ok([times[times.len() * 99 / 100], times[times.len() - 1]])
}

struct Outcome {
    /// The 99th percentile and the worst call, in seconds.
    daemon: [f64; 2],
    pipe: [f64; 2],
    peak_bytes: f64,
}

fn measure(bench: &Bench, neighbour: &Neighbour) -> Result<Outcome> {
    let sandbox = bench.sandbox()?;
    let daemon = sandbox.serve(&format!(
        "[defaults]\nmax_buffered = {MAX_BUFFERED_BYTES}\nmax_message = \"32MiB\"\n{}{}",
        server_table("echo", ECHO),
        neighbour.config
    ))?;
    let (_server, direct) = Running::open(&mut sandbox.command(ECHO))?;
    let clients = [Client::new(daemon.open(Some("echo"))?, 0), Client::new(direct, 0)];
    let until = Instant::now() + 4 * bench.span();
    let (through_daemon, through_pipe) = std::thread::scope(|threads| {
        let load = threads.spawn(|| neighbour.crowd.run(&daemon, until));
        let [mut first, mut second] = clients;
        let measured = std::thread::scope(|threads| {
            let pipe = threads.spawn(|| latencies(&mut second, || load.is_finished()));
            let daemon = latencies(&mut first, || load.is_finished())?;
            anyhow::Ok((daemon, pipe.join().map_err(|_| anyhow!("a thread panicked"))??))
        });
        load.join().map_err(|_| anyhow!("a thread panicked"))??;
        measured
    })?;
    let peak_bytes = Usage::of(daemon.process.pid())?.peak_bytes as f64;
    let ([p99, worst], [pipe_p99, pipe_worst]) =
        (through_daemon.map(|it| it * 1e3), through_pipe.map(|it| it * 1e3));
    eprintln!(
        "beside {}: p99 {p99:.1} ms (pipe {pipe_p99:.1}), worst {worst:.1} ms (pipe {pipe_worst:.1}), {:.0} MB",
        neighbour.name,
        peak_bytes / 1e6
    );
    Ok(Outcome { daemon: through_daemon, pipe: through_pipe, peak_bytes })
}

/// With `only`, the neighbours whose names lack that text are left out.
pub fn healthy_calls(bench: &Bench, only: Option<&str>) -> Result<Vec<Figure>> {
    let is_wanted = |it: &Neighbour| only.is_none_or(|text| it.name.contains(text));
    let faults: Vec<Neighbour> = faults(bench)?.into_iter().filter(is_wanted).collect();
    let mut groups = vec![(format!("the worst of {} faults", faults.len()), faults)];
    let others = floods_and_crowds(bench).into_iter().filter(is_wanted);
    groups.extend(others.map(|it| (it.name.clone(), vec![it])));
    groups.retain(|(_, neighbours)| !neighbours.is_empty());
    ensure!(!groups.is_empty(), "no neighbour has such a name");
    let (mut figures, mut peak_bytes) = (Vec::new(), 0.0);
    for (name, neighbours) in groups {
        let measure =
            |it: &Neighbour| measure(bench, it).with_context(|| format!("beside {}", it.name));
        let outcomes: Vec<Outcome> = neighbours.iter().map(measure).collect::<Result<_>>()?;
        peak_bytes = outcomes.iter().map(|it| it.peak_bytes).fold(peak_bytes, f64::max);
        for (at, (statistic, limit)) in [("p99", 0.01), ("worst call", 0.1)].into_iter().enumerate()
        {
            let excess = |it: &Outcome| it.daemon[at] - it.pipe[at];
            let worst = outcomes.iter().max_by(|one, other| excess(one).total_cmp(&excess(other)));
            let worst = worst.context("sump lists no faults")?;
            let figure =
                Figure::new(format!("{statistic} beside {name}"), Unit::Seconds, worst.daemon[at]);
            figures
                .push(figure.beside("a direct pipe", worst.pipe[at]).target(Target::Within(limit)));
        }
    }
    let limit = 1.25 * MAX_BUFFERED_BYTES as f64 + 20e6;
    let what = "daemon, peak memory in all those, with `max_buffered` at 64 MiB";
    figures.push(Figure::new(what, Unit::Bytes, peak_bytes).target(Target::Under(limit)));
    Ok(figures)
}
