//! Pipes from a program under check, which are always drained and never waited on.

use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use sump_wire::secrets::Secrets;

use crate::sys::pipe::{self, Interest};

/// How often a check looks at what has no descriptor to wait on: exits, memory and Ctrl-C.
const TICK: Duration = Duration::from_millis(20);
const CHUNK_BYTES: usize = 64 << 10;
/// This many chunks empty the largest pipe, and a flood still cannot delay a deadline for long.
const CHUNKS_AT_ONCE: usize = 16;
const KEPT_BYTES: usize = 8 << 10;

/// Sleeps until one of the descriptors is ready, or for a tick.
pub fn wait_for<'a>(interests: impl IntoIterator<Item = Interest<'a>>) {
    // An interrupted wait is only a shorter one.
    let _ = pipe::wait_for_any(interests, TICK);
}

/// The reading end of a pipe or socket.
pub struct Source(Option<std::fs::File>);

impl Source {
    pub fn new(end: impl Into<OwnedFd>) -> io::Result<Self> {
        let end = end.into();
        pipe::set_nonblocking(&end)?;
        Ok(Self(Some(end.into())))
    }

    pub fn is_open(&self) -> bool {
        self.0.is_some()
    }

    pub fn watch(&self) -> Option<Interest<'_>> {
        self.0.as_ref().map(|end| Interest::Read(end.as_fd()))
    }

    /// Hands over what is waiting.
    pub fn drain(&mut self, mut take: impl FnMut(&[u8])) {
        let mut chunk = [0; CHUNK_BYTES];
        for _ in 0..CHUNKS_AT_ONCE {
            let Some(end) = &mut self.0 else { return };
            match end.read(&mut chunk) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                Ok(0) | Err(_) => self.0 = None,
                Ok(count) => take(&chunk[..count]),
            }
        }
    }
}

/// The end of a stream of free text, and the size of all of it.
#[derive(Default)]
pub struct Tail {
    kept: Vec<u8>,
    pub total_bytes: u64,
}

impl Tail {
    pub fn push(&mut self, bytes: &[u8]) {
        self.total_bytes += bytes.len() as u64;
        self.kept.drain(..self.kept.len().saturating_sub(KEPT_BYTES));
        self.kept.extend_from_slice(bytes);
    }

    /// Whether `words` are in the last push, or begin just before it.
    pub fn contains(&self, words: &str) -> bool {
        memchr::memmem::find(&self.kept, words.as_bytes()).is_some()
    }

    pub fn last_lines(&self) -> Vec<String> {
        let text = masked(&self.kept);
        let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
        lines[lines.len().saturating_sub(3)..].iter().map(|line| shortened(line)).collect()
    }
}

/// A line of the program's, fit to quote in a report that may end up in a public CI log.
pub fn quoted(line: &[u8]) -> String {
    shortened(&masked(line))
}

fn masked(bytes: &[u8]) -> String {
    let text = |word: std::ffi::OsString| word.to_string_lossy().into_owned();
    let secrets = Secrets::of(std::env::vars_os().map(|(name, value)| (text(name), text(value))));
    String::from_utf8_lossy(&secrets.mask(bytes)).into_owned()
}

fn shortened(line: &str) -> String {
    match line.char_indices().nth(200) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.to_owned(),
    }
}
