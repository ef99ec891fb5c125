//! Starting and stopping processes, and what becomes of the calls when one ends.

use std::time::{Duration, Instant};

use super::calls::Hold;
use super::ids::WireId;
use super::opening::Opening;
use super::{Action, Opener, Report, Run, Signal, Supervisor};
use crate::failure::{Exit, Failure, FailureKind};
use crate::status::State;

const FIRST_BACKOFF: Duration = Duration::from_millis(250);
const LONGEST_BACKOFF: Duration = Duration::from_secs(30);

/// A process that closes stdout is usually about to say why and exit. Killing it at once would
/// put SIGKILL in the place of its own status.
const EXIT_GRACE: Duration = Duration::from_millis(200);

/// What the client wants of the server.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Serving,
    /// Its input has ended.
    Finishing,
    /// Stopped until a restart.
    Stopped,
    Closing,
    Closed,
}

impl Mode {
    pub fn starts_processes(self) -> bool {
        matches!(self, Self::Serving | Self::Finishing)
    }
}

/// Who asked for a restart.
#[derive(Clone, Copy)]
pub(super) enum Restarter {
    User,
    /// The key `watch`, since one of its files changed.
    Watch,
}

pub(super) enum ProcessState {
    Down,
    Spawning,
    /// `start_timeout` runs from `since`, once the process has something to answer.
    Starting {
        since: Option<Instant>,
        opening: Opening,
    },
    Ready,
    /// At `until` the signal `next` is sent. If none is left, sump stops waiting for the process.
    /// `opening` is how far the process had got, if it never became ready.
    Stopping {
        cause: Cause,
        next: Option<Signal>,
        until: Instant,
        opening: Option<Opening>,
    },
}

/// Why a process ends.
#[derive(Clone)]
pub(super) enum Cause {
    Exited,
    ClosedStdout,
    /// It did not read, or did not answer a probe.
    Stuck(Failure),
    /// It took too long to start or refused the opening. A second try would go no better.
    NotReady(Failure),
    Unused,
    /// The client's input ended and its calls are done.
    Finished,
    /// The user stopped or restarted it, or sump is shutting down.
    Requested,
}

#[derive(Default)]
pub(super) struct Failures {
    pub failures_in_a_row: u32,
    pub last_failure: Option<Failure>,
    pub retry_at: Option<Instant>,
    pub restarts: u64,
    /// A process is asked for, though no call may be queued.
    pub wanted: bool,
    /// The next process takes the place of one that failed or was restarted.
    replaces: bool,
    /// Why the client's state in a ready process was lost, until the client is told.
    pub lost: Option<String>,
}

impl Failures {
    pub fn on_answer(&mut self) {
        self.failures_in_a_row = 0;
        self.retry_at = None;
    }

    fn on_failure(&mut self, now: Instant, failure: &Failure) {
        self.failures_in_a_row = self.failures_in_a_row.saturating_add(1);
        let pause = |doublings: u32| (FIRST_BACKOFF * (1 << doublings.min(8))).min(LONGEST_BACKOFF);
        self.retry_at = self.failures_in_a_row.checked_sub(2).map(|times| now + pause(times));
        self.last_failure = Some(failure.clone());
        self.replaces = true;
    }
}

impl Supervisor {
    /// Does whatever the last event has made possible.
    pub(super) fn advance(&mut self, now: Instant) {
        if self.restart_is_due {
            self.restart_after_calls(now);
        }
        if self.takes_calls() {
            self.dispatch(now);
        }
        if self.mode == Mode::Finishing && !self.has_work() {
            self.mode = Mode::Closing;
            self.begin_stop(now, Cause::Finished);
        }
        if !self.mode.starts_processes() && (!self.queue.is_empty() || self.failures.wanted) {
            self.give_up(&self.stopped());
        }
        if let ProcessState::Down = self.process {
            self.advance_without_process(now);
        }
    }

    fn advance_without_process(&mut self, now: Instant) {
        let state = self.state(now);
        let last = || self.failures.last_failure.clone().unwrap_or_else(|| self.stopped());
        let refusal = match state {
            State::Stopped => self.stopped(),
            State::Failed => last().advise("Restarts are off, so it stays down."),
            State::Backoff => {
                let pause = self.failures.retry_at.map_or(0.0, |at| (at - now).as_secs_f64());
                last().advise(&format!("It keeps failing; a call after {pause:.1}s tries again."))
            }
            State::Idle | State::Starting | State::Ready | State::Stopping | State::NeedsLogin => {
                return self.start_if_needed(now);
            }
        };
        if state != State::Backoff {
            self.queue.extend(self.parked.drain(..));
        }
        self.give_up(&refusal);
        if self.mode == Mode::Closing {
            self.mode = Mode::Closed;
            self.report(Report::Closed);
        } else if self.mode == Mode::Finishing {
            self.advance(now);
        }
    }

    fn start_if_needed(&mut self, now: Instant) {
        // Neither a notification nor a change of settings is worth a process.
        while let Some(next) = self.queue.pop_front() {
            if next.is_call() && !self.answer_for_server(&next.message) {
                self.queue.push_front(next);
                break;
            }
            self.stop_holding(&next.message);
            self.setup.remember_notification(&next.message);
        }
        if self.failures.wanted || !self.queue.is_empty() {
            self.process = ProcessState::Spawning;
            self.actions.push_back(Action::Spawn);
        } else if self.mode == Mode::Finishing {
            self.advance(now);
        }
    }

    fn stopped(&self) -> Failure {
        let (cause, advice) = match self.mode {
            Mode::Serving | Mode::Finishing => match self.restarted_by {
                Restarter::User => ("was restarted by the user", "Call it again."),
                Restarter::Watch => ("was restarted, as its files changed", "Call it again."),
            },
            Mode::Stopped => return Failure::stopped_by_user(&self.settings.name),
            Mode::Closing | Mode::Closed => ("was shut down", "Start it anew to use it again."),
        };
        self.failure(FailureKind::Stopped, cause).advise(advice)
    }

    /// Fails all that waits for a process.
    fn give_up(&mut self, failure: &Failure) {
        self.fail_queue(failure);
        if std::mem::take(&mut self.failures.wanted) {
            self.report(Report::Unavailable(Box::new(failure.clone())));
        }
    }

    pub(super) fn on_start(&mut self) {
        match self.process {
            ProcessState::Ready => self.report(Report::Ready(self.run.greeting.clone())),
            ProcessState::Down
            | ProcessState::Spawning
            | ProcessState::Starting { .. }
            | ProcessState::Stopping { .. } => {
                self.failures.wanted = true;
            }
        }
    }

    pub(super) fn on_input_ended(&mut self, now: Instant) {
        match self.mode {
            Mode::Serving => self.mode = Mode::Finishing,
            Mode::Stopped => self.mode = Mode::Closing,
            Mode::Finishing | Mode::Closing | Mode::Closed => {}
        }
        self.end_asks(now, "the client has gone");
    }

    pub(super) fn on_restart(&mut self, now: Instant, by: Restarter) {
        if let Mode::Serving | Mode::Stopped = self.mode {
            self.restarted_by = by;
            self.mode = Mode::Serving;
            self.failures.on_answer();
            self.failures.wanted = true;
            self.failures.replaces |= self.run.pid.is_some();
            self.begin_stop(now, Cause::Requested);
        }
    }

    fn restart_after_calls(&mut self, now: Instant) {
        let must_restart = match self.process {
            // What became of the start or the stop must be known first.
            ProcessState::Spawning | ProcessState::Stopping { .. } => return,
            _ if self.sent.values().any(|sent| sent.hold == Hold::Slot) => return,
            ProcessState::Down => self.is_failing(),
            ProcessState::Starting { .. } | ProcessState::Ready => true,
        };
        self.restart_is_due = false;
        if must_restart && self.mode == Mode::Serving {
            self.on_restart(now, Restarter::Watch);
        }
    }

    pub(super) fn on_stop(&mut self, now: Instant, mode: Mode) {
        if self.mode == Mode::Serving || (mode == Mode::Closing && self.mode != Mode::Closed) {
            self.mode = mode;
            self.begin_stop(now, Cause::Requested);
        }
    }

    pub(super) fn on_spawned(&mut self, now: Instant, outcome: Result<u32, String>) {
        match outcome {
            Ok(pid) => {
                self.failures.restarts += u64::from(std::mem::take(&mut self.failures.replaces));
                // If this process fails under `wrap`, the next one starts only for a call.
                self.failures.wanted &= matches!(self.settings.opener, Opener::Sump(_));
                self.run = Run { pid: Some(pid), started_at: Some(now), ..Run::default() };
                self.note(format!("started process {pid}"));
                self.open(now);
                if !self.mode.starts_processes() {
                    self.begin_stop(now, Cause::Requested);
                }
            }
            Err(problem) => {
                self.process = ProcessState::Down;
                self.note(&problem);
                let failure = self.failure(FailureKind::StartFailed, problem);
                let failure = failure.advise("Check its command and working directory.");
                self.failures.on_failure(now, &failure);
                self.give_up(&failure);
            }
        }
    }

    pub(super) fn begin_stop(&mut self, now: Instant, cause: Cause) {
        let opening = match &self.process {
            ProcessState::Down | ProcessState::Spawning | ProcessState::Stopping { .. } => return,
            ProcessState::Starting { opening, .. } => Some(opening.clone()),
            ProcessState::Ready => None,
        };
        let step = self.settings.limits.stop_timeout;
        let (close, pause, next) = match &cause {
            // Its stdin stays open. Closing it could make the process exit, and hide the real cause.
            Cause::Exited | Cause::ClosedStdout => (None, EXIT_GRACE.min(step), Signal::Kill),
            // A process that does not read would never see the end of its input.
            Cause::Stuck(_) | Cause::NotReady(_) => {
                (Some(Action::TakeBack), Duration::ZERO, Signal::Terminate)
            }
            Cause::Requested => (Some(Action::TakeBack), step, Signal::Terminate),
            Cause::Unused | Cause::Finished => (Some(Action::CloseStdin), step, Signal::Terminate),
        };
        if opening.is_none() {
            self.report(Report::Down);
        }
        self.actions.extend(close);
        self.process =
            ProcessState::Stopping { cause, next: Some(next), until: now + pause, opening };
        self.wake_by(now + pause);
    }

    pub(super) fn tick_stopping(&mut self, now: Instant) {
        let ProcessState::Stopping { next, until, .. } = &mut self.process else { return };
        if *until <= now {
            self.actions.push_back(next.map_or(Action::Abandon, Action::Signal));
            *next = (*next == Some(Signal::Terminate)).then_some(Signal::Kill);
            *until = now + self.settings.limits.stop_timeout;
        }
        let until = *until;
        self.wake_by(until);
    }

    /// Where the cause is known, callers need not wait for the process to go.
    pub(super) fn on_took_back(&mut self, read: u64) {
        let ProcessState::Stopping { cause, .. } = &self.process else { return };
        match cause.clone() {
            Cause::Stuck(failure) => self.settle_sent(&failure, read),
            Cause::NotReady(failure) => {
                self.settle_sent(&failure, read);
                self.give_up(&failure);
            }
            Cause::Requested => self.settle_sent(&self.stopped(), read),
            Cause::Exited | Cause::ClosedStdout | Cause::Unused | Cause::Finished => {}
        }
    }

    pub(super) fn on_ended(&mut self, now: Instant, mut exit: Option<Exit>, read: u64) {
        let (cause, opening) = match std::mem::replace(&mut self.process, ProcessState::Down) {
            ProcessState::Down | ProcessState::Spawning => return,
            ProcessState::Starting { opening, .. } => (Cause::Exited, Some(opening)),
            ProcessState::Stopping { cause, opening, next, .. } => {
                // sump's own SIGKILL says nothing about the server.
                exit = exit.filter(|exit| next.is_some() || *exit != Exit::Signal(9));
                (cause, opening)
            }
            ProcessState::Ready => {
                self.report(Report::Down);
                (Cause::Exited, None)
            }
        };
        let by_itself = matches!(cause, Cause::Exited | Cause::ClosedStdout);
        let failure = self.explain_end(&cause, exit, opening.is_none());
        self.note(match cause {
            Cause::Unused => "stopped, being unused",
            _ => failure.cause(),
        });
        self.settle_sent(&failure, read);
        for sent in std::mem::take(&mut self.sent).into_values() {
            if let Hold::SlotUntil(_) = sent.hold {
                self.report(Report::Released(sent.id));
            }
        }
        self.slots_taken = 0;
        self.end_asks(now, "the server has ended");
        self.run = Run::default();
        if opening.is_none() && !matches!(cause, Cause::Unused) {
            self.failures.lost = Some(failure.cause().to_owned());
        }
        if by_itself && read > 0 && opening.is_some_and(|opening| opening.is_probing()) {
            self.note("it may have died of the probe for its era; starting it without one");
            self.setup.skips_probe = true;
        } else if by_itself || matches!(cause, Cause::Stuck(_) | Cause::NotReady(_)) {
            self.failures.on_failure(now, &failure);
        }
    }

    fn explain_end(&self, cause: &Cause, exit: Option<Exit>, was_ready: bool) -> Failure {
        let how = match (cause, exit) {
            (Cause::Stuck(failure) | Cause::NotReady(failure), _) => return failure.clone(),
            (Cause::Unused | Cause::Finished | Cause::Requested, _) => return self.stopped(),
            (Cause::ClosedStdout, None) => "closed its stdout".to_owned(),
            (Cause::Exited, None) => "ended".to_owned(),
            (Cause::Exited | Cause::ClosedStdout, Some(exit)) => exit.to_string(),
        };
        let mut failure = if was_ready {
            self.failure(FailureKind::Exited, how)
        } else {
            self.failure(FailureKind::StartFailed, how + " while starting")
        };
        failure.exit = exit;
        failure
    }

    /// Ends the live calls of a process that can read no more, or keeps them for the next one.
    fn settle_sent(&mut self, failure: &Failure, read: u64) {
        let live = self.sent.iter().filter(|(_, sent)| sent.live.is_some());
        let live: Vec<WireId> = live.map(|(wire_id, _)| wire_id).collect();
        let mut again = Vec::new();
        for wire_id in live {
            let Some(sent) = self.sent.get_mut(wire_id) else { continue };
            let Some(mut call) = sent.live.take() else { continue };
            let was_read = sent.end <= read;
            if was_read && sent.hold == Hold::Slot {
                // The process may still be at work on it, so it holds its lane until the end.
                sent.hold = Hold::SlotUntil(sent.sent_at);
                let failed =
                    Report::Failed(sent.id.clone(), Box::new(failure.clone().maybe_delivered()));
                self.stop_holding(&call.message);
                self.report(failed);
                continue;
            }
            self.take_sent(wire_id, None);
            if call.acknowledged {
                self.parked.push(call);
            } else if was_read {
                self.fail(call, failure.clone().maybe_delivered());
            } else if std::mem::replace(&mut call.retried, true) {
                self.fail(call, failure.clone());
            } else {
                again.push(call);
            }
        }
        again.into_iter().rev().for_each(|call| self.queue.push_front(call));
    }
}
