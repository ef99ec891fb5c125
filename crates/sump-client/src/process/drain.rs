//! Reads a server's stderr on a thread of its own, so that a stuck runtime cannot stop it.

use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use crate::journal::Journal;
use crate::sys::pipe::{self, READ_BYTES};

/// After a small read the thread sleeps this long. A server that logs line by line then pays for
/// waking it once for many lines.
const PAUSE: Duration = Duration::from_micros(500);
const SMALL_READ_BYTES: usize = 4 * 1024;

/// Dropping it ends the [`Reader`], even if a descendant that left keeps the pipe open.
pub struct Drain {
    pipe: Arc<Pipe>,
    _stop: PipeWriter,
}

/// The thread's side of a [`Drain`].
pub struct Reader {
    pipe: Arc<Pipe>,
    stopped: PipeReader,
}

struct Pipe {
    stderr: PipeReader,
    /// Its lock keeps the bytes in order when two threads read.
    buffer: Mutex<Vec<u8>>,
    /// The serving thread waits for that lock, which a flood would otherwise win every time.
    catching_up: AtomicBool,
    journal: Arc<Journal>,
}

impl Drain {
    pub fn new(stderr: PipeReader, journal: Arc<Journal>) -> io::Result<(Self, Reader)> {
        pipe::set_nonblocking(&stderr)?;
        let (stopped, stop) = io::pipe()?;
        let buffer = Mutex::new(Vec::with_capacity(READ_BYTES));
        let pipe = Arc::new(Pipe { stderr, buffer, catching_up: false.into(), journal });
        Ok((Self { pipe: pipe.clone(), _stop: stop }, Reader { pipe, stopped }))
    }

    /// Brings the tail up to date with what is in the pipe now.
    pub fn catch_up(&self) {
        self.pipe.catching_up.store(true, Ordering::Relaxed);
        let mut waiting = pipe::unread_bytes(&self.pipe.stderr);
        // It reads at least once, which waits out a read that the thread is in the middle of.
        while let Ok(read @ 1..) = self.pipe.read_once() {
            waiting = waiting.saturating_sub(read);
            if waiting == 0 {
                break;
            }
        }
        self.pipe.catching_up.store(false, Ordering::Relaxed);
    }
}

impl Reader {
    /// Reads until stderr closes or the drain is dropped.
    pub fn run(self) {
        while let [_, false] = pipe::wait_readable([self.pipe.stderr.as_fd(), self.stopped.as_fd()])
        {
            match self.pipe.read_once() {
                Ok(0) => return,
                Ok(SMALL_READ_BYTES..) if !self.pipe.catching_up.load(Ordering::Relaxed) => {}
                Ok(_) | Err(_) => std::thread::sleep(PAUSE),
            }
        }
    }
}

impl Pipe {
    fn read_once(&self) -> io::Result<usize> {
        let mut buffer = self.buffer.lock().unwrap_or_else(PoisonError::into_inner);
        buffer.clear();
        let read = pipe::read_onto(&self.stderr, &mut buffer)?;
        self.journal.stderr(&buffer);
        Ok(read)
    }
}
