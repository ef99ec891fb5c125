//! How long the assistant takes over a sentence, and how that grows with its tools.

use std::time::Instant;

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::bench::Bench;
use super::figure::{Figure, Target, Unit};
use crate::sandbox::{Running, Sandbox, output, server_table};
use crate::usage::Usage;

const TOOLS: usize = 200;
const VERBS: [&str; 5] = ["start", "turn on", "launch", "open", "wake"];
const PLACES: [&str; 2] = ["", " in the garden"];

/// A noun of its own for each tool.
fn noun(tool: usize) -> String {
    let syllables = ["ba", "ko", "mi", "ru", "te", "zo", "fa", "gu", "li", "no"];
    format!("{tool:04}")
        .bytes()
        .map(|digit| syllables[usize::from(digit - b'0')])
        .collect::<String>()
        + "k"
}

/// Ten examples for each tool. All tools share their verbs, so every sentence fits every tool a little.
fn config(tools: usize) -> String {
    let mut config =
        server_table("echo", &format!("./bench server --tools {tools}")) + "effect = 'write'\n";
    for tool in 0..tools {
        let sentences = |place| VERBS.map(|verb| format!("{verb} the {}{place}", noun(tool)));
        let examples = json!(PLACES.map(sentences).concat());
        config += &format!("tools.echo{tool}.examples = {examples}\n");
    }
    config
}

/// The 99th percentile of a sentence's round trip, and the memory of the process afterwards.
fn understand(bench: &Bench, tools: usize) -> Result<[f64; 2]> {
    let sandbox = bench.sandbox()?;
    let _daemon = sandbox.serve(&config(tools))?;
    let mut command = sandbox.command("./sump ask --dry-run --json -");
    let (ask, mut line) = Running::with_lines(&mut command)?;
    let mut times = Vec::new();
    for turn in 0..=if bench.quick { 20 } else { 1000 } {
        let (tool, began) = (turn * 7 % tools, Instant::now());
        // It is no example word for word, so the matcher has to weigh it.
        line.send(format!("could you run the garden {} for me\n", noun(tool)).as_bytes())?;
        let reply: Value = serde_json::from_slice(line.next()?)?;
        ensure!(reply["calls"][0]["tool"] == format!("echo{tool}"), "the assistant said {reply}");
        // The first turn includes the start.
        times.extend((turn > 0).then(|| began.elapsed().as_secs_f64()));
    }
    times.sort_by(f64::total_cmp);
    Ok([times[times.len() * 99 / 100], Usage::of(ask.pid())?.peak_bytes as f64])
}

fn time_of(sandbox: &Sandbox, command: &str) -> Result<[f64; 1]> {
    let began = Instant::now();
    output(&mut sandbox.command(command))?;
    Ok([began.elapsed().as_secs_f64()])
}

pub fn sentences(bench: &Bench) -> Result<Vec<Figure>> {
    let [[time, memory], [tenfold, _]] =
        bench.medians(3, [TOOLS, 10 * TOOLS], |it| understand(bench, *it))?;
    let sandbox = bench.sandbox()?;
    let _daemon = sandbox.serve(&config(TOOLS))?;
    let commands = [format!("./sump ask start the {}", noun(0)), "./sump call echo.echo0".into()];
    time_of(&sandbox, &commands[1])?;
    let [[ask], [call]] = bench.medians(11, commands, |command| time_of(&sandbox, command))?;
    Ok(vec![
        Figure::new(
            "assistant, p99 of a sentence, 200 tools and 2000 examples",
            Unit::Seconds,
            time,
        )
        .target(Target::Under(0.005)),
        Figure::new("assistant, the same with ten times as many", Unit::Seconds, tenfold)
            .beside("with 200 tools", time)
            .target(Target::AtMost(12.0)),
        Figure::new("assistant, `ask` on a warm daemon, beyond `call`", Unit::Seconds, ask - call)
            .target(Target::Under(0.05)),
        Figure::new("assistant, peak memory with 200 tools", Unit::Bytes, memory)
            .target(Target::Under(30e6)),
    ])
}
