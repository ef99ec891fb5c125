//! Joins a supervisor to real processes and the clock.
//!
//! It runs no task of its own. Its owner polls it, after each event too, and takes its reports.

use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use sump_wire::{Frame, Framer, Message, batch};
use tokio::io::ReadBuf;
use tokio::sync::oneshot;

use crate::alarm::Alarm;
use crate::journal::{Journal, Log, Source};
use crate::process::{Launch, Process, READ_BYTES};
use crate::{Failure, Status};
use sump_core::supervisor::{Action, Event, Report, Settings, Signal, Supervisor};

/// After this many reads the task yields, so that a flooding server delays nobody else.
const READS_PER_TURN: usize = 4;

/// Says what a process is doing, as in "is stopped (SIGSTOP)". It may block.
pub type Examine = fn(u32) -> Option<String>;

pub struct Driver {
    supervisor: Supervisor,
    launch: Launch,
    journal: Arc<Journal>,
    examine: Option<Examine>,
    examined: Option<oneshot::Receiver<Option<String>>>,
    process: Option<Process>,
    framer: Framer,
    /// Only the pages that a read has filled cost memory.
    buffer: Box<[MaybeUninit<u8>]>,
    reports: VecDeque<Report>,
    alarm: Alarm,
    paused: bool,
    read_limit: usize,
    /// Since when stdout has not been read, because of a pause or the limit.
    paused_since: Option<Instant>,
    paused_for: Duration,
}

impl Driver {
    pub fn new(
        settings: Settings,
        launch: Launch,
        log: Option<Arc<dyn Log>>,
        examine: Option<Examine>,
    ) -> Self {
        Self {
            journal: Arc::new(Journal::new(launch.all_secrets(), settings.limits.tail_lines, log)),
            framer: Framer::new(settings.limits.max_message),
            supervisor: Supervisor::new(settings),
            launch,
            examine,
            examined: None,
            process: None,
            buffer: Box::default(),
            reports: VecDeque::new(),
            alarm: Alarm::default(),
            paused: false,
            read_limit: usize::MAX,
            paused_since: None,
            paused_for: Duration::ZERO,
        }
    }

    pub fn supervisor(&self) -> &Supervisor {
        &self.supervisor
    }

    pub fn status(&self) -> Status {
        let mut status = self.supervisor.status(self.now());
        status.last_failure = status.last_failure.map(|cause| self.journal.mask(&cause));
        status
    }

    pub fn tail(&self) -> Vec<String> {
        self.process.iter().for_each(|process| process.stderr.catch_up());
        self.journal.tail()
    }

    /// Adds a line of sump's own to the log.
    pub fn note(&self, note: &str) {
        self.journal.note(note);
    }

    /// Takes one of the client's events. Those about the process are the driver's to give.
    pub fn send(&mut self, event: Event) {
        self.supervisor.step(self.now(), event);
    }

    pub fn next_report(&mut self) -> Option<Report> {
        self.reports.pop_front()
    }

    pub fn has_reports(&self) -> bool {
        !self.reports.is_empty()
    }

    /// While it is paused, stdout is not read and the deadlines stand still.
    pub fn pause(&mut self, paused: bool) {
        self.paused = paused;
        self.update_pause();
    }

    /// The bytes that this driver holds for its server: the unfinished line of stdout, and what
    /// waits to be written apart from the requests of live calls, which their owner counts.
    pub fn held_bytes(&self) -> usize {
        self.framer.held() + self.supervisor.unwritten_bytes_of_no_call()
    }

    /// Stops reading stdout while the unfinished line has `bytes` or more, with the deadlines
    /// standing still. `usize::MAX` lifts the limit. Poll the driver after raising it.
    ///
    /// This lets many drivers share one budget. Add up their [`held_bytes`](Self::held_bytes) after
    /// each poll. While the budget has less than `max_message` left, give the driver that holds
    /// most `usize::MAX - 1`, and all others a small limit such as 256 KiB. Short lines then still
    /// pass everywhere, and one long line can always finish, so there is no deadlock. Choose again
    /// when the budget changes, and lift all limits when it has room.
    ///
    /// Any limit tells the driver that memory is short. It then gives up a long line that its
    /// server has left unfinished for some seconds, so that the other servers get their turn.
    pub fn limit_reading(&mut self, bytes: usize) {
        self.read_limit = bytes.max(1);
        self.update_pause();
    }

    fn update_pause(&mut self) {
        if self.paused || self.framer.held() >= self.read_limit {
            self.paused_since.get_or_insert_with(Instant::now);
        } else if let Some(since) = self.paused_since.take() {
            self.paused_for += since.elapsed();
        }
    }

    /// Ends the process without ceremony, for when the driver will not be polled again.
    pub fn kill(&mut self) {
        self.end_process();
    }

    fn now(&self) -> Instant {
        self.paused_since.unwrap_or_else(Instant::now) - self.paused_for
    }

    /// Does a turn's worth of what can be done now, and arranges to be woken for the rest.
    pub fn poll(&mut self, cx: &mut Context<'_>) {
        self.flush(cx);
        let pid = self.pid();
        let stdout_closed = self.paused_since.is_none() && self.poll_stdout(cx);
        self.update_pause();
        let signalled = self.process.as_mut().is_some_and(|process| process.poll_child_signal(cx));
        let due = self.poll_alarm(cx);
        if (stdout_closed || signalled || due)
            && self.process.as_ref().is_some_and(Process::is_done)
        {
            self.end_process();
        } else if stdout_closed {
            self.send(Event::StdoutClosed);
        }
        self.poll_examined(cx);
        if due {
            self.read_waiting();
            // What was just read may call for a write, which must not count as unread.
            self.flush(cx);
            self.send(Event::Tick { read: self.process.as_ref().map_or(0, Process::bytes_read) });
        }
        self.flush(cx);
        if self.poll_alarm(cx) || self.pid() != pid || due {
            cx.waker().wake_by_ref();
        }
    }

    fn pid(&self) -> Option<u32> {
        self.process.as_ref().map(|process| process.group.pid())
    }

    fn poll_alarm(&mut self, cx: &mut Context<'_>) -> bool {
        let wake_at = self.supervisor.wake_at().filter(|_| self.paused_since.is_none());
        self.alarm.poll(cx, wake_at.map(|at| at + self.paused_for))
    }

    fn poll_examined(&mut self, cx: &mut Context<'_>) {
        let Some(examined) = &mut self.examined else { return };
        if let Poll::Ready(condition) = Pin::new(examined).poll(cx) {
            self.examined = None;
            self.send(Event::Examined(condition.ok().flatten()));
        }
    }

    /// Says whether stdout has just closed.
    fn poll_stdout(&mut self, cx: &mut Context<'_>) -> bool {
        let mut space = std::mem::take(&mut self.buffer);
        let closed = self.poll_stdout_into(cx, &mut space);
        self.buffer = space;
        closed
    }

    fn poll_stdout_into(&mut self, cx: &mut Context<'_>, space: &mut [MaybeUninit<u8>]) -> bool {
        for _ in 0..READS_PER_TURN {
            let mut buffer = ReadBuf::uninit(space);
            if self.process.as_mut().is_none_or(|it| it.poll_read(cx, &mut buffer).is_pending()) {
                return false;
            }
            if buffer.filled().is_empty() {
                self.take_last_line();
                return true;
            }
            self.take_output(buffer.filled());
            // The pipe is most likely empty. The read that shows so can wait until this is passed on.
            if buffer.remaining() > 0 {
                break;
            }
        }
        cx.waker().wake_by_ref();
        false
    }

    fn read_waiting(&mut self) {
        let waiting = self.process.as_mut().map(Process::read_waiting).unwrap_or_default();
        self.take_output(&waiting);
    }

    fn take_output(&mut self, mut output: &[u8]) {
        let now = self.now();
        while let Some(frame) = self.framer.next(&mut output) {
            self.take_frame(now, frame);
        }
    }

    fn take_last_line(&mut self) {
        if let Some(frame) = self.framer.finish() {
            self.take_frame(self.now(), frame);
        }
    }

    fn take_frame(&mut self, now: Instant, frame: Frame) {
        let line = match frame {
            Frame::Line(line) => line,
            Frame::TooLarge(envelope) => {
                return self.supervisor.step(now, Event::TooLarge(envelope));
            }
        };
        let mut take = |message: Message| {
            self.journal.trace(Source::Received, &message);
            self.supervisor.step(now, Event::FromServer(message));
        };
        let batch =
            |line: &[u8]| batch::split(line)?.into_iter().collect::<Result<Vec<_>, _>>().ok();
        match Message::parse(line).map_err(|invalid| batch(&invalid.line).ok_or(invalid.line)) {
            Ok(message) => take(message),
            Err(Ok(messages)) => messages.into_iter().for_each(take),
            Err(Err(line)) => self.journal.stdout(&line),
        }
    }

    /// Performs the supervisor's actions, and writes to stdin until that calls for no more.
    pub(crate) fn flush(&mut self, cx: &mut Context<'_>) {
        loop {
            let mut quote = None;
            while let Some(action) = self.supervisor.next_action() {
                self.perform(action, &mut quote);
            }
            match self.process.as_mut().map_or(0, |process| process.poll_flush(cx)) {
                0 => return,
                written => self.send(Event::Written(written)),
            }
        }
    }

    fn perform(&mut self, action: Action, quote: &mut Option<Arc<[String]>>) {
        match (action, &mut self.process) {
            (Action::Spawn, _) => {
                *quote = None;
                self.start_process();
            }
            (Action::Note(note), _) => self.journal.note(&note),
            (Action::Report(report), _) => {
                let report = match report {
                    Report::Failed(id, failure) => Report::Failed(id, self.quoted(*failure, quote)),
                    Report::Unavailable(failure) => {
                        Report::Unavailable(self.quoted(*failure, quote))
                    }
                    report => report,
                };
                self.reports.push_back(report);
            }
            (_, None) => {}
            (Action::Write(message), Some(process)) => {
                self.journal.trace(Source::Sent, &message);
                process.write(&message);
            }
            (Action::CloseStdin, Some(process)) => process.close_stdin_when_flushed(),
            (Action::TakeBack, Some(process)) => {
                process.take_back();
                let read = process.bytes_read();
                self.read_waiting();
                self.send(Event::TookBack { read });
            }
            (Action::Signal(Signal::Terminate), Some(process)) => process.terminate(),
            // No signal would tell of the end of what the leader has left behind.
            (Action::Signal(Signal::Kill), Some(process)) if process.group.leader_has_exited() => {
                self.end_process();
            }
            (Action::Signal(Signal::Kill), Some(process)) => process.kill(),
            (Action::Abandon, Some(_)) => self.end_process(),
            (Action::Examine, Some(_)) => self.start_examining(),
        }
    }

    fn quoted(&self, mut failure: Failure, quote: &mut Option<Arc<[String]>>) -> Box<Failure> {
        let take_quote = || {
            self.process.iter().for_each(|process| process.stderr.catch_up());
            self.journal.quote()
        };
        failure.tail = quote.get_or_insert_with(take_quote).clone();
        failure.rewrite_cause(|cause| self.journal.mask(cause));
        let see = format!("See: sump logs {}", failure.server);
        Box::new(if self.journal.has_log() { failure.advise(&see) } else { failure })
    }

    fn start_process(&mut self) {
        self.journal.begin_process();
        let started = Process::start(&self.launch, self.journal.clone());
        let pid = started.as_ref().map(|process| process.group.pid());
        self.send(Event::Spawned(pid.map_err(|error| self.launch.explain(error))));
        self.process = started.ok();
        self.buffer = Box::new_uninit_slice(READ_BYTES);
    }

    fn end_process(&mut self) {
        let exit = self.process.as_mut().and_then(|process| process.group.end());
        self.read_waiting();
        self.take_last_line();
        let Some(mut process) = self.process.take() else { return };
        process.take_back();
        process.stderr.catch_up();
        self.journal.end_stderr();
        self.examined = None;
        self.buffer = Box::default();
        self.send(Event::Ended { exit, read: process.bytes_read() });
    }

    fn start_examining(&mut self) {
        let (Some(examine), Some(pid), None) = (self.examine, self.pid(), &self.examined) else {
            return;
        };
        let (sender, receiver) = oneshot::channel();
        let thread = std::thread::Builder::new().name("sump-examine".into());
        self.examined = thread.spawn(move || sender.send(examine(pid))).ok().map(|_| receiver);
    }
}
