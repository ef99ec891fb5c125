//! One pipe with its writer and reader, and the signs that the reader is slow rather than gone.
//!
//! A buffered reader takes kilobytes at once and may work on them for a minute, in which its pipe
//! looks just like an unread one. Only its history and its activity tell them apart.

use crate::graph::{Edge, Graph, Proof, Via};
use crate::snapshot::{End, Process, Thread, Wait};

/// The least that a buffered reader takes at once.
const ONE_READ_BYTES: u64 = 4096;

pub const AT_WORK: &str = "seems to be at work on what it read before";

pub struct Case<'g, 'a> {
    pub graph: &'g Graph<'a>,
    pub index: usize,
    pub writer: End,
    /// `None` if only a hidden process can read it.
    pub reader: Option<End>,
}

impl<'a> Case<'_, 'a> {
    pub fn readers(&self) -> impl Iterator<Item = &'a Process> {
        self.graph.readers(self.index).iter().filter_map(|end| self.graph.process(end.pid))
    }

    /// Stderr for its starter to read. In `a 2>&1 | b` it is simply b's input.
    pub fn is_log(&self) -> bool {
        self.graph.pipe(self.index).is_log() && !self.feeds_stdin()
    }

    fn feeds_stdin(&self) -> bool {
        self.reader.is_some_and(|end| end.fd == 0)
    }

    pub fn goes_up(&self) -> bool {
        self.reader.is_some_and(|end| self.graph.descends_from(self.writer.pid, end.pid))
    }

    pub fn is_pipeline(&self) -> bool {
        self.feeds_stdin() && matches!(self.writer.fd, 1 | 2)
    }

    /// Roughly what was ever read from the pipe: all that its writer wrote, less what still waits
    /// in its pipes. Some may have gone elsewhere, and a write under way is not counted yet.
    pub fn taken_bytes(&self) -> u64 {
        let mut outputs: Vec<usize> =
            self.graph.outputs(self.writer.pid).iter().map(|held| held.0).collect();
        outputs.dedup();
        let written =
            self.graph.process(self.writer.pid).map_or(0, |process| process.written_bytes);
        outputs
            .iter()
            .fold(written, |left, &index| left.saturating_sub(self.graph.pipe(index).fill))
    }

    /// Whether the pipe may have been read before, and a thread of its reader passes the test.
    fn has_thread(&self, test: impl Fn(&Process, &Thread) -> bool) -> bool {
        self.taken_bytes() >= ONE_READ_BYTES
            && self.readers().any(|reader| reader.threads.iter().any(|thread| test(reader, thread)))
    }

    /// More often than a program that merely sleeps its life away a second at a time.
    fn wakes_often(&self, thread: &Thread) -> bool {
        thread.wakes.saturating_mul(700) >= self.graph.snapshot.watched_ms
    }

    /// A thread whose reads in all its life match what was taken from this pipe, and that now runs
    /// without reading.
    pub fn has_reading_thread_at_work(&self) -> bool {
        const UNCOUNTED_WRITE_BYTES: u64 = 64 << 10;
        let taken = self.taken_bytes();
        let matches = |read: u64| {
            let slack = if read.is_multiple_of(ONE_READ_BYTES) { UNCOUNTED_WRITE_BYTES } else { 0 };
            read > taken / 2 && read <= taken.saturating_add(slack)
        };
        let works = |thread: &Thread| {
            thread.stirred && thread.runs_or_naps() && !thread.read && matches(thread.read_bytes)
        };
        self.readers()
            .any(|reader| reader.threads.iter().any(|it| it.tid != reader.pid && works(it)))
    }

    /// A program that works in small steps, and is no daemon that merely ticks.
    pub fn has_loop_at_work(&self) -> bool {
        self.has_thread(|reader, thread| {
            thread.runs_or_naps()
                && self.wakes_often(thread)
                && reader.listeners.is_empty()
                && !reader.waits_in(Wait::Epoll)
                && thread.read_bytes >= ONE_READ_BYTES
        })
    }

    /// Whether the reader is lively enough to deserve a longer look. Event loops buffer a log
    /// whether or not anybody wants it, so only time can tell about them.
    pub fn is_lively(&self) -> bool {
        let works = |thread: &Thread| {
            (thread.runs_or_naps() || thread.wait == Wait::Epoll) && self.wakes_often(thread)
        };
        self.readers().any(|reader| reader.threads.iter().any(works))
    }

    /// Why a reader that took nothing from a pipe that is no log may yet come back to it.
    pub fn excuse(&self) -> Option<&'static str> {
        let Some(reader) = self.reader.and_then(|end| self.graph.process(end.pid)) else {
            return Some("cannot be seen");
        };
        let reads_another = |edge: &Edge| {
            matches!(edge.via, Via::Read(_))
                && edge.proof == Proof::Sure
                && edge.to != Some(self.writer.pid)
        };
        // A server's launcher waits for it always, which excuses nothing.
        let runs_a_child = |reader: &Process| {
            reader.threads.len() == 1
                && reader.waits_in(Wait::Child)
                && (!reader.launcher || self.is_pipeline() || self.goes_up())
        };
        if self.readers().any(|reader| reader.busy) {
            Some("is busy on the CPU")
        } else if self.readers().any(runs_a_child) {
            Some("waits for a child")
        } else if reader.threads.len() == 1
            && self.graph.edges(reader.pid).iter().any(reads_another)
        {
            Some("waits for other input")
        } else if self.has_thread(|_, thread| thread.stirred || self.is_pipeline()) {
            Some(AT_WORK)
        } else {
            None
        }
    }
}
