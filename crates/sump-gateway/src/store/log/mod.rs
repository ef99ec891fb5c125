//! A server's log: timestamped lines in files of bounded size.

mod files;
mod reader;
mod spool;

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, SystemTime};

use sump_client::internal::{Log, Source};
use sump_wire::text::printable;

pub use files::{LogFiles, is_still_at};
pub use reader::{Place, Reached, split_line};
use spool::Spool;

use crate::store::home::Home;

/// How long an exit waits for a disk, or for a reader of stderr, that may never come.
const FLUSH_TIMEOUT: Duration = Duration::from_millis(500);

pub struct ServerLog {
    files: Spool,
    console: Option<Console>,
    traces: bool,
    bytes: AtomicU64,
}

impl ServerLog {
    pub fn new(home: &Home, server: &str, max_log: usize) -> Self {
        let files = LogFiles::of(home, server);
        let files = Spool::new(move |lines| files.append(lines, max_log));
        Self { files, console: None, traces: false, bytes: AtomicU64::new(0) }
    }

    /// Copies the log to sump's own stderr.
    pub fn copied_to_stderr(self) -> Self {
        Self { console: Some(Console::default()), ..self }
    }

    pub fn tracing(self, traces: bool) -> Self {
        Self { traces, ..self }
    }

    /// The size of all that was logged, written or not.
    pub fn bytes(&self) -> u64 {
        self.bytes.load(Ordering::Relaxed)
    }

    pub fn dropped_lines(&self) -> u64 {
        self.files.dropped()
    }

    pub fn flush(&self) {
        self.files.flush(FLUSH_TIMEOUT);
        if let Some(console) = &self.console {
            console.flush();
        }
    }
}

impl Log for ServerLog {
    fn write(&self, source: Source, lines: &[u8]) {
        let label = match source {
            Source::Stderr => "",
            Source::Stdout => "stdout: ",
            Source::Sump => "sump: ",
            Source::Sent => "sent: ",
            Source::Received => "received: ",
        };
        let urgent = source == Source::Sump;
        let stamp = format!("{} ", humantime::format_rfc3339_millis(SystemTime::now()));
        self.bytes.fetch_add(lines.len() as u64 + 1, Ordering::Relaxed);
        self.files.add(&stamp, label, lines, urgent);
        if let Some(console) = &self.console {
            console.0.add("", label, lines, urgent);
        }
    }

    fn traces(&self) -> bool {
        self.traces
    }
}

/// sump's own stderr, which may be a pipe that nobody reads.
pub struct Console(Spool);

impl Default for Console {
    fn default() -> Self {
        // `io::stderr()` has a lock, which a stuck write would hold for ever.
        let mut stderr = io::stderr().as_fd().try_clone_to_owned().map(File::from).ok();
        Self(Spool::new(move |lines| match &mut stderr {
            Some(terminal) if terminal.is_terminal() => {
                terminal.write_all(printable(&String::from_utf8_lossy(lines)).as_bytes())
            }
            Some(stderr) => stderr.write_all(lines),
            None => Ok(()),
        }))
    }
}

impl Console {
    pub fn say(&self, text: &str) {
        self.0.add("", "sump: ", text.as_bytes(), true);
    }

    pub fn flush(&self) {
        self.0.flush(FLUSH_TIMEOUT);
    }
}
