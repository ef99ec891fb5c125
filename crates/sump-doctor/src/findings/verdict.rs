//! Judges one pipe: is it unread, or is this back-pressure?

use std::collections::BTreeSet;

use super::reader::{BUSY_WITH_BUFFER, PipeEnds};
use crate::graph::{Edge, Graph, Proof, Via};
use crate::report::Severity;
use crate::snapshot::{Process, Wait};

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
    BackPressure(&'static str),
    /// An empty log that nobody waits on.
    Unattended,
}

impl State<'_> {
    pub fn severity(&self) -> Severity {
        match self {
            Self::Deadlocked(_) | Self::Stuck => Severity::Frozen,
            Self::Full | Self::Filling => Severity::Warning,
            Self::BackPressure(_) | Self::Unattended => Severity::Note,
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
    /// Only a longer look can tell it from a pipe whose reader works through a buffer.
    pub needs_longer: bool,
}

/// `None` if all is well with the pipe, or if it merely suffers from a cause elsewhere.
pub fn judge<'a>(graph: &Graph<'a>, index: usize) -> Option<Verdict<'a>> {
    let pipe = graph.pipe(index);
    if pipe.was_read || (pipe.fill == 0 && !pipe.is_log()) {
        return None;
    }
    let ends = PipeEnds { graph, index, writer: graph.writer(index)?, reader: graph.reader(index) };
    let waits: Vec<Edge> = graph
        .edges(ends.writer.pid)
        .iter()
        .copied()
        .filter(|it| it.via == Via::Write(index))
        .collect();
    // Bytes that have only just come may be read in a moment.
    let has_waited_long = pipe.waited_ms >= graph.snapshot.watched_ms / 2;
    let state = if pipe.fill == 0 {
        ends.is_unattended().then_some(State::Unattended)?
    } else if !has_waited_long
        || ends.readers().any(Process::is_stopped)
        || ends.has_cause_downstream(&waits)
    {
        return None;
    } else if pipe.full {
        ends.when_full(&waits)?
    } else {
        ends.is_filling().then_some(State::Filling)?
    };
    let is_sure = |edge: &Edge| edge.proof == Proof::Sure && edge.via != Via::Child;
    let is_proven = matches!(&state, State::Deadlocked(cycle) if cycle.iter().all(is_sure));
    let needs_longer = pipe.full && !is_proven && ends.is_reader_active();
    Some(Verdict { index, state, wait: waits.first().copied(), needs_longer })
}

impl<'a> PipeEnds<'_, 'a> {
    fn is_unattended(&self) -> bool {
        let attends = |process: &Process| {
            let opaque = [Wait::Poll, Wait::Running, Wait::Unknown, Wait::Stopped];
            let reads = || {
                self.graph.edges(process.pid).iter().filter(|edge| matches!(edge.via, Via::Read(_)))
            };
            // Without the `syscall` file, nothing shows which pipe a thread reads. If there are fewer
            // reading threads than pipes, the log is most likely the one that is left out.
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
            && self.leads_to_ancestor()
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
            // A full log has its cause further on only if its reader passes it on to another log.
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
        if self.has_thread_busy_with_buffer() {
            return Some(State::BackPressure(BUSY_WITH_BUFFER));
        }
        let moves =
            |edge: &Edge| edge.written().is_some_and(|index| self.graph.pipe(index).was_read);
        let sleeps_on_pipe =
            |edge: &Edge| edge.written().is_some() && edge.proof != Proof::Polled && !moves(edge);
        // Whichever child a parent waits for, it waits in vain if all of them are stuck.
        let no_child_ends = |pid| {
            self.graph
                .children(pid)
                .iter()
                .all(|&child| self.graph.edges(child).iter().any(sleeps_on_pipe))
        };
        let is_firm = |edge: &Edge| match edge.via {
            Via::Write(_) => !moves(edge),
            Via::Read(_) => edge.proof == Proof::Sure,
            Via::Child => {
                edge.proof == Proof::Sure
                    || (edge.thread.is_some_and(|it| !it.ran) && no_child_ends(edge.from))
            }
        };
        let only_itself = self.reader.is_some_and(|end| end.pid == self.writer.pid);
        let alone = self.readers().all(|reader| reader.threads.len() == 1);
        let firm =
            self.graph.cycle(waits, is_firm).filter(|cycle| cycle.iter().any(sleeps_on_pipe));
        if let Some(cycle) = firm.filter(|_| alone || !only_itself) {
            return Some(State::Deadlocked(cycle));
        }

        let sleeps = waits.iter().any(sleeps_on_pipe);
        let cycle = self.graph.cycle(waits, |edge| !moves(edge)).filter(|_| !only_itself);
        let reason_to_wait = if self.is_log() {
            // A log must be read whatever else its reader does, so only one reason counts here.
            (cycle.is_none() && self.has_loop_busy_with_buffer()).then_some(BUSY_WITH_BUFFER)
        } else if waits.is_empty() || (only_itself && !sleeps) {
            // Programs keep their own pipes full on purpose.
            return None;
        } else {
            // An event loop that has more to send to its child is not blocked, and can wait.
            self.reason_to_wait()
                .or((!sleeps && !self.leads_to_ancestor()).then_some("has not read on yet"))
        };
        Some(match (reason_to_wait, sleeps) {
            (Some(reason_to_wait), _) => State::BackPressure(reason_to_wait),
            (None, true) => cycle.map_or(State::Stuck, State::Deadlocked),
            (None, false) => State::Full,
        })
    }

    fn is_filling(&self) -> bool {
        let pipe = self.graph.pipe(self.index);
        if self.is_log() {
            return self.reader.is_some()
                && !self.has_thread_busy_with_buffer()
                && !self.has_loop_busy_with_buffer();
        }
        let is_output = (self.leads_to_ancestor() && self.writer.fd == 1)
            || (self.is_pipeline() && self.taken_bytes() == 0);
        is_output && pipe.fill > pipe.first_fill && self.reason_to_wait().is_none()
    }
}
