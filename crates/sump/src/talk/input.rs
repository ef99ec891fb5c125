//! Reads sentences from a pipe, or from a terminal with line editing.
//!
//! A thread reads one line each time that it is asked to, so a terminal is in its usual mode while
//! a call runs, and Ctrl-C is then a signal.

use std::io::{self, BufRead, IsTerminal, Read};
use std::path::PathBuf;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, Mutex, PoisonError};

use rustix::termios::{OptionalActions, QueueSelector, Termios, tcflush, tcgetattr, tcsetattr};
use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{Context, Editor};
use sump_gateway::store::home::make_folder_for;
use sump_language::MAX_SENTENCE;
use sump_wire::text::{one_line, without_bom};
use tokio::sync::mpsc;

const PROMPT: &str = "> ";
const HISTORY_LINES: usize = 500;

/// Enough for the assistant to see that a line is too long, in any script.
const MAX_LINE_BYTES: u64 = 4 * (MAX_SENTENCE as u64 + 2);

pub struct Input {
    requests: SyncSender<()>,
    lines: mpsc::Receiver<Option<String>>,
    is_reading: bool,
    /// `None` unless lines are edited.
    draft: Option<Draft>,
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
        let mut editor: Editor<Draft, FileHistory> =
            Editor::with_config(config.history_ignore_space(true).build())?;
        let draft = Draft::default();
        editor.set_helper(Some(draft.clone()));
        // A chat works without its history, which a full disk may cost.
        let file = file.filter(|file| make_folder_for(file).is_ok());
        let _ = file.as_ref().map(|file| editor.load_history(file));
        let read = move || loop {
            match editor.readline(PROMPT) {
                Ok(line) => {
                    let _ = editor.add_history_entry(&line);
                    let _ = file.as_ref().map(|file| editor.append_history(file));
                    return Some(line);
                }
                Err(ReadlineError::Interrupted) => {}
                Err(_) => return None,
            }
        };
        Ok(Self::start(read, Some(draft)))
    }

    fn start(
        mut read: impl FnMut() -> Option<String> + Send + 'static,
        draft: Option<Draft>,
    ) -> Self {
        let usual_mode = draft.as_ref().and_then(|_| tcgetattr(io::stdin()).ok());
        let (requests, requested) = sync_channel(1);
        let (sender, lines) = mpsc::channel(1);
        std::thread::spawn(move || {
            while requested.recv().is_ok() && sender.blocking_send(read()).is_ok() {}
        });
        Self { requests, lines, is_reading: false, draft, usual_mode }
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
    pub fn discard_typed(&mut self) {
        // It fails if the input is no terminal. Otherwise the thread may already have read a line.
        if tcflush(io::stdin(), QueueSelector::IFlush).is_ok() && self.lines.try_recv().is_ok() {
            self.is_reading = false;
        }
    }

    /// What puts `text` on the screen. If a line is being edited, it is drawn again below.
    pub fn around(&self, text: String) -> String {
        let Some(draft) = self.draft.as_ref().filter(|_| self.is_reading) else { return text };
        format!("\r\x1b[K{text}{PROMPT}{}", draft.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// The line that is being edited, as it is drawn with the cursor in its place.
///
/// The editor has a printer of its own for text that comes meanwhile. With that printer, it stalls
/// on keys that arrive together, as they do over a network.
#[derive(Clone, Default)]
struct Draft(Arc<Mutex<String>>);

impl rustyline::hint::Hinter for Draft {
    type Hint = String;

    fn hint(&self, line: &str, cursor: usize, _: &Context<'_>) -> Option<String> {
        let back = "\x08".repeat(line[cursor..].chars().count());
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) =
            one_line(line).into_owned() + &back;
        None
    }
}

impl rustyline::completion::Completer for Draft {
    type Candidate = String;
}

impl rustyline::highlight::Highlighter for Draft {}
impl rustyline::validate::Validator for Draft {}
impl rustyline::Helper for Draft {}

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
