//! One pipe with its writer and reader, and the signs that the reader is slow rather than gone.
//!
//! A buffered reader takes kilobytes at once and may work on them for a minute, in which its pipe
//! looks just like an unread one. Only its history and its activity tell them apart.

use crate::graph::{Edge, Graph, Proof, Via};
use crate::snapshot::{End, Process, Thread, Wait};

/// The least that a buffered reader takes at once.
const ONE_READ_BYTES: u64 = 4096;

/// A reader that has read before and now sleeps may be pausing between two lines of its buffer. Once
/// it has been watched asleep for this long, that is no longer assumed.
pub const LONGEST_SLEEP_MS: u64 = 30_000;

pub const BUSY_WITH_BUFFER: &str = "seems to be at work on what it read before";

/// One pipe of the graph, with its main writer and reader.
pub struct PipeEnds<'g, 'a> {
    pub graph: &'g Graph<'a>,
    pub index: usize,
    pub writer: End,
    /// `None` if only a hidden process can read it.
    pub reader: Option<End>,
}

impl<'a> PipeEnds<'_, 'a> {
    pub fn readers(&self) -> impl Iterator<Item = &'a Process> {
        self.graph.readers(self.index).iter().filter_map(|end| self.graph.process(end.pid))
    }

    /// Whether it carries a stderr as a log. In `a 2>&1 | b` it is simply b's input.
    pub fn is_log(&self) -> bool {
        self.graph.pipe(self.index).is_log() && !self.feeds_stdin()
    }

    fn feeds_stdin(&self) -> bool {
        self.reader.is_some_and(|end| end.fd == 0)
    }

    pub fn leads_to_ancestor(&self) -> bool {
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

    /// Whether the thread is in a sleep that ends by itself, and may just be longer than the watch.
    /// It may have run once, since the watch can begin just before the sleep does.
    fn may_be_pausing(&self, thread: &Thread) -> bool {
        thread.wait == Wait::Other
            && thread.wakes <= 1
            && thread.read_bytes >= ONE_READ_BYTES
            && self.graph.snapshot.watched_ms < LONGEST_SLEEP_MS
    }

    /// Whether the thread woke more often than one that merely ticks once a second.
    fn wakes_often(&self, thread: &Thread) -> bool {
        thread.wakes.saturating_mul(700) >= self.graph.snapshot.watched_ms
    }

    /// Whether the reader has a thread for this pipe, which now runs or pauses without reading. Such
    /// a thread is known by having read about as much in its life as was taken from the pipe.
    pub fn has_thread_busy_with_buffer(&self) -> bool {
        const UNCOUNTED_WRITE_BYTES: u64 = 64 << 10;
        let taken = self.taken_bytes();
        let matches = |read: u64| {
            let slack = if read.is_multiple_of(ONE_READ_BYTES) { UNCOUNTED_WRITE_BYTES } else { 0 };
            read > taken / 2 && read <= taken.saturating_add(slack)
        };
        let works = |reader: &Process, thread: &Thread| {
            // A daemon's sleeping thread may as well have read the writer's replies. But those do not
            // come in whole buffers.
            let reads_buffers =
                reader.listeners.is_empty() || thread.read_bytes.is_multiple_of(ONE_READ_BYTES);
            let is_active = thread.ran && thread.runs_or_sleeps();
            (is_active || (reads_buffers && self.may_be_pausing(thread)))
                && !thread.read
                && matches(thread.read_bytes)
        };
        self.readers()
            .any(|reader| reader.threads.iter().any(|it| it.tid != reader.pid && works(reader, it)))
    }

    /// Whether the reader is a plain loop over what it has read, and no daemon with a timer.
    pub fn has_loop_busy_with_buffer(&self) -> bool {
        self.has_thread(|reader, thread| {
            thread.runs_or_sleeps()
                && (self.wakes_often(thread) || self.may_be_pausing(thread))
                && reader.listeners.is_empty()
                && !reader.waits_in(Wait::Epoll)
                && thread.read_bytes >= ONE_READ_BYTES
        })
    }

    /// Whether the reader wakes so often that it is worth watching for longer. Event loops buffer a log
    /// whether or not anybody wants it, so only time can tell about them.
    pub fn is_reader_active(&self) -> bool {
        let works = |thread: &Thread| {
            (thread.runs_or_sleeps() || thread.wait == Wait::Epoll) && self.wakes_often(thread)
        };
        self.readers().any(|reader| reader.threads.iter().any(works))
    }

    /// Why a reader that took nothing from a pipe that is no log may yet come back to it.
    pub fn reason_to_wait(&self) -> Option<&'static str> {
        let Some(reader) = self.reader.and_then(|end| self.graph.process(end.pid)) else {
            return Some("cannot be seen");
        };
        let reads_another = |edge: &Edge| {
            matches!(edge.via, Via::Read(_))
                && edge.proof == Proof::Sure
                && edge.to != Some(self.writer.pid)
        };
        // A server's launcher waits for it always, so that explains nothing.
        let runs_a_child = |reader: &Process| {
            reader.threads.len() == 1
                && reader.waits_in(Wait::Child)
                && (!reader.launcher || self.is_pipeline() || self.leads_to_ancestor())
        };
        if self.readers().any(|reader| reader.busy) {
            Some("is busy on the CPU")
        } else if self.readers().any(runs_a_child) {
            Some("waits for a child")
        } else if reader.threads.len() == 1
            && self.graph.edges(reader.pid).iter().any(reads_another)
        {
            Some("waits for other input")
        } else if self
            .has_thread(|_, thread| thread.ran || self.is_pipeline() || self.may_be_pausing(thread))
        {
            Some(BUSY_WITH_BUFFER)
        } else if self.leads_to_ancestor()
            && reader.threads.iter().all(|it| self.may_be_pausing(it))
        {
            // A large write is counted only once it ends, so the first read from it may not show.
            Some("sleeps, and may read on when it wakes")
        } else {
            None
        }
    }
}
