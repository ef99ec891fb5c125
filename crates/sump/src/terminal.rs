//! Reads a person's answers from the terminal, in a way that can be given up.

use std::io::{self, BufRead, IsTerminal, Read, Write};
use std::sync::Arc;

use rustix::termios::{QueueSelector, tcflush};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tokio::task::JoinHandle;

/// A terminal takes no longer line.
const MAX_LINE_BYTES: u64 = 4096;

/// A read of stdin cannot be cancelled, so one that was given up is kept for the next prompt.
type UnfinishedRead = Option<JoinHandle<Option<String>>>;

/// The terminal on stdin and stderr. Clones share it.
#[derive(Clone)]
pub struct Terminal(Arc<Mutex<UnfinishedRead>>);

impl Terminal {
    /// Gives `None` unless a person can both see a question and answer it.
    pub fn open() -> Option<Self> {
        (io::stdin().is_terminal() && io::stderr().is_terminal()).then(|| Self(Arc::default()))
    }

    /// Waits until no other dialogue has the terminal, and shows `introduction`.
    ///
    /// What was typed before is discarded, so that it cannot answer a question that nobody has seen.
    pub async fn begin(&self, introduction: &str) -> Dialogue {
        let mut read = self.0.clone().lock_owned().await;
        let _ = tcflush(io::stdin(), QueueSelector::IFlush);
        read.take_if(|read| read.is_finished());
        let dialogue = Dialogue { read };
        dialogue.say(introduction);
        dialogue
    }
}

/// The terminal, held for one or more prompts. All text must already be printable.
pub struct Dialogue {
    read: OwnedMutexGuard<UnfinishedRead>,
}

impl Dialogue {
    pub fn say(&self, text: &str) {
        let _ = writeln!(io::stderr(), "{text}");
    }

    /// The next line without the space around it, or `None` at the end of the input.
    pub async fn ask(&mut self, prompt: &str) -> Option<String> {
        let _ = write!(io::stderr(), "{prompt} ");
        let read = self.read.get_or_insert_with(|| tokio::task::spawn_blocking(read_line));
        let line = read.await.ok().flatten();
        *self.read = None;
        if line.is_none() {
            self.say("");
        }
        line
    }
}

fn read_line() -> Option<String> {
    let mut line = Vec::new();
    io::stdin().lock().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).ok()?;
    line.ends_with(b"\n").then(|| String::from_utf8_lossy(&line).trim().to_owned())
}
