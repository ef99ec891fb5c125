//! Judges one pipe: is it unread, or is this back-pressure?

use std::collections::BTreeSet;

use crate::graph::{Edge, Graph, Proof, Via};
use crate::report::Severity;
use crate::snapshot::{End, Process, Wait};

pub enum State<'a> {
    /// Full, and its reader waits for its writer.
    Deadlocked(Vec<Edge<'a>>),
    /// Full, with a writer asleep on it.
    Stuck,
    /// Full, but its writer has not blocked.
    Full,
    /// Holds bytes that nobody takes.
    Filling,
    /// Full, with a reason why its reader may yet come back.
    HeldBack(&'static str),
    /// An empty log that nobody waits on.
    Unattended,
}

impl State<'_> {
    pub fn severity(&self) -> Severity {
        match self {
            Self::Deadlocked(_) | Self::Stuck => Severity::Frozen,
            Self::Full | Self::Filling => Severity::Warning,
            Self::HeldBack(_) | Self::Unattended => Severity::Note,
        }
    }

    pub fn needs_rescue(&self) -> bool {
        matches!(self, Self::Deadlocked(_) | Self::Stuck | Self::Full)
    }
}

pub struct Verdict<'a> {
    pub index: usize,
    pub state: State<'a>,
    /// How its writer waits on it, if it does.
    pub wait: Option<Edge<'a>>,
}

/// A pipe with the two processes that matter.
struct Case<'g, 'a> {
    graph: &'g Graph<'a>,
    index: usize,
    writer: End,
    /// `None` if only a hidden process can read it.
    reader: Option<End>,
}

/// `None` if all is well with the pipe, or if it merely suffers from a cause elsewhere.
pub fn judge<'a>(graph: &Graph<'a>, index: usize) -> Option<Verdict<'a>> {
    let pipe = graph.pipe(index);
    if pipe.was_read || (pipe.fill == 0 && !pipe.is_log()) {
        return None;
    }
    let case = Case { graph, index, writer: graph.writer(index)?, reader: graph.reader(index) };
    let waits: Vec<Edge> = graph
        .edges(case.writer.pid)
        .iter()
        .copied()
        .filter(|it| it.via == Via::Write(index))
        .collect();
    // Bytes that have only just come may be read in a moment.
    let has_stood = pipe.waited_ms >= graph.snapshot.watched_ms / 2;
    let state = if pipe.fill == 0 {
        case.is_unattended().then_some(State::Unattended)?
    } else if !has_stood
        || case.readers().any(Process::is_stopped)
        || case.has_cause_downstream(&waits)
    {
        return None;
    } else if pipe.full {
        case.when_full(&waits)?
    } else {
        case.is_filling().then_some(State::Filling)?
    };
    Some(Verdict { index, state, wait: waits.first().copied() })
}

impl<'a> Case<'_, 'a> {
    fn readers(&self) -> impl Iterator<Item = &'a Process> {
        self.graph.readers(self.index).iter().filter_map(|end| self.graph.process(end.pid))
    }

    /// Stderr for its starter to read. In `a 2>&1 | b` it is simply b's input.
    fn is_log(&self) -> bool {
        self.graph.pipe(self.index).is_log() && !self.feeds_stdin()
    }

    fn feeds_stdin(&self) -> bool {
        self.reader.is_some_and(|end| end.fd == 0)
    }

    fn goes_up(&self) -> bool {
        self.reader.is_some_and(|end| self.graph.descends_from(self.writer.pid, end.pid))
    }

    fn is_pipeline(&self) -> bool {
        self.feeds_stdin() && matches!(self.writer.fd, 1 | 2)
    }

    fn is_unattended(&self) -> bool {
        let attends = |process: &Process| {
            let opaque = [Wait::Poll, Wait::Running, Wait::Unknown, Wait::Stopped];
            let reads = || {
                self.graph.edges(process.pid).iter().filter(|edge| matches!(edge.via, Via::Read(_)))
            };
            // Without `syscall`: if there are fewer readers than pipes, the log is the likely loser.
            let enough = reads().map(|edge| edge.via).collect::<BTreeSet<_>>().len()
                <= process.threads.iter().filter(|thread| thread.wait.is_read()).count();
            process.threads.iter().any(|thread| opaque.contains(&thread.wait) || thread.read)
                || reads().any(|edge| {
                    edge.via == Via::Read(self.index) && (enough || edge.proof != Proof::OneOf)
                })
        };
        let pipe = self.graph.pipe(self.index);
        let is_watched = pipe.readers.iter().any(|end| end.watched);
        self.is_log()
            && self.goes_up()
            && pipe.capacity > 0
            && !is_watched
            && !self.readers().any(attends)
    }

    /// Whether the reader is itself held up by a full pipe, so that the cause lies there.
    fn has_cause_downstream(&self, waits: &[Edge<'a>]) -> bool {
        let onward = || {
            let edges = self.readers().flat_map(|reader| self.graph.edges(reader.pid));
            edges.filter_map(Edge::written).filter(|&other| other != self.index)
        };
        let is_log = |index: usize| self.graph.pipe(index).is_log();
        let Some(ring) = self.graph.cycle(waits, |edge| edge.written().is_some()) else {
            // A log is excused only by a reader that passes logs on.
            return onward().any(|other| !self.is_log() || is_log(other));
        };
        let pipes: BTreeSet<usize> = ring.iter().filter_map(Edge::written).collect();
        if pipes.iter().any(|&index| self.graph.pipe(index).was_read) {
            return !self.is_log();
        }
        // In a ring of full pipes each waits for the next. The cause is a log if there is one, and
        // otherwise the output that a parent should have read while it wrote.
        let rank = |edge: &&Edge| {
            let up = edge.to.is_some_and(|to| self.graph.descends_from(edge.from, to));
            (!edge.written().is_some_and(is_log), !up, edge.via)
        };
        !self.is_log()
            && ring.iter().min_by_key(rank).is_some_and(|edge| edge.via != Via::Write(self.index))
    }

    fn when_full(&self, waits: &[Edge<'a>]) -> Option<State<'a>> {
        let moves =
            |edge: &Edge| edge.written().is_some_and(|index| self.graph.pipe(index).was_read);
        let is_firm = |edge: &Edge| edge.written().is_some() || edge.proof == Proof::Sure;
        let firm = self.graph.cycle(waits, |edge| !moves(edge) && is_firm(edge));
        let someone_sleeps = |cycle: &Vec<Edge>| {
            cycle.iter().any(|edge| edge.written().is_some() && edge.proof != Proof::Polled)
        };
        let only_itself = self.reader.is_some_and(|end| end.pid == self.writer.pid);
        let alone = self.readers().all(|reader| reader.threads.len() == 1);
        if let Some(cycle) = firm.filter(someone_sleeps).filter(|_| alone || !only_itself) {
            return Some(State::Deadlocked(cycle));
        }
        let sleeps = waits.iter().any(|edge| edge.proof != Proof::Polled);
        if !sleeps && !self.is_log() {
            // Programs keep their own pipes full on purpose, and an event loop can wait its turn.
            let excuse = self.excuse().or((!self.goes_up()).then_some("has not read on yet"));
            return (!waits.is_empty() && !only_itself)
                .then(|| excuse.map_or(State::Full, State::HeldBack));
        }
        if let Some(excuse) = self.excuse().filter(|_| !self.is_log()) {
            return Some(State::HeldBack(excuse));
        }
        let cycle = self.graph.cycle(waits, |edge| !moves(edge)).filter(|_| !only_itself);
        Some(if sleeps { cycle.map_or(State::Stuck, State::Deadlocked) } else { State::Full })
    }

    /// Why a reader that took nothing may still be at work on what it has. A log needs a reader
    /// whatever else goes on, so none of this excuses one.
    fn excuse(&self) -> Option<&'static str> {
        let Some(reader) = self.reader.and_then(|end| self.graph.process(end.pid)) else {
            return Some("cannot be seen");
        };
        let reads_another = |edge: &Edge| {
            matches!(edge.via, Via::Read(_))
                && edge.proof == Proof::Sure
                && edge.to != Some(self.writer.pid)
        };
        if self.readers().any(|reader| reader.busy) {
            Some("is busy on the CPU")
        } else if self
            .readers()
            .any(|reader| reader.threads.len() == 1 && reader.waits_in(Wait::Child))
        {
            Some("waits for a child")
        } else if reader.threads.len() == 1
            && self.graph.edges(reader.pid).iter().any(reads_another)
        {
            Some("waits for other input")
        } else if self.is_pipeline() && self.was_ever_read() {
            Some("has read from it before")
        } else {
            None
        }
    }

    /// A pipeline's writer writes little else, so what is not in the pipe was taken from it.
    fn was_ever_read(&self) -> bool {
        const ONE_READ_BYTES: u64 = 4096;
        let pipe = self.graph.pipe(self.index);
        let written =
            self.graph.process(self.writer.pid).map_or(0, |process| process.written_bytes);
        written.saturating_sub(pipe.fill) >= ONE_READ_BYTES
    }

    fn is_filling(&self) -> bool {
        let pipe = self.graph.pipe(self.index);
        let is_output = self.goes_up() && self.writer.fd == 1;
        match self.is_log() {
            true => self.reader.is_some(),
            false => is_output && pipe.fill > pipe.first_fill && self.excuse().is_none(),
        }
    }
}
