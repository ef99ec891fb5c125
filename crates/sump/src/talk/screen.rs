//! Shows the assistant's replies and its progress.

use std::io::{self, IsTerminal, Write};

use sump_assistant::Reply;
use sump_wire::text::{cut, one_line, printable};

/// A line of progress that wraps could not be overwritten.
const PROGRESS_BYTES: usize = 78;
const CLEAR_LINE: &str = "\r\x1b[K";

pub struct Screen {
    json: bool,
    /// Whether the terminal's last line is progress, which the next text replaces.
    shows_progress: bool,
}

impl Screen {
    pub fn new(json: bool) -> Self {
        Self { json, shows_progress: false }
    }

    /// The reply's lines, safe for a terminal.
    pub fn format(&self, reply: &Reply) -> io::Result<String> {
        if self.json {
            return Ok(serde_json::to_string(reply)? + "\n");
        }
        let hint = reply.hint.as_ref().map(|hint| format!("{hint}\n")).unwrap_or_default();
        // A question comes last, where its answer is typed.
        let text = if reply.is_question() {
            format!("{hint}{}\n", reply.text)
        } else {
            format!("{}\n{hint}", reply.text)
        };
        Ok(printable(&text).into_owned())
    }

    pub fn print(&mut self, text: &str) -> io::Result<()> {
        self.clear_progress();
        let mut out = io::stdout().lock();
        out.write_all(text.as_bytes())?;
        out.flush()
    }

    pub fn progress(&mut self, text: &str) {
        if io::stderr().is_terminal() {
            let _ = write!(io::stderr(), "{CLEAR_LINE}{}", cut(&one_line(text), PROGRESS_BYTES));
            self.shows_progress = true;
        }
    }

    /// Something to know that is no reply, such as a warning.
    pub fn notice(&mut self, text: &str) {
        self.clear_progress();
        let _ = writeln!(io::stderr(), "sump: {}", printable(text));
    }

    fn clear_progress(&mut self) {
        if std::mem::take(&mut self.shows_progress) {
            let _ = write!(io::stderr(), "{CLEAR_LINE}");
        }
    }
}
