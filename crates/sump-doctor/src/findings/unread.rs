//! Puts the verdict on a pipe into words.

use super::verdict::{State, Verdict};
use crate::graph::Graph;
use crate::names::{count, time};
use crate::report::{Evidence, Finding, Kind};
use crate::snapshot::{End, Pipe};

pub fn finding(graph: &Graph, verdict: &Verdict) -> Option<Finding> {
    let index = verdict.index;
    let (pipe, writer, reader) = (graph.pipe(index), graph.writer(index)?, graph.reader(index));
    let (role, who) = (graph.role(index), graph.who(writer.pid));
    let reader_name = reader.map_or("its reader".to_owned(), |end| graph.who(end.pid));
    let unread = match reader {
        Some(_) => format!("{reader_name} does not read the {role}"),
        None => format!("nobody reads the {role}"),
    };
    let (fill, watched) = (count(pipe.fill), time(graph.snapshot.watched_ms));
    let summary = match verdict.state {
        State::Deadlocked(_) | State::Stuck => {
            format!("{unread}. It is full ({fill} bytes), and {who} is blocked writing to it.")
        }
        State::Full => format!(
            "{unread}. It is full ({fill} bytes): {who} must block at its next write, or keep all it writes in memory."
        ),
        State::Filling => format!("{unread}. {}", forecast(graph, pipe, writer)),
        State::BackPressure(reason_to_wait) => format!(
            "The {role} is full and was not read for {watched}, so {who} waits. This may be back-pressure: {reader_name} {reason_to_wait}."
        ),
        State::Unattended => format!(
            "{reader_name} is not waiting on the {role}. It is empty now; unread, it would block {who} after at most {} bytes.",
            count(pipe.capacity)
        ),
    };

    let mut evidence: Vec<Evidence> =
        verdict.wait.iter().map(|edge| graph.evidence(edge)).collect();
    evidence.push(holders(graph, index, writer, reader));
    evidence.push(Evidence {
        claim: format!("it holds {fill} bytes, and none was taken in {watched}"),
        command: match pipe.socket {
            true => format!("ss -xp | grep -w {}", pipe.inode),
            false => format!(
                "perl -e 'ioctl STDIN, 0x541B, $n = \"    \"; print unpack \"i\", $n' <{}",
                writer.path()
            ),
        },
    });

    let reader_name = reader.map_or("the reader".to_owned(), |end| graph.name(end.pid));
    let fix = match verdict.state {
        State::BackPressure(_) => {
            "None, if the reader goes on. To watch for longer, add `--patience 30s`.".to_owned()
        }
        _ if pipe.is_log() => format!(
            "Have {reader_name} read the {role} for as long as it runs, or send it to a file. Or start {} through `sump wrap -- COMMAND`, which always drains it.",
            graph.name(writer.pid)
        ),
        _ => format!(
            "Have {reader_name} read the {role} on a thread or task of its own, so that it goes on reading while it writes or waits."
        ),
    };
    let mut pids = Vec::from_iter([Some(writer), reader].into_iter().flatten().map(|end| end.pid));
    pids.dedup();
    Some(Finding {
        kind: Kind::UnreadPipe,
        severity: verdict.state.severity(),
        pids,
        summary,
        evidence,
        fix,
        cycle: Vec::new(),
    })
}

fn holders(graph: &Graph, index: usize, writer: End, reader: Option<End>) -> Evidence {
    let (object, written) =
        (graph.object(index), format!("fd {} of {}", writer.fd, graph.who(writer.pid)));
    match reader {
        Some(reader) => Evidence {
            claim: format!(
                "{written} leads to {object}, which {} holds as fd {}",
                graph.who(reader.pid),
                reader.fd
            ),
            command: format!("ls -l {} {}", writer.path(), reader.path()),
        },
        None => Evidence {
            claim: format!("{written} leads to {object}, whose reader this user cannot see"),
            command: format!("sudo find /proc/*/fd -lname '*:?{}?'", graph.pipe(index).inode),
        },
    }
}

/// The level and the time left. Pages fill unevenly, so the truth is sooner, never later.
fn forecast(graph: &Graph, pipe: &Pipe, writer: End) -> String {
    let age_ms = graph.process(writer.pid).map_or(0, |process| process.age_ms);
    let (bytes, ms, pace) = match pipe.fill.saturating_sub(pipe.first_fill) {
        0 => (pipe.fill, age_ms, "its pace so far"),
        grown => (grown, graph.snapshot.watched_ms, "the present pace"),
    };
    let used = pipe.fill.saturating_add(pipe.overhead);
    // A socket's overhead grows with its bytes.
    let room = pipe.capacity.saturating_sub(used) as f64 * pipe.fill as f64 / used.max(1) as f64;
    format!(
        "It holds {} bytes and is {}% full. At {pace}, {} blocks within {}.",
        count(pipe.fill),
        used.saturating_mul(100) / pipe.capacity.max(1),
        graph.who(writer.pid),
        time((room * ms as f64 / bytes.max(1) as f64) as u64),
    )
}
