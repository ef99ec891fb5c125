//! Reads a server's stderr on a thread of its own, so that a stuck runtime cannot stop it.

use std::io::{self, PipeReader, PipeWriter};
use std::mem::MaybeUninit;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};

use super::{READ_BYTES, small_thread};
use crate::journal::Journal;

/// After a small read the thread naps. A server that logs line by line then pays for waking it
/// once per nap, not once per line.
const NAP: Duration = Duration::from_micros(500);
const SMALL_READ_BYTES: usize = 4 * 1024;

/// Dropping it ends the thread, even if a descendant that left keeps the pipe open.
pub struct Drain {
    pipe: Arc<Pipe>,
    _stop: PipeWriter,
}

struct Pipe {
    stderr: PipeReader,
    /// Its lock keeps the bytes in order when two threads read.
    buffer: Mutex<Box<[MaybeUninit<u8>]>>,
    journal: Arc<Journal>,
}

impl Drain {
    pub fn start(stderr: PipeReader, journal: Arc<Journal>) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&stderr, true)?;
        let (stopped, stop) = io::pipe()?;
        let pipe = Arc::new(Pipe {
            stderr,
            buffer: Mutex::new(Box::new_uninit_slice(READ_BYTES)),
            journal,
        });
        let shared = pipe.clone();
        small_thread("sump-stderr").spawn(move || shared.run(&stopped))?;
        Ok(Self { pipe, _stop: stop })
    }

    /// Brings the tail up to date with what is in the pipe now.
    pub fn catch_up(&self) {
        let mut waiting = rustix::io::ioctl_fionread(&self.pipe.stderr).unwrap_or(0);
        // It reads at least once, which waits out a read that the thread is in the middle of.
        while let Ok(read @ 1..) = self.pipe.read_once() {
            waiting = waiting.saturating_sub(read as u64);
            if waiting == 0 {
                return;
            }
        }
    }
}

impl Pipe {
    fn run(&self, stopped: &PipeReader) {
        loop {
            let mut watched = [&self.stderr, stopped].map(|fd| PollFd::new(fd, PollFlags::IN));
            if poll(&mut watched, None).is_ok() && !watched[1].revents().is_empty() {
                return;
            }
            match self.read_once() {
                Ok(0) => return,
                Ok(SMALL_READ_BYTES..) => {}
                Ok(_) | Err(_) => std::thread::sleep(NAP),
            }
        }
    }

    fn read_once(&self) -> io::Result<usize> {
        let mut buffer = self.buffer.lock().unwrap_or_else(PoisonError::into_inner);
        let (read, _) = rustix::io::read(&self.stderr, &mut buffer[..])?;
        self.journal.stderr(read);
        Ok(read.len())
    }
}
