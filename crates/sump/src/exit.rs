//! Exit codes, and the last words of a command that failed.

use std::io::{self, Write};
use std::process::ExitCode;

use sump_wire::text::printable;

/// How a command ended. The numbers are stable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Fine = 0,
    /// The tool reported an error, or a doctor or check found a problem.
    Problem = 1,
    /// Wrong usage or config.
    Usage = 2,
    /// The server or daemon failed, timed out or was busy.
    Failed = 3,
}

/// An error that the user's own input caused. Any other error exits as [`Exit::Failed`].
#[derive(Debug)]
struct Usage(String);

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// An error that exits as [`Exit::Usage`].
pub fn usage(problem: impl ToString) -> anyhow::Error {
    Usage(problem.to_string()).into()
}

/// The outcome of printing, for a command that has more to do or to say with its exit code. A reader
/// that has left, as `head` does, would otherwise end it there as [`Exit::Fine`].
pub fn even_if_unread(printed: io::Result<()>) -> io::Result<()> {
    match printed {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        printed => printed,
    }
}

/// Prints a command's error, if any, and gives its exit code.
pub fn report(outcome: anyhow::Result<Exit>) -> ExitCode {
    let exit = outcome.unwrap_or_else(|error| {
        // `sump tools | head` has not failed.
        if error
            .downcast_ref::<io::Error>()
            .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
        {
            return Exit::Fine;
        }
        let _ = writeln!(io::stderr(), "sump: {}", printable(&format!("{error:#}")));
        if error.is::<Usage>() { Exit::Usage } else { Exit::Failed }
    });
    ExitCode::from(exit as u8)
}
