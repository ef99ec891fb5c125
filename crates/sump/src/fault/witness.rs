//! What a faulty server tells `sump check client` about its client.
//!
//! Each server process holds one connection, whose end shows the check that the process is gone.
//! The process exits when the check hangs up, so the check never has to signal a stranger's child.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;

/// Something that the server saw, sent as one byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// It read a call of `echo`.
    Call,
    /// It wrote the reply to one, but for the last bytes: a client may kill it on reading those.
    Reply,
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
        let mut lifeline = socket.try_clone()?;
        std::thread::spawn(move || {
            let _ = lifeline.read_exact(&mut [0]);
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
    let mut options = File::options();
    options.write(true).custom_flags(OFlags::NONBLOCK.bits() as i32);
    let Ok(mut input) = options.open("/proc/self/fd/0") else { return false };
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
    let stdin = io::stdin();
    let mut watched = [PollFd::new(&stdin, PollFlags::IN)];
    let looked = poll(&mut watched, Some(&Timespec::default()));
    looked.is_ok() && watched[0].revents().contains(PollFlags::HUP)
}
