//! The bulk that faults write.

use std::io::{self, BufWriter, Write};

/// Log lines of 128 bytes, which fill a pipe to its last byte.
pub fn log_lines(out: impl Write, size: usize) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(4096, out);
    for number in 1..=size.div_ceil(128) {
        writeln!(out, "{:.<127}", format!("DEBUG polled the bridge, line {number} "))?;
    }
    out.flush()
}

/// Every byte value in turn: NULs, escapes, line ends and broken UTF-8.
pub fn binary(mut out: impl Write, size: usize) -> io::Result<()> {
    let page: [u8; 4096] = std::array::from_fn(|index| index as u8);
    (0..size.div_ceil(page.len())).try_for_each(|_| out.write_all(&page))
}

/// One run of letters, which is also valid inside a JSON string.
pub fn letters(mut out: impl Write, size: usize) -> io::Result<()> {
    static RUN: [u8; 1 << 14] = [b'x'; _];
    (0..size)
        .step_by(RUN.len())
        .try_for_each(|done| out.write_all(&RUN[..RUN.len().min(size - done)]))
}

/// Log notifications of about 200 bytes.
pub fn notifications(mut out: impl Write, size: usize) -> io::Result<()> {
    (1..=size.div_ceil(200)).try_for_each(|number| {
        let data = format!("polled the bridge, notification {number} ");
        let params = format!(r#"{{"level":"info","data":"{data:.<113}"}}"#);
        writeln!(out, r#"{{"jsonrpc":"2.0","method":"notifications/message","params":{params}}}"#)
    })
}

/// What a stray `print` leaves: prose, and JSON that is no message.
pub fn stray_text(mut out: impl Write) -> io::Result<()> {
    out.write_all(b"Connected to the bridge\n{\"lights\": 12}\n")
}
