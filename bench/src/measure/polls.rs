//! The dashboard that froze a daemon, replayed: a thousand clients poll one slow tool every second.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};

use super::bench::Bench;
use super::figure::{Figure, Target, Unit};
use crate::line::{LineClient, request};
use crate::sandbox::server_table;
use crate::wait::STEP_TIMEOUT;

const POLL_INTERVAL: Duration = Duration::from_secs(1);
const POLL_TIME: Duration = Duration::from_millis(200);

/// A write empties the cache, so a poll begins just after it. The next write comes this much later,
/// and so meets that poll at its beginning.
const WRITE_PAUSE: Duration = Duration::from_millis(10);

/// `echo` is polled, and `echo0` writes.
const RULES: &str = "lane = \"home\"\n\
    tools.echo = { effect = \"read\", cache = \"1s\" }\n\
    tools.echo0 = { effect = \"write\" }\n";

/// Has each client poll once a second, each at a moment of its own. Gives how many polls failed.
fn poll_for(seconds: u32, clients: &mut [LineClient]) -> Result<usize> {
    let arguments = json!({"text": "poll", "work_ms": POLL_TIME.as_millis()});
    let poll = request(1, "tools/call", json!({"name": "echo", "arguments": arguments}));
    let (mut due, step) = (Instant::now(), POLL_INTERVAL / u32::try_from(clients.len())?);
    let mut failed = 0;
    for second in 0..seconds {
        for client in &mut *clients {
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
            due += step;
            if second > 0 {
                failed += usize::from(has_failed(client)?);
            }
            client.send(format!("{poll}\n").as_bytes())?;
        }
    }
    for client in clients {
        failed += usize::from(has_failed(client)?);
    }
    Ok(failed)
}

fn has_failed(client: &mut LineClient) -> Result<bool> {
    let reply: Value =
        client.response(Instant::now() + STEP_TIMEOUT)?.context("a poll got no reply")?;
    Ok(reply["result"]["content"][0]["text"] != "poll")
}

/// Writes again and again until `is_over`. Gives the time of the slowest write.
fn slowest_write(client: &mut LineClient, is_over: impl Fn() -> bool) -> Result<Duration> {
    let mut slowest = Duration::ZERO;
    while !is_over() {
        let began = Instant::now();
        client.ask("tools/call", json!({"name": "echo0", "arguments": {"text": "write"}}))?;
        slowest = slowest.max(began.elapsed());
        std::thread::sleep(WRITE_PAUSE);
    }
    Ok(slowest)
}

pub fn dashboard(bench: &Bench) -> Result<Vec<Figure>> {
    let (count, seconds) = if bench.quick { (100, 2) } else { (1000, 6) };
    let sandbox = bench.sandbox()?;
    let server = server_table("home", "./bench server --tools 1 --journal home");
    let daemon = sandbox.serve(&(server + RULES))?;
    let mut clients: Vec<_> =
        (0..count).map(|_| daemon.open(Some("home"))).collect::<Result<_>>()?;

    let mut failed = poll_for(seconds, &mut clients)?;
    let polls_run = std::fs::read_to_string(sandbox.path("home.ran"))?.lines().count();
    ensure!(polls_run > 0, "no poll reached the server");

    let mut writer = daemon.open(Some("home"))?;
    let slowest = std::thread::scope(|threads| {
        let polling = threads.spawn(|| poll_for(seconds, &mut clients));
        let slowest = slowest_write(&mut writer, || polling.is_finished());
        failed += polling.join().map_err(|_| anyhow!("a thread panicked"))??;
        slowest
    })?;

    let what =
        |figure: &str| format!("{count} clients that poll a 200 ms tool each second, {figure}");
    let failed_percent = 100.0 * failed as f64 / f64::from(2 * seconds * count);
    Ok(vec![
        Figure::new(what("calls of it"), Unit::CallsASecond, polls_run as f64 / f64::from(seconds))
            .target(Target::Under(1.2)),
        Figure::new(what("polls refused"), Unit::Percent, failed_percent).target(Target::Zero),
        Figure::new(what("the slowest write"), Unit::Seconds, slowest.as_secs_f64())
            .beside("one poll", POLL_TIME.as_secs_f64())
            .target(Target::AtMost(1.1)),
    ])
}
