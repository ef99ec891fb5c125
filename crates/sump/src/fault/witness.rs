//! What a faulty server tells `sump check client` about its client.
//!
//! Each server process holds one connection, whose end shows the check that the process is gone.
//! The process exits when the check hangs up, so the check never has to signal a stranger's child.

use std::io::{self, Read, Write};
use std::os::unix::fs::FileTypeExt;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use crate::sys::pipe;

/// Something that the server saw, sent as one byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// It read a call of `echo`.
    Call,
    /// It wrote the reply to one, but for the last bytes: a client may kill it on reading those.
    Reply,
    /// The fault happened.
    Strike,
    /// It finished writing a flood.
    Flooded,
    /// The client closed its input while a flood stood still.
    Abandoned,
    /// It filled its own input, so that the client's next write blocks.
    Clogged,
    /// It sent a late reply after the client had moved on to the next call.
    Late,
    /// The client took that for the next call's reply.
    Mistaken,
}

pub struct Witness {
    pub path: PathBuf,
    socket: UnixStream,
}

impl Witness {
    pub fn connect(path: &Path) -> io::Result<Self> {
        let socket = UnixStream::connect(path)?;
        let mut from_check = socket.try_clone()?;
        std::thread::spawn(move || {
            let _ = from_check.read_exact(&mut [0]);
            std::process::exit(0)
        });
        Ok(Self { path: path.to_owned(), socket })
    }

    pub fn note(&self, event: Event) {
        let _ = (&self.socket).write_all(&[event as u8]);
    }
}

/// Fills this process's stdin with blank lines, as hours of unread requests would. That takes a
/// pipe, and Linux to open its other end.
pub fn clog_input() -> bool {
    let Ok(mut input) = pipe::open_stdin_for_writing() else { return false };
    if !input.metadata().is_ok_and(|input| input.file_type().is_fifo()) {
        return false;
    }
    for size in [4096, 1] {
        while input.write(&[b'\n'; 4096][..size]).is_ok() {}
    }
    true
}

/// Whether the client has closed this process's stdin.
pub fn input_is_closed() -> bool {
    pipe::is_hung_up(io::stdin())
}

/// Waits until the client has taken all that is on stdout, so that its next read begins with the next
/// write. A socket does not show that, so there is always a short pause as well.
pub fn wait_until_output_is_read() {
    const PAUSE: Duration = Duration::from_millis(20);
    const LONGEST_WAIT: Duration = Duration::from_secs(2);
    let began = Instant::now();
    loop {
        std::thread::sleep(PAUSE);
        if pipe::unread_bytes(io::stdout()).unwrap_or(0) == 0 || began.elapsed() > LONGEST_WAIT {
            return;
        }
    }
}
