//! `sump status`: what the daemon and the wrapped servers are doing.

use std::fmt::Write as _;
use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use bytesize::ByteSize;
use sump_client::State;
use sump_core::overview::{CallStatus, Overview, PendingCall, ProcessStatus, ServerStatus};
use sump_gateway::store::home::Home;
use sump_wire::text::{one_line, printable};

use crate::exit::{Exit, usage};

const BOLD: Style = Style::new().bold();
const YELLOW: Style = AnsiColor::Yellow.on_default();
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

/// A screen has room for no more of each server's calls.
const SHOWN_CALLS: usize = 5;

#[derive(clap::Args)]
pub struct Args {
    /// Show it anew every second
    #[arg(short, long)]
    watch: bool,
    /// Print it as JSON; with --watch, one object to a line
    #[arg(long)]
    json: bool,
}

pub fn run(Args { watch, json }: Args) -> anyhow::Result<Exit> {
    let home = Home::from_env().map_err(usage)?;
    crate::runtime::run(async move {
        loop {
            let overview = crate::daemon::status(&home).await?;
            let text = match (json, watch) {
                (true, false) => serde_json::to_string_pretty(&overview)? + "\n",
                (true, true) => serde_json::to_string(&overview)? + "\n",
                (false, true) if io::stdout().is_terminal() => {
                    format!("{CLEAR_SCREEN}{}", render(&overview)?)
                }
                (false, _) => render(&overview)?,
            };
            anstream::stdout().write_all(text.as_bytes())?;
            if !watch {
                return Ok(Exit::Fine);
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    })
}

fn render(overview: &Overview) -> Result<String, std::fmt::Error> {
    let mut out = String::new();
    headline(&mut out, overview)?;
    if let Some(problem) = &overview.config_error {
        let red = AnsiColor::Red.on_default();
        let outcome = match overview.pid {
            Some(_) => "the last good one is in force",
            None => "no daemon can start",
        };
        writeln!(out, "{red}The config is broken, so {outcome}:{red:#}\n{}", printable(problem))?;
    }
    for warning in &overview.warnings {
        writeln!(out, "{YELLOW}Warning:{YELLOW:#} {}", one_line(warning))?;
    }
    if overview.servers.is_empty() {
        if overview.config_error.is_none() {
            writeln!(out, "There are no servers. See: sump add --help, sump adopt --help")?;
        }
        return Ok(out);
    }
    table(&mut out, &overview.servers)?;
    let mut notes = String::new();
    pending(&mut notes, &overview.pending)?;
    for lane in &overview.lanes {
        let holder = lane
            .holder
            .as_ref()
            .map_or("is free".into(), |call| format!("is held by {}", describe(call)));
        writeln!(
            notes,
            "Lane {BOLD}{}{BOLD:#} {holder}; {} waiting.",
            one_line(&lane.name),
            lane.queued
        )?;
    }
    overview.servers.iter().try_for_each(|server| details(&mut notes, server))?;
    if overview.history_dropped > 0 {
        let calls = overview.history_dropped;
        writeln!(notes, "The history lacks {calls} calls: the disk was full or too slow.")?;
    }
    Ok(if notes.is_empty() { out } else { format!("{out}\n{notes}") })
}

fn headline(out: &mut String, overview: &Overview) -> std::fmt::Result {
    let (Some(pid), Some(uptime), Some(most)) =
        (overview.pid, overview.uptime_ms, overview.max_connections)
    else {
        return writeln!(out, "No daemon is running. A client's first call starts one.");
    };
    let version = overview.daemon_version.as_deref();
    writeln!(
        out,
        "The daemon is pid {pid}, {}, up {}, with {} of {most} connections.",
        version.map_or("of an earlier release".into(), |it| format!("sump {}", one_line(it))),
        age(uptime),
        overview.connections
    )?;
    let news = if overview.stopping {
        "It is stopping, once its calls in flight are done."
    } else if overview.program_changed {
        "Its program has changed on disk. To run the new one: sump serve --replace --background"
    } else if version != Some(env!("CARGO_PKG_VERSION")) {
        "This sump is another version. To run it as the daemon: sump serve --replace --background"
    } else {
        return Ok(());
    };
    writeln!(out, "{YELLOW}{news}{YELLOW:#}")
}

fn pending(out: &mut String, calls: &[PendingCall]) -> std::fmt::Result {
    for PendingCall { id, client, server, tool, age_ms, .. } in calls.iter().take(SHOWN_CALLS) {
        let call = format!("{id}, {server}.{tool} from {client}, for {}", age(*age_ms));
        writeln!(out, "{YELLOW}Waits for a yes:{YELLOW:#} {}.", one_line(&call))?;
    }
    match calls.len() {
        0 => Ok(()),
        1..=SHOWN_CALLS => writeln!(out, "To see the arguments and answer: sump approve"),
        all => writeln!(out, "{} more wait. To see them all: sump approve", all - SHOWN_CALLS),
    }
}

fn table(out: &mut String, servers: &[ServerStatus]) -> std::fmt::Result {
    let header =
        ["SERVER", "STATE", "PID", "UP", "MEMORY", "RESTARTS", "IN FLIGHT", "QUEUED", "P50", "P99"];
    let rows: Vec<[String; 10]> = servers.iter().map(row).collect();
    let width = |column: usize| {
        rows.iter().map(|row| row[column].chars().count()).chain([header[column].len()]).max()
    };
    let widths: Vec<usize> = (0..header.len()).filter_map(width).collect();
    let line = |cells: &[String], state: Style| {
        let pad = |(column, cell): (usize, &String)| match (column, widths[column]) {
            (0, width) => format!("{cell:<width$}"),
            (1, width) => format!("{state}{cell:<width$}{state:#}"),
            (_, width) => format!("{cell:>width$}"),
        };
        cells.iter().enumerate().map(pad).collect::<Vec<_>>().join("  ")
    };
    writeln!(out, "\n{BOLD}{}{BOLD:#}", line(&header.map(String::from), Style::new()))?;
    servers
        .iter()
        .zip(&rows)
        .try_for_each(|(server, row)| writeln!(out, "{}", line(row, color(server.state))))
}

fn color(state: State) -> Style {
    match state {
        State::Ready => AnsiColor::Green.on_default(),
        State::Starting | State::Stopping | State::Stopped => AnsiColor::Yellow.on_default(),
        State::Backoff | State::Failed | State::NeedsLogin => AnsiColor::Red.on_default(),
        _ => Style::new(),
    }
}

fn row(server: &ServerStatus) -> [String; 10] {
    let or_dash = |cell: Option<String>| cell.unwrap_or("-".into());
    let others = server.pids.len().checked_sub(1).filter(|others| *others > 0);
    let others = others.map(|others| format!(" +{others}")).unwrap_or_default();
    [
        format!(
            "{}{}",
            one_line(&server.name),
            if server.wrap_pid.is_some() { " (wrapped)" } else { "" }
        ),
        server.state.name().into(),
        or_dash(server.pid.map(|pid| format!("{pid}{others}"))),
        or_dash(server.uptime_ms.map(age)),
        or_dash(server.memory_bytes.map(|bytes| ByteSize(bytes).to_string())),
        server.restarts.to_string(),
        server.in_flight.to_string(),
        server.queued.to_string(),
        or_dash(server.latency_ms.map(|latency| time(latency.p50))),
        or_dash(server.latency_ms.map(|latency| time(latency.p99))),
    ]
}

fn details(out: &mut String, server: &ServerStatus) -> std::fmt::Result {
    let name = format!("{BOLD}{}{BOLD:#}", one_line(&server.name));
    if let Some(condition) = &server.condition {
        writeln!(out, "{name} {}.", one_line(condition))?;
    }
    // The table has all there is to say of a server's one shared process.
    let is_told_apart = |process: &ProcessStatus| process.directory.is_some();
    if server.processes.len() > 1 || server.processes.iter().any(is_told_apart) {
        for process in &server.processes {
            writeln!(out, "{name}: {}.", one_line(&describe_process(process)))?;
        }
    }
    if let Some(cause) = &server.last_failure {
        writeln!(
            out,
            "{name}, at its last failure: {}. See: sump logs {}",
            one_line(cause),
            one_line(&server.name)
        )?;
    }
    server
        .calls
        .iter()
        .take(SHOWN_CALLS)
        .try_for_each(|call| writeln!(out, "In flight: {}.", describe(call)))?;
    if server.log_dropped_lines > 0 {
        writeln!(
            out,
            "{name} has lost {} log lines that could not be written in time.",
            server.log_dropped_lines
        )?;
    }
    Ok(())
}

fn describe_process(ProcessStatus { pid, state, directory, clients }: &ProcessStatus) -> String {
    let pid = pid.map(|pid| format!(" as pid {pid}")).unwrap_or_default();
    let directory = directory.as_ref().map(|path| format!(" in {path}")).unwrap_or_default();
    let clients = if clients.is_empty() { "no client".into() } else { clients.join(", ") };
    format!("{}{pid}{directory}, for {clients}", state.name())
}

fn describe(call: &CallStatus) -> String {
    let client = call.client.as_ref().map(|client| format!(" from {client}")).unwrap_or_default();
    let what = call.tool.as_ref().unwrap_or(&call.method);
    one_line(&format!("{}.{what}{client}, for {}", call.server, age(call.age_ms))).into_owned()
}

fn age(millis: u64) -> String {
    match millis / 1000 {
        0..60 => format!("{:.1}s", millis as f64 / 1000.0),
        seconds @ 60..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds @ 3600..86_400 => format!("{}h {}m", seconds / 3600, seconds % 3600 / 60),
        seconds => format!("{}d {}h", seconds / 86_400, seconds % 86_400 / 3600),
    }
}

fn time(millis: f64) -> String {
    match millis {
        ..10.0 => format!("{millis:.2}ms"),
        ..1000.0 => format!("{millis:.0}ms"),
        _ => age(millis as u64),
    }
}
