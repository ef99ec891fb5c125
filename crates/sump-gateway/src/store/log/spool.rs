//! Lines on their way to something that may be slow or stuck. Adding to it never waits.

use std::io;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread::Builder;
use std::time::Duration;

use sump_client::internal::small_thread;

const ROOM_BYTES: usize = 1 << 20;

/// sump's own lines say why a server died, so a flood must not crowd them out.
const RESERVE_BYTES: usize = 64 * 1024;

/// Lines gather this long, so that a chatty server costs few writes.
const GATHER: Duration = Duration::from_millis(5);

type Sink = Box<dyn FnMut(&[u8]) -> io::Result<()> + Send>;

/// Its thread starts with the first line, and ends once the spool is dropped and empty.
pub struct Spool(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
    thread: fn() -> Builder,
}

#[derive(Default)]
struct State {
    /// Here until the thread takes it.
    sink: Option<Sink>,
    has_thread: bool,
    lines: Vec<u8>,
    writing: bool,
    /// Somebody waits for the lines to be written, so they no longer gather.
    hurried: bool,
    closed: bool,
    dropped: u64,
    /// How many of the dropped lines the log has mentioned.
    mentioned: u64,
}

fn count_lines(text: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', text).count() as u64
}

impl Spool {
    pub fn new(sink: impl FnMut(&[u8]) -> io::Result<()> + Send + 'static) -> Self {
        Self::with_thread(sink, || small_thread("sump-log"))
    }

    fn with_thread(
        sink: impl FnMut(&[u8]) -> io::Result<()> + Send + 'static,
        thread: fn() -> Builder,
    ) -> Self {
        let state = Mutex::new(State { sink: Some(Box::new(sink)), ..State::default() });
        Self(Arc::new(Shared { state, changed: Condvar::new(), thread }))
    }

    /// Adds each line of `text` after `stamp` and `label`, or counts it as dropped.
    pub fn add(&self, stamp: &str, label: &str, text: &[u8], urgent: bool) {
        let state = &mut *self.0.state();
        self.start_thread(state);
        let room = ROOM_BYTES + if urgent { RESERVE_BYTES } else { 0 };
        if state.lines.len() >= room {
            state.dropped += count_lines(text) + 1;
            return;
        }
        let was_idle = state.lines.is_empty() && !state.writing;
        let unmentioned = state.dropped - std::mem::replace(&mut state.mentioned, state.dropped);
        if unmentioned > 0 {
            let note = format!(
                "{stamp}sump: dropped {unmentioned} lines that could not be written in time\n"
            );
            state.lines.extend_from_slice(note.as_bytes());
        }
        let mut start = 0;
        for end in memchr::memchr_iter(b'\n', text).chain([text.len()]) {
            if state.lines.len() >= room {
                state.dropped += count_lines(&text[start..]) + 1;
                break;
            }
            for part in [stamp.as_bytes(), label.as_bytes(), &text[start..end], b"\n"] {
                state.lines.extend_from_slice(part);
            }
            start = end + 1;
        }
        if was_idle {
            self.0.changed.notify_all();
        }
    }

    /// Without a thread the spool fills up and drops lines, as with a stuck disk. A shortage of
    /// threads may pass, so each line and each flush tries again.
    fn start_thread(&self, state: &mut State) {
        if !state.has_thread {
            let shared = self.0.clone();
            state.has_thread = (self.0.thread)().spawn(move || shared.run()).is_ok();
        }
    }

    pub fn dropped(&self) -> u64 {
        self.0.state().dropped
    }

    /// Waits until all is written, but no longer than `timeout`.
    pub fn flush(&self, timeout: Duration) {
        let mut state = self.0.state();
        if !state.lines.is_empty() {
            self.start_thread(&mut state);
        }
        state.hurried = true;
        self.0.changed.notify_all();
        let busy = |state: &mut State| state.writing || !state.lines.is_empty();
        drop(self.0.changed.wait_timeout_while(state, timeout, busy));
    }
}

impl Drop for Spool {
    fn drop(&mut self) {
        self.0.state().closed = true;
        self.0.changed.notify_all();
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn run(&self) {
        let Some(mut sink) = self.state().sink.take() else { return };
        loop {
            let idle = |state: &mut State| state.lines.is_empty() && !state.closed;
            let state = self.changed.wait_while(self.state(), idle);
            let gathers = |state: &mut State| !state.hurried && state.lines.len() < ROOM_BYTES / 4;
            let state = state.unwrap_or_else(PoisonError::into_inner);
            let gathered = self.changed.wait_timeout_while(state, GATHER, gathers);
            let mut state = gathered.unwrap_or_else(PoisonError::into_inner).0;
            let lines = std::mem::take(&mut state.lines);
            if lines.is_empty() {
                return;
            }
            state.writing = true;
            drop(state);
            let lost = sink(&lines).map_or_else(|_| count_lines(&lines), |()| 0);
            let mut state = self.state();
            state.writing = false;
            state.dropped += lost;
            self.changed.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};
    use std::sync::mpsc::sync_channel;

    use super::*;

    #[test]
    fn no_line_is_lost_to_a_thread_that_once_could_not_start() {
        static HAS_FAILED: AtomicBool = AtomicBool::new(false);
        // No system has room for the first stack.
        let thread = || {
            let bits = if HAS_FAILED.swap(true, Ordering::Relaxed) { 17 } else { 60 };
            Builder::new().stack_size(1 << bits)
        };
        let (sender, written) = sync_channel(2);
        let sink = move |lines: &[u8]| sender.send(lines.to_vec()).map_err(io::Error::other);
        let spool = Spool::with_thread(sink, thread);
        spool.add("", "", b"one", false);
        assert!(!spool.0.state().has_thread);
        spool.add("", "", b"two", false);
        drop(spool);
        assert_eq!(written.into_iter().flatten().collect::<Vec<_>>(), b"one\ntwo\n");
    }

    #[test]
    fn a_stuck_sink_costs_lines_that_are_counted_and_mentioned() {
        let (sender, written) = sync_channel(0);
        let spool = Spool::new(move |lines| sender.send(lines.to_vec()).map_err(io::Error::other));
        (0..10_000).for_each(|_| spool.add("", "", &[b'x'; 999], false));
        let dropped = spool.dropped();
        spool.add("", "sump: ", b"the cause", true);
        drop(spool);
        let log = String::from_utf8(written.into_iter().flatten().collect()).unwrap();
        assert!(log.len() < 3 * ROOM_BYTES && log.ends_with("sump: the cause\n"));
        assert_eq!(
            log.lines().filter(|line| line.starts_with('x')).count() as u64,
            10_000 - dropped
        );
        let mentioned = log.lines().filter_map(|line| line.strip_prefix("sump: dropped "));
        let mentioned =
            mentioned.map(|rest| rest.split(' ').next().unwrap().parse::<u64>().unwrap());
        assert_eq!(mentioned.sum::<u64>(), dropped);
    }
}
