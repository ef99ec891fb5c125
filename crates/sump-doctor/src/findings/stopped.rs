//! Processes that a signal or a debugger has stopped.

use super::focus::Focus;
use crate::graph::{Edge, Graph, Via};
use crate::names::count;
use crate::report::{Evidence, Finding, Kind, Severity};
use crate::snapshot::Process;

pub fn findings(graph: &Graph, focus: &Focus) -> Vec<Finding> {
    let awaited = focus.awaited.iter().filter_map(|&pid| graph.process(pid));
    awaited.filter(|process| process.is_stopped()).map(|process| finding(graph, process)).collect()
}

fn finding(graph: &Graph, process: &Process) -> Finding {
    let (pid, who) = (process.pid, graph.who(process.pid));
    // A shell gives each job its own group, and is not held up by one that Ctrl-Z stopped.
    let is_job = |edge: &Edge| {
        edge.via == Via::Child
            && graph.process(edge.from).is_some_and(|it| it.group != process.group)
    };
    let mut waits: Vec<&Edge> =
        graph.all_edges().filter(|edge| edge.to == Some(pid) && !is_job(edge)).collect();
    waits.dedup_by_key(|edge| edge.from);
    waits.sort_by_key(|edge| edge.via == Via::Child);

    let is_awake =
        |other: u32| other != pid && graph.process(other).is_some_and(|it| !it.is_stopped());
    let feeder = graph.inputs(pid).iter().find_map(|&(index, end)| {
        let writer = graph.writer(index).filter(|writer| is_awake(writer.pid))?;
        (end.fd == 0 || graph.pipe(index).fill > 0).then_some((index, writer.pid))
    });
    let unread = feeder.map_or(0, |(index, _)| graph.pipe(index).fill);

    let (cause, fix) = match process.tracer {
        Some(tracer) => (
            format!("is held by a debugger, {}", graph.who(tracer)),
            format!("Continue {who} in the debugger, or detach from it."),
        ),
        None => (
            "is stopped by a signal".to_owned(),
            format!("Let {who} go on with `kill -CONT {pid}`."),
        ),
    };
    let (severity, effect) = match (waits.first(), feeder) {
        (Some(edge), _) => {
            (Severity::Frozen, format!(", and {} {}", graph.who(edge.from), graph.predicate(edge)))
        }
        (None, Some((_, writer))) if unread > 0 => (
            Severity::Frozen,
            format!(", with {} bytes from {} unread", count(unread), graph.who(writer)),
        ),
        _ if graph.snapshot.targets.contains(&pid) => (Severity::Frozen, String::new()),
        (None, Some((_, writer))) => {
            (Severity::Warning, format!(", so it will not answer {}", graph.who(writer)))
        }
        (None, None) => (Severity::Note, ", and nobody waits for it".to_owned()),
    };

    let mut pids = vec![pid];
    pids.extend(waits.iter().map(|edge| edge.from));
    pids.extend(feeder.map(|(_, writer)| writer).filter(|writer| !pids.contains(writer)));
    let mut evidence = vec![Evidence {
        claim: format!("{who} is in a stopped state, and did not run"),
        command: format!("grep -E 'State|TracerPid' /proc/{pid}/status"),
    }];
    evidence.extend(waits.iter().take(3).map(|edge| graph.evidence(edge)));
    Finding {
        kind: Kind::Stopped,
        severity,
        pids,
        summary: format!("{who} {cause}{effect}."),
        evidence,
        fix,
        cycle: Vec::new(),
    }
}
