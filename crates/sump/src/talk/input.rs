//! Reads sentences from a pipe, or from a terminal with line editing.
//!
//! A thread reads one line each time that it is asked to, so a terminal is in its usual mode while
//! a call runs, and Ctrl-C is then a signal.

use std::io::{self, BufRead, IsTerminal, Read};
use std::path::PathBuf;
use std::sync::mpsc::{SyncSender, sync_channel};

use rustix::termios::{OptionalActions, QueueSelector, Termios, tcflush, tcgetattr, tcsetattr};
use rustyline::error::ReadlineError;
use rustyline::{DefaultEditor, ExternalPrinter};
use sump_gateway::store::home::make_folder_for;
use sump_language::MAX_SENTENCE;
use sump_wire::text::without_bom;
use tokio::sync::mpsc;

const HISTORY_LINES: usize = 500;

/// Enough for the assistant to see that a line is too long, in any script.
const MAX_LINE_BYTES: u64 = 4 * (MAX_SENTENCE as u64 + 2);

pub struct Input {
    requests: SyncSender<()>,
    lines: mpsc::Receiver<Option<String>>,
    is_reading: bool,
    /// Prints above the line that is being edited.
    printer: Option<Box<dyn ExternalPrinter + Send>>,
    /// The terminal's mode, to put back if the program ends in the middle of a line.
    usual_mode: Option<Termios>,
}

impl Input {
    /// Lines as they come, with no prompt.
    pub fn plain() -> Self {
        Self::start(read_line, None)
    }

    /// As [`plain`](Self::plain), but a terminal gets a prompt, editing, and the history in `file`.
    pub fn editing(file: Option<PathBuf>) -> anyhow::Result<Self> {
        if !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
            return Ok(Self::plain());
        }
        let config = rustyline::Config::builder().max_history_size(HISTORY_LINES)?;
        let mut editor = DefaultEditor::with_config(config.history_ignore_space(true).build())?;
        let printer = editor.create_external_printer().ok();
        // A chat works without its history, which a full disk may cost.
        let file = file.filter(|file| make_folder_for(file).is_ok());
        let _ = file.as_ref().map(|file| editor.load_history(file));
        let read = move || loop {
            match editor.readline("> ") {
                Ok(line) => {
                    let _ = editor.add_history_entry(&line);
                    let _ = file.as_ref().map(|file| editor.append_history(file));
                    return Some(line);
                }
                Err(ReadlineError::Interrupted) => {}
                Err(_) => return None,
            }
        };
        Ok(Self::start(read, printer.map(|it| Box::new(it) as _)))
    }

    fn start(
        mut read: impl FnMut() -> Option<String> + Send + 'static,
        printer: Option<Box<dyn ExternalPrinter + Send>>,
    ) -> Self {
        let usual_mode = printer.as_ref().and_then(|_| tcgetattr(io::stdin()).ok());
        let (requests, requested) = sync_channel(1);
        let (sender, lines) = mpsc::channel(1);
        std::thread::spawn(move || {
            while requested.recv().is_ok() && sender.blocking_send(read()).is_ok() {}
        });
        Self { requests, lines, is_reading: false, printer, usual_mode }
    }

    /// The next line, or `None` at the end. No line is lost if this future is dropped.
    pub async fn next(&mut self) -> Option<String> {
        if !std::mem::replace(&mut self.is_reading, true) {
            self.requests.send(()).ok()?;
        }
        let line = self.lines.recv().await.flatten();
        self.is_reading = false;
        line
    }

    /// Drops what has been typed so far, so that only what follows a question can answer it.
    pub fn discard_typed(&self) {
        let _ = tcflush(io::stdin(), QueueSelector::IFlush);
    }

    /// Prints `text` if a line is being edited, and says whether it did.
    pub fn print_above(&mut self, text: &str) -> bool {
        let printer = self.printer.as_mut().filter(|_| self.is_reading);
        printer.is_some_and(|printer| printer.print(text.into()).is_ok())
    }
}

impl Drop for Input {
    fn drop(&mut self) {
        if let Some(mode) = self.usual_mode.as_ref().filter(|_| self.is_reading) {
            let _ = tcsetattr(io::stdin(), OptionalActions::Now, mode);
        }
    }
}

fn read_line() -> Option<String> {
    let mut stdin = io::stdin().lock();
    let mut line = Vec::new();
    stdin.by_ref().take(MAX_LINE_BYTES).read_until(b'\n', &mut line).ok().filter(|it| *it > 0)?;
    if line.len() as u64 == MAX_LINE_BYTES && !line.ends_with(b"\n") {
        stdin.skip_until(b'\n').ok()?;
    }
    let line = String::from_utf8_lossy(without_bom(&line[..]));
    Some(line.trim_end_matches(['\r', '\n']).to_owned())
}
