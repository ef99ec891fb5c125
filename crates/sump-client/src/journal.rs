//! Where all that is said by or about a server goes: masked, then into the tail and the log.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sump_wire::Message;
use sump_wire::secrets::Secrets;

use crate::tail::Tail;

/// A line that is longer, or never ends, is logged in pieces of about this size.
const PIECE_BYTES: usize = 16 * 1024;

/// A thousand calls may fail at once, each with its own copy of the tail.
const QUOTE_BYTES: usize = 16 * 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Stderr,
    /// A line on stdout that is no message, or that answers nothing.
    Stdout,
    Sump,
    /// A message to the server.
    Sent,
    /// A message from the server.
    Received,
}

/// A server's log.
pub trait Log: Send + Sync {
    /// Takes one or more lines, with no line end after the last. It must never wait.
    fn write(&self, source: Source, lines: &[u8]);

    /// Whether it wants the messages too.
    fn traces(&self) -> bool;

    /// Whether `sump logs` can show it later.
    fn is_stored(&self) -> bool {
        true
    }
}

pub struct Journal {
    secrets: Arc<Secrets>,
    log: Option<Arc<dyn Log>>,
    kept: Mutex<Kept>,
}

struct Kept {
    tail: Tail,
    /// The line of stderr that has not ended yet.
    unfinished: Vec<u8>,
}

impl Journal {
    pub fn new(secrets: Arc<Secrets>, tail_lines: usize, log: Option<Arc<dyn Log>>) -> Self {
        let kept = Mutex::new(Kept { tail: Tail::new(tail_lines), unfinished: Vec::new() });
        Self { secrets, log, kept }
    }

    fn kept(&self) -> MutexGuard<'_, Kept> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn has_log(&self) -> bool {
        self.log.as_ref().is_some_and(|log| log.is_stored())
    }

    /// Takes the next bytes of stderr.
    pub fn stderr(&self, bytes: &[u8]) {
        let kept = &mut *self.kept();
        let end = memchr::memrchr(b'\n', bytes).map(|end| kept.unfinished.len() + end);
        kept.unfinished.extend_from_slice(bytes);
        if let Some(end) = end {
            self.keep(&mut kept.tail, &self.secrets.mask(&kept.unfinished[..end]));
            kept.unfinished.drain(..=end);
        }
        let longest = self.secrets.longest();
        if kept.unfinished.len() >= PIECE_BYTES + longest {
            // The last bytes may be the start of a secret, so they wait for the rest.
            let ready = kept.unfinished.len() - longest;
            let (masked, covered) = self.secrets.mask_start(&kept.unfinished, ready);
            self.keep(&mut kept.tail, &masked);
            kept.unfinished.drain(..covered);
        }
    }

    pub fn end_stderr(&self) {
        if !self.kept().unfinished.is_empty() {
            self.stderr(b"\n");
        }
    }

    fn keep(&self, tail: &mut Tail, masked: &[u8]) {
        tail.add("", masked);
        self.write(Source::Stderr, masked);
    }

    pub fn stdout(&self, line: &[u8]) {
        let (line, _) = self.secrets.mask_start(line, PIECE_BYTES);
        self.kept().tail.add("stdout: ", &line);
        self.write(Source::Stdout, &line);
    }

    /// Logs a message that answers nothing as the line of stdout that it was.
    pub fn stray_message(&self, message: &Message) {
        self.stdout(&message.start(PIECE_BYTES + self.secrets.longest()));
    }

    pub fn note(&self, note: &str) {
        self.write(Source::Sump, self.secrets.excerpt(note, PIECE_BYTES).as_bytes());
    }

    pub fn trace(&self, source: Source, message: &Message) {
        if self.log.as_ref().is_some_and(|log| log.traces()) {
            self.write(source, self.secrets.excerpt(&message.to_string(), PIECE_BYTES).as_bytes());
        }
    }

    fn write(&self, source: Source, masked: &[u8]) {
        if let Some(log) = &self.log {
            log.write(source, masked);
        }
    }

    pub fn begin_process(&self) {
        self.kept().tail.begin_process();
    }

    pub fn tail(&self) -> Vec<String> {
        self.current_tail().into_lines()
    }

    /// The part of the tail that an error quotes.
    pub fn quote(&self) -> Arc<[String]> {
        self.current_tail().into_quote(QUOTE_BYTES).into()
    }

    /// A prompt has no line end, and may be just what explains a hang.
    fn current_tail(&self) -> Tail {
        let kept = self.kept();
        let mut tail = kept.tail.clone();
        tail.add("", &self.secrets.mask(&kept.unfinished));
        tail
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Default)]
    struct Collected(Mutex<Vec<u8>>);

    impl Log for Collected {
        fn write(&self, _: Source, lines: &[u8]) {
            self.0.lock().unwrap().extend(lines);
        }

        fn traces(&self) -> bool {
            false
        }
    }

    #[test]
    fn a_secret_is_masked_wherever_reads_and_pieces_cut_it() {
        let stream = "hunter22-hunter22 and ".repeat(20_000);
        for read_size in [1, 7, 4096, 65_536] {
            let log = Arc::new(Collected::default());
            let secrets = Secrets::of([("A_TOKEN", "hunter22-hunter22")]);
            let journal = Journal::new(secrets.into(), 5, Some(log.clone()));
            stream.as_bytes().chunks(read_size).for_each(|bytes| journal.stderr(bytes));
            journal.end_stderr();
            assert!(*log.0.lock().unwrap() == "*** and ".repeat(20_000).as_bytes(), "{read_size}");
        }
    }

    #[test]
    fn the_tail_has_the_last_lines_cut_short_and_the_unfinished_one() {
        let journal = Journal::new(Arc::default(), 3, None);
        journal.stderr(format!("one\ntwo\r\n\nA{}Z\nPassword", "é".repeat(3000)).as_bytes());
        let tail = journal.tail();
        assert_eq!((tail[0].as_str(), tail[2].as_str()), ("two", "Password"));
        assert!(tail[1].starts_with('A') && tail[1].ends_with('Z') && tail[1].len() <= 2048);
    }

    #[test]
    fn an_error_does_not_quote_an_earlier_process() {
        let journal = Journal::new(Arc::default(), 3, None);
        journal.stderr(b"old\n");
        journal.begin_process();
        journal.stdout(b"new");
        assert_eq!(*journal.quote(), ["stdout: new"]);
        assert_eq!(journal.tail(), ["old", "stdout: new"]);
    }
}
