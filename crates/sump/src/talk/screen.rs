//! Shows the assistant's replies and its progress.

use std::io::{self, IsTerminal, Write};

use sump_assistant::Reply;
use sump_language::MAX_SENTENCE;
use sump_wire::text::{cut, one_line, printable};

/// A line of progress that wraps could not be overwritten.
const PROGRESS_BYTES: usize = 78;
/// Any sentence that the assistant takes fits, in any script.
const MAX_HEARD_BYTES: usize = 4 * MAX_SENTENCE;
const CLEAR_LINE: &str = "\r\x1b[K";

pub struct Screen {
    json: bool,
    /// Whether the terminal's last line is progress, which the next text replaces.
    shows_progress: bool,
    /// The transcript that the next reply answers, for its JSON.
    heard: Option<String>,
}

impl Screen {
    pub fn new(json: bool) -> Self {
        Self { json, shows_progress: false, heard: None }
    }

    /// The reply's lines, safe for a terminal.
    pub fn format(&mut self, reply: &Reply) -> io::Result<String> {
        if self.json {
            let mut line = serde_json::to_value(reply)?;
            if let Some(heard) = self.heard.take_if(|_| !reply.is_late) {
                line["heard"] = heard.into();
            }
            return Ok(format!("{line}\n"));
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
        self.status(&format!("sump: {text}"));
    }

    /// Shows the transcript that the next reply answers.
    pub fn heard(&mut self, transcript: &str) {
        let transcript = cut(transcript, MAX_HEARD_BYTES);
        if self.json {
            self.heard = Some(transcript.into());
        } else if !transcript.is_empty() {
            self.status(&format!("Heard: {}", one_line(&transcript)));
        }
    }

    /// What the voice is doing. It stays on the screen, so that it erases nothing that is typed.
    pub fn status(&mut self, text: &str) {
        self.clear_progress();
        let _ = writeln!(io::stderr(), "{}", printable(text));
    }

    fn clear_progress(&mut self) {
        if std::mem::take(&mut self.shows_progress) {
            let _ = write!(io::stderr(), "{CLEAR_LINE}");
        }
    }
}
