//! Hands entries from the serving thread to the thread that writes them.

use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use sump_core::config::HistoryConfig;
use sump_core::history::{Entry, RecordId, SAVE_TIMEOUT, Saved};
use sump_wire::secrets::Secrets;

use super::batch::SecretsByServer;
use super::prune::{Pruned, Waiting};
use super::queue::{Change, MAX_CHANGES, Queue};
use super::writer::{Bounds, Writer};
use crate::store::home::Home;

/// Entries gather at least this long, unless a call waits for them.
const MIN_GATHER: Duration = Duration::from_millis(20);

/// They gather this long after a full batch, and in proportion after a smaller one. That caps the
/// records at about 30,000 a second, so that a flood of calls loses records and not speed.
const MAX_GATHER: Duration = Duration::from_millis(500);

/// Pruning pauses after this long, if there is anything else to do.
const PRUNING_TURN: Duration = Duration::from_millis(100);

/// A writer with nothing to write still removes old calls, and tries again after an error.
const IDLE_PRUNE_EVERY: Duration = Duration::from_secs(3600);
const RETRY_EVERY: Duration = Duration::from_secs(1);

/// Records calls. Only [`History::close`] ever waits, and nothing is opened before the first call.
#[derive(Clone)]
pub struct History(Arc<Shared>);

struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    queue: Queue,
    secrets: Arc<SecretsByServer>,
    bounds: Bounds,
    thread: Thread,
    /// Here until the thread takes it.
    writer: Option<Writer>,
    saved: VecDeque<Saved>,
    waker: Option<Waker>,
    dropped: u64,
    problem: Option<String>,
}

enum Thread {
    NotStarted,
    Running,
    Closing,
    Ended,
}

impl History {
    /// `say` is told of each new problem, on another thread.
    pub fn new(home: &Home, say: impl Fn(&str) + Send + 'static) -> Self {
        let state = State {
            queue: Queue::default(),
            secrets: Arc::default(),
            bounds: Bounds::Stored,
            thread: Thread::NotStarted,
            writer: Some(Writer::new(home.history_file(), Box::new(say))),
            saved: VecDeque::new(),
            waker: None,
            dropped: 0,
            problem: None,
        };
        Self(Arc::new(Shared { state: Mutex::new(state), changed: Condvar::new() }))
    }

    /// Sets the daemon's bounds. They are stored with the next call, and every `wrap` follows them.
    pub fn set_bounds(&self, bounds: HistoryConfig) {
        self.0.state().bounds = Bounds::Shared(bounds);
    }

    /// Sets bounds for this process, in place of those that the daemon has stored.
    pub fn set_own_bounds(&self, bounds: HistoryConfig) {
        self.0.state().bounds = Bounds::Own(bounds);
    }

    pub fn set_secrets(&self, server: &str, secrets: Secrets) {
        Arc::make_mut(&mut self.0.state().secrets).insert(server.into(), secrets.into());
    }

    /// `now` is by the system's clock.
    pub fn record(&self, now: Instant, entry: Entry) {
        let confirmed = if let Entry::Confirmed(call) = &entry { Some(call.id) } else { None };
        let mut state = self.0.state();
        let before = (state.queue.is_empty(), state.queue.is_urgent());
        if state.queue.push(now, entry).is_err() {
            state.dropped += 1;
            state.report(confirmed, &Err("the disk does not keep up with the calls".into()));
        }
        if matches!(state.thread, Thread::NotStarted) {
            self.start(&mut state);
        } else if before != (state.queue.is_empty(), state.queue.is_urgent()) {
            drop(state);
            self.0.changed.notify_all();
        }
    }

    /// The next answer to an [`Entry::Confirmed`].
    pub fn poll_saved(&self, cx: &mut Context<'_>) -> Poll<Saved> {
        let mut state = self.0.state();
        if let Some(saved) = state.saved.pop_front() {
            return Poll::Ready(saved);
        }
        if !state.waker.as_ref().is_some_and(|waker| waker.will_wake(cx.waker())) {
            state.waker = Some(cx.waker().clone());
        }
        Poll::Pending
    }

    /// How many calls of this process could not be recorded.
    pub fn dropped(&self) -> u64 {
        self.0.state().dropped
    }

    /// Why the last write failed, if it did.
    pub fn problem(&self) -> Option<String> {
        self.0.state().problem.clone()
    }

    /// Writes what is left and closes the file. It does not wait long for a disk that is stuck, and
    /// says whether it has finished.
    pub fn close(&self) -> bool {
        let mut state = self.0.state();
        if matches!(state.thread, Thread::Running) {
            state.thread = Thread::Closing;
            self.0.changed.notify_all();
        }
        let waited = self.0.changed.wait_timeout_while(state, SAVE_TIMEOUT, |it| it.is_closing());
        !waited.unwrap_or_else(PoisonError::into_inner).0.is_closing()
    }

    /// If the system has no thread to give, the entries wait, and the next one tries again.
    fn start(&self, state: &mut State) {
        let shared = self.0.clone();
        match std::thread::Builder::new().name("sump-history".into()).spawn(move || shared.run()) {
            Ok(_) => state.thread = Thread::Running,
            Err(error) => state.problem = Some(format!("the history has no thread: {error}")),
        }
    }
}

impl State {
    fn report(&mut self, ids: impl IntoIterator<Item = RecordId>, outcome: &Result<(), String>) {
        self.saved.extend(ids.into_iter().map(|id| Saved { id, outcome: outcome.clone() }));
        if let Some(waker) = self.waker.take_if(|_| !self.saved.is_empty()) {
            waker.wake();
        }
    }

    fn waiting_after(&self, pruning: Duration) -> Waiting {
        if self.queue.has_confirmed() {
            Waiting::ConfirmedCall
        } else if pruning > PRUNING_TURN && (!self.queue.is_empty() || self.is_closing()) {
            Waiting::Records
        } else {
            Waiting::Nothing
        }
    }

    fn is_closing(&self) -> bool {
        matches!(self.thread, Thread::Closing)
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn run(&self) {
        let Some(mut writer) = self.state().writer.take() else { return };
        let (mut idle, mut gather) = (IDLE_PRUNE_EVERY, MIN_GATHER);
        // What a failed batch leaves for the next one, and the dropped records that the file knows of.
        let (mut changes, mut dropped_in_file) = (Vec::new(), 0);
        loop {
            let mut state = self.wait_for_batch(idle, gather);
            let new = state.queue.take();
            let (secrets, bounds, dropped) = (state.secrets.clone(), state.bounds, state.dropped);
            let is_last = state.is_closing();
            drop(state);
            let share = new.len().min(MAX_CHANGES) as f64 / MAX_CHANGES as f64;
            gather = MAX_GATHER.mul_f64(share).max(MIN_GATHER);
            changes =
                if changes.is_empty() { new } else { changes.into_iter().chain(new).collect() };

            let mut outcome = Ok(());
            if !changes.is_empty() || dropped > dropped_in_file {
                outcome = writer.write(&changes, &secrets, dropped - dropped_in_file);
                dropped_in_file = if outcome.is_ok() { dropped } else { dropped_in_file };
                changes = self.settle(changes, &outcome, &writer);
            }
            let pruning_since = Instant::now();
            let waiting = || self.state().waiting_after(pruning_since.elapsed());
            let pruned = outcome.and_then(|()| {
                if writer.has_file() { writer.prune(bounds, &waiting) } else { Ok(Pruned::All) }
            });
            idle = if pruned == Ok(Pruned::All) { IDLE_PRUNE_EVERY } else { RETRY_EVERY };
            self.set_problem(pruned.err(), &writer);
            if is_last {
                break;
            }
        }
        writer.close();
        self.state().thread = Thread::Ended;
        self.changed.notify_all();
    }

    fn wait_for_batch(&self, idle: Duration, gather: Duration) -> MutexGuard<'_, State> {
        let is_idle = |state: &mut State| state.queue.is_empty() && !state.is_closing();
        let waited = self.changed.wait_timeout_while(self.state(), idle, is_idle);
        let (state, _) = waited.unwrap_or_else(PoisonError::into_inner);
        let gathers = |state: &mut State| !state.queue.is_urgent() && !state.is_closing();
        let waited = self.changed.wait_timeout_while(state, gather, gathers);
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    /// Answers the confirmed calls of a batch and counts its losses. It gives back the ends of calls
    /// that are in the file, if they could not be written: without them those would seem to run on.
    fn settle(
        &self,
        changes: Vec<Change>,
        outcome: &Result<(), String>,
        writer: &Writer,
    ) -> Vec<Change> {
        let confirmed: Vec<_> =
            changes.iter().filter(|it| it.is_confirmed).map(|it| it.id).collect();
        self.state().report(confirmed, outcome);
        if outcome.is_ok() {
            return Vec::new();
        }
        let (known, lost): (Vec<_>, _) =
            changes.into_iter().partition(|it| writer.has_open_row(it));
        self.state().dropped += lost.iter().filter(|it| it.call.is_some()).count() as u64;
        let ends = known.into_iter().filter(|change| change.end.is_some());
        ends.map(|change| Change { is_confirmed: false, ..change }).collect()
    }

    fn set_problem(&self, problem: Option<String>, writer: &Writer) {
        let before = std::mem::replace(&mut self.state().problem, problem.clone());
        match problem {
            _ if problem == before => {}
            Some(problem) => (writer.say)(&format!("calls are not being recorded: {problem}")),
            None => (writer.say)("calls are being recorded again"),
        }
    }
}
