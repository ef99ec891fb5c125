//! The MCP servers among the processes: where their stderr goes, orphans and duplicates.

use std::collections::{BTreeMap, BTreeSet};

use sump_wire::text::one_line;

use super::verdict::{State, Verdict};
use crate::graph::Graph;
use crate::names::{megabytes, time};
use crate::report::{Evidence, Finding, Kind, Server, Severity};
use crate::snapshot::Process;

/// The ancestor that both writes to the process and reads from it.
fn client(graph: &Graph, pid: u32) -> Option<u32> {
    let reads_it = |other| {
        graph.outputs(pid).iter().any(|&(index, end)| {
            end.fd != 2 && graph.reader(index).is_some_and(|it| it.pid == other)
        })
    };
    let writers = graph.inputs(pid).iter().flat_map(|&(index, _)| graph.writers(index));
    writers.map(|end| end.pid).find(|&other| graph.descends_from(pid, other) && reads_it(other))
}

/// Nobody can send it a request, and nobody would read its answer.
fn is_orphaned(graph: &Graph, process: &Process) -> bool {
    let pid = process.pid;
    let input_ended = graph.inputs(pid).iter().any(|&(index, _)| graph.pipe(index).hung_up);
    let has_input =
        graph.inputs(pid).iter().any(|&(index, end)| end.fd == 0 && !graph.pipe(index).hung_up);
    let unheard = graph
        .outputs(pid)
        .iter()
        .any(|&(index, end)| end.fd != 2 && graph.pipe(index).readers.is_empty());
    let had_stdio = graph.outputs(pid).iter().any(|&(_, end)| end.fd == 1);
    input_ended && !has_input && unheard && had_stdio && process.listeners.is_empty()
}

fn looks_like_server(graph: &Graph, process: &Process) -> bool {
    let name = process.name.to_lowercase();
    let launchers =
        graph.ancestors(process.pid).map_while(|pid| graph.process(pid).filter(|it| it.launcher));
    let is_language_server = name.contains("lang") || name.starts_with("tsserver");
    std::iter::once(process).chain(launchers).any(|it| it.names_mcp)
        || (name.contains("server") && !is_language_server)
}

pub fn list(graph: &Graph, core: &BTreeSet<u32>, verdicts: &[Verdict]) -> Vec<Server> {
    let server = |process: &Process| {
        if process.launcher && !graph.children(process.pid).is_empty() {
            return None;
        }
        let starter = graph
            .ancestors(process.pid)
            .filter_map(|pid| graph.process(pid))
            .find(|it| !it.launcher);
        let under_sump = process.name != "sump" && starter.is_some_and(|it| it.name == "sump");
        let named = under_sump || looks_like_server(graph, process);
        let client = named.then(|| client(graph, process.pid)).flatten();
        (named && (client.is_some() || is_orphaned(graph, process))).then(|| Server {
            pid: process.pid,
            name: graph.name(process.pid),
            client,
            stderr: stderr(graph, process, verdicts),
            resident_bytes: process.resident_bytes,
        })
    };
    let mut servers: Vec<Server> =
        core.iter().filter_map(|&pid| graph.process(pid)).filter_map(server).collect();
    // What a server runs inherits its pipes, and often its name.
    let clients: BTreeMap<u32, Option<u32>> =
        servers.iter().map(|it| (it.pid, it.client)).collect();
    servers
        .retain(|it| !graph.ancestors(it.pid).any(|above| clients.get(&above) == Some(&it.client)));
    servers
}

fn stderr(graph: &Graph, process: &Process, verdicts: &[Verdict]) -> String {
    let Some(&(index, _)) = graph.outputs(process.pid).iter().find(|(_, end)| end.fd == 2) else {
        return one_line(process.stderr.as_deref().unwrap_or("closed")).into_owned();
    };
    let kind = if graph.pipe(index).socket { "socket" } else { "pipe" };
    let Some(reader) = graph.reader(index) else {
        return format!("a {kind} with no reader in sight");
    };
    let state = match verdicts.iter().find(|verdict| verdict.index == index).map(|it| &it.state) {
        None | Some(State::BackPressure(_)) => "",
        Some(State::Unattended | State::Filling) => ", unread",
        Some(State::Deadlocked(_) | State::Stuck | State::Full) => ", unread and full",
    };
    format!("a {kind} to {}{state}", graph.who(reader.pid))
}

pub fn findings(graph: &Graph, core: &BTreeSet<u32>, servers: &[Server]) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut copies: BTreeMap<usize, Vec<&Process>> = BTreeMap::new();
    for process in core.iter().filter_map(|&pid| graph.process(pid)) {
        let is_server = servers.binary_search_by_key(&process.pid, |server| server.pid).is_ok();
        if is_server {
            copies.entry(process.command).or_default().push(process);
        }
        if (is_server || graph.snapshot.targets.contains(&process.pid))
            && is_orphaned(graph, process)
        {
            findings.push(orphan(
                graph,
                process,
                if is_server { Severity::Warning } else { Severity::Note },
            ));
        }
    }
    findings.extend(copies.values().filter(|all| all.len() > 1).map(|all| duplicate(graph, all)));
    findings
}

fn orphan(graph: &Graph, process: &Process, severity: Severity) -> Finding {
    let (pid, who) = (process.pid, graph.who(process.pid));
    Finding {
        kind: Kind::Orphan,
        severity,
        pids: vec![pid],
        summary: format!(
            "{who} has outlived its client. It started {} ago and holds {}.",
            time(process.age_ms),
            megabytes(process.resident_bytes)
        ),
        evidence: vec![Evidence {
            claim: "its input has ended, and nobody holds the other end of its output".to_owned(),
            command: format!(
                "ps -o pid,ppid,etime,rss,args -p {pid}; ls -l /proc/{}/fd",
                process.proc_id()
            ),
        }],
        fix: format!("End it with `kill {pid}`. Under `sump wrap`, a server ends with its client."),
        cycle: Vec::new(),
    }
}

fn duplicate(graph: &Graph, copies: &[&Process]) -> Finding {
    let pids: Vec<u32> = copies.iter().map(|process| process.pid).collect();
    let memory =
        copies.iter().fold(0u64, |sum, process| sum.saturating_add(process.resident_bytes));
    let list: Vec<String> = pids.iter().map(u32::to_string).collect();
    Finding {
        kind: Kind::Duplicate,
        severity: Severity::Note,
        summary: format!(
            "{} runs {} times, and holds {} in all.",
            graph.name(pids[0]),
            pids.len(),
            megabytes(memory)
        ),
        pids,
        evidence: vec![Evidence {
            claim: "they have the same command line".to_owned(),
            command: format!("ps -o pid,ppid,rss,args -p {}", list.join(",")),
        }],
        fix: "Let the clients share one, with `sump adopt --share`.".to_owned(),
        cycle: Vec::new(),
    }
}
