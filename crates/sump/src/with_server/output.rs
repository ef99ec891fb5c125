//! What a command prints once its server has answered.

use std::io::{self, IsTerminal, Write};

use anyhow::Context;
use serde_json::json;
use sump_client::Error;
use sump_wire::text::printable;

use crate::exit::{Exit, even_if_unread};

/// What a command prints, and how it exits.
pub struct Output {
    pub stdout: Vec<u8>,
    /// It is printed last, where a person looks. Its control characters are spelled out.
    pub stderr: String,
    pub exit: Exit,
}

impl Output {
    /// For text that sump has laid out, and made safe.
    pub fn fine(stdout: impl Into<Vec<u8>>) -> Self {
        Self { stdout: stdout.into(), stderr: String::new(), exit: Exit::Fine }
    }

    /// For a server's own text. A file or a pipe gets it as it is, and a terminal gets its control
    /// characters spelled out.
    pub fn verbatim(text: String) -> Self {
        Self::fine(if io::stdout().is_terminal() { printable(&text).into_owned() } else { text })
    }

    /// For a request about `what` that failed. The server's own error is a problem to report, and
    /// any other stays an error.
    pub fn refusal(error: Error, what: &str, json: bool) -> anyhow::Result<Self> {
        let error = match error {
            Error::Rpc(error) if !error.is_sumps() => error,
            error => return Err(error.into()),
        };
        let stdout = if json { line(json!({"error": error})) } else { String::new() };
        let mut output = Self { exit: Exit::Problem, ..Self::verbatim(stdout) };
        output.note(&format!("{what}: {error}"));
        Ok(output)
    }

    /// Notes what went wrong in sump itself, which fails the command.
    pub fn with_problems(mut self, problems: &[String]) -> Self {
        for problem in problems {
            self.note(problem);
            self.exit = Exit::Failed;
        }
        self
    }

    /// Adds a line of sump's own to stderr.
    pub fn note(&mut self, note: &str) {
        self.stderr.extend(["sump: ", note, "\n"]);
    }

    pub(super) fn print(self) -> anyhow::Result<Exit> {
        let mut out = io::stdout();
        let printed = out.write_all(&self.stdout).and_then(|()| out.flush());
        let _ = io::stderr().write_all(printable(&self.stderr).as_bytes());
        even_if_unread(printed).context("cannot write the result")?;
        Ok(self.exit)
    }
}

/// `text` with one line end.
pub fn line(text: impl ToString) -> String {
    let text = text.to_string();
    if text.ends_with('\n') { text } else { text + "\n" }
}
