//! Asks the user before a change.

use std::io::{self, BufRead, Read, Write};

/// Asks on stderr. Anything but a yes is a no, and so is the end of stdin.
pub fn agrees(question: &str) -> io::Result<bool> {
    write!(io::stderr(), "{question} [y/N] ")?;
    let mut answer = Vec::new();
    io::stdin().lock().take(64).read_until(b'\n', &mut answer)?;
    Ok(matches!(&answer.trim_ascii().to_ascii_lowercase()[..], b"y" | b"yes"))
}
