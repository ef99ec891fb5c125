//! What processes, pipes and amounts are called in a report.

use sump_wire::text::one_line;

use crate::graph::{Edge, Graph, Proof, Via};
use crate::report::Evidence;
use crate::snapshot::{End, Wait};

impl Graph<'_> {
    pub fn name(&self, pid: u32) -> String {
        self.process(pid)
            .map_or_else(|| format!("process {pid}"), |it| one_line(&it.name).into_owned())
    }

    /// The name with the process id.
    pub fn who(&self, pid: u32) -> String {
        self.process(pid).map_or_else(|| self.name(pid), |_| format!("{} ({pid})", self.name(pid)))
    }

    /// A pipe by its role, such as "stderr of hue_server.py".
    pub fn role(&self, index: usize) -> String {
        let of = |what: &str, end: End| format!("{what} of {}", self.name(end.pid));
        let numbered = |what: &str, end: End| format!("{} (fd {})", of(what, end), end.fd);
        match (self.writer(index), self.reader(index)) {
            (Some(writer), _) if writer.fd == 2 => of("stderr", writer),
            (Some(writer), Some(reader))
                if reader.fd == 0 && self.descends_from(reader.pid, writer.pid) =>
            {
                of("stdin", reader)
            }
            (Some(writer), _) if writer.fd == 1 => of("stdout", writer),
            (_, Some(reader)) if reader.fd == 0 => of("stdin", reader),
            (Some(writer), Some(reader)) if self.descends_from(reader.pid, writer.pid) => {
                numbered("input", reader)
            }
            (Some(writer), _) => numbered("output", writer),
            (None, Some(reader)) => numbered("input", reader),
            (None, None) => self.object(index),
        }
    }

    /// A pipe as /proc shows it.
    pub fn object(&self, index: usize) -> String {
        let pipe = self.pipe(index);
        format!("{}:[{}]", if pipe.socket { "socket" } else { "pipe" }, pipe.inode)
    }

    /// How a process waits, as a predicate.
    pub fn predicate(&self, edge: &Edge) -> String {
        match (edge.via, edge.proof) {
            (Via::Write(index), Proof::Polled) => {
                format!("waits for room in the {}", self.role(index))
            }
            (Via::Write(index), _) => format!("is blocked writing to the {}", self.role(index)),
            (Via::Read(index), Proof::Polled) => format!("polls the {} for data", self.role(index)),
            (Via::Read(index), _) => format!("is blocked reading the {}", self.role(index)),
            (Via::Child, _) => {
                format!("waits for its child {} to exit", self.name(edge.to.unwrap_or(0)))
            }
        }
    }

    /// What shows that a process waits.
    pub fn evidence(&self, edge: &Edge) -> Evidence {
        let (pid, who, fd) = (edge.from, self.who(edge.from), edge.fd.unwrap_or(0));
        let Some(thread) = edge.thread else {
            let proc_id = self.process(pid).map_or(pid, |process| process.proc_id());
            return match self.process(pid).is_some_and(|process| process.waits_in(Wait::Poll)) {
                true => Evidence {
                    claim: format!("{who} sleeps in poll, presumably on fd {fd}"),
                    command: format!("grep -H . /proc/{pid}/task/*/wchan"),
                },
                false => Evidence {
                    claim: format!("the event loop of {who} watches fd {fd}"),
                    command: format!("grep '^tfd: *{fd} ' /proc/{proc_id}/fdinfo/*"),
                },
            };
        };
        let what = match edge.via {
            Via::Write(_) => format!("a write to fd {fd}"),
            Via::Read(_) => format!("a read of fd {fd}"),
            Via::Child => "a wait for a child".to_owned(),
        };
        let how = match edge.proof {
            _ if thread.on.is_some() || edge.via == Via::Child => "",
            Proof::Sure => " (inferred: no other descriptor fits)",
            _ => " (inferred: one of several that fit)",
        };
        let files = if thread.on.is_some() { "{wchan,syscall}" } else { "wchan" };
        Evidence {
            claim: format!("thread {} of {who} sleeps in {what}{how}", thread.tid),
            command: format!("grep . /proc/{pid}/task/{}/{files}", thread.tid),
        }
    }
}

/// A count with its thousands set apart.
pub fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", count(number / 1000), number % 1000),
    }
}

pub fn megabytes(bytes: u64) -> String {
    format!("{:.1} MB", bytes as f64 / 1e6)
}

/// A time in the one unit that suits it.
pub fn time(ms: u64) -> String {
    match ms / 1000 {
        0..10 => format!("{:.1} s", ms as f64 / 1000.0),
        seconds @ 10..120 => format!("{seconds} s"),
        seconds @ 120..7200 => format!("{} min", seconds / 60),
        seconds @ 7200..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", count(seconds / 86_400)),
    }
}
