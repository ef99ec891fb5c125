//! Joins a supervisor to real processes and the clock.
//!
//! It runs no task of its own. Its owner polls it, after each event too, and takes its reports.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use humantime::format_duration;
use sump_core::failure::Failure;
use sump_core::status::Status;
use sump_core::stdout::Decoded;
use sump_core::supervisor::{Action, Event, Opener, Report, Settings, Signal, Supervisor};

use crate::alarm::continue_later;
use crate::examiner::{Examine, Examiner};
use crate::journal::{Journal, Log, Source};
use crate::output::{LONG_LINE_BYTES, Output};
use crate::pausable::PausableClock;
use crate::process::{Launch, Process, Starting, Stdout};
use crate::watch::Watch;

/// A turn ends after this many reads or this many messages and stray lines, whichever comes first,
/// so that a flooding server delays nobody else.
const READS_PER_TURN: usize = 2;
const LINES_PER_TURN: usize = 64;

/// While memory is short, a long line is given up after this long without headway.
const STALL_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Driver {
    supervisor: Supervisor,
    launch: Arc<Launch>,
    journal: Arc<Journal>,
    examiner: Examiner,
    /// A process that is on its way, and since when.
    starting: Option<(Starting, Instant)>,
    process: Option<Process>,
    /// By the system's clock, which no pause stops.
    started_at: Option<Instant>,
    watch: Option<Watch>,
    output: Output,
    /// These wait until all that is in `output` has been delivered. Nothing is read meanwhile.
    deferred: VecDeque<Deferred>,
    reports: VecDeque<Report>,
    clock: PausableClock,
    /// Whether the owner has paused reading.
    paused: bool,
    read_limit: usize,
}

/// What the supervisor may hear only after the server's earlier output.
enum Deferred {
    Tick,
    Event(Event),
}

/// Why the reading of a turn ended.
#[derive(PartialEq, Eq)]
enum Reading {
    /// There is nothing to do until the task is woken.
    Waits,
    TurnIsOver,
    StdoutClosed,
}

impl Driver {
    pub fn new(
        settings: Settings,
        launch: Launch,
        log: Option<Arc<dyn Log>>,
        examine: Option<Examine>,
    ) -> Self {
        let is_wrapped = matches!(settings.opener, Opener::Client);
        let secrets = Arc::new(launch.all_secrets());
        Self {
            journal: Arc::new(Journal::new(secrets.clone(), settings.limits.tail_lines, log)),
            output: Output::new(settings.limits.max_message, is_wrapped),
            supervisor: Supervisor::new(settings).masking(secrets),
            launch: Arc::new(launch),
            examiner: Examiner::new(examine),
            starting: None,
            process: None,
            started_at: None,
            watch: None,
            deferred: VecDeque::new(),
            reports: VecDeque::new(),
            clock: PausableClock::default(),
            paused: false,
            read_limit: usize::MAX,
        }
    }

    pub fn supervisor(&self) -> &Supervisor {
        &self.supervisor
    }

    pub fn status(&self) -> Status {
        let mut status = self.supervisor.status(self.clock.now());
        status.uptime = status.uptime.and(self.started_at).map(|started_at| started_at.elapsed());
        status
    }

    pub fn tail(&self) -> Vec<String> {
        self.catch_up_with_stderr();
        self.journal.tail()
    }

    /// Adds a line of sump's own to the log.
    pub fn note(&self, note: &str) {
        self.journal.note(note);
    }

    /// Takes one of the client's events. Those about the process are the driver's to give.
    pub fn send(&mut self, event: Event) {
        self.send_at(Instant::now(), event);
    }

    /// The same for an owner that reads the system's clock once for a burst of events.
    pub fn send_at(&mut self, system_time: Instant, event: Event) {
        self.supervisor.step(self.clock.at(system_time), event);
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

    /// The bytes that this driver holds for its server: the output that is not delivered yet, and
    /// all that the supervisor holds apart from the requests of live calls, which their owner counts.
    pub fn held_bytes(&self) -> usize {
        let size = |report: &Report| match report {
            Report::Answer { reply: message, .. } | Report::Message(message) => message.size(),
            _ => 0,
        };
        let reports: usize = self.reports.iter().map(size).sum();
        self.output.held_bytes() + reports + self.supervisor.bytes_beside_calls()
    }

    /// Stops reading stdout while the unfinished line has `bytes` or more, with the deadlines
    /// standing still. `usize::MAX` lifts the limit. Poll the driver after changing it.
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
        self.read_limit = bytes.max(LONG_LINE_BYTES);
        self.update_pause();
    }

    fn update_pause(&mut self) {
        self.clock.set_paused(self.paused || self.is_at_read_limit());
    }

    fn is_at_read_limit(&self) -> bool {
        self.output.unfinished_bytes() >= self.read_limit
    }

    /// Ends the process at once, for when the driver will not be polled again.
    pub fn kill(&mut self) {
        self.starting = None;
        self.end_process();
        while let Some(deferred) = self.deferred.pop_front() {
            if let Deferred::Event(event) = deferred {
                self.send(event);
            }
        }
    }

    /// Does a turn's worth of what can be done now, and arranges to be woken for the rest.
    pub fn poll(&mut self, cx: &mut Context<'_>) {
        self.flush(cx);
        let reading = self.read(cx);
        self.check_unfinished_line();
        let signalled = self.process.as_mut().is_some_and(|process| process.poll_child_signal(cx));
        let due = self.poll_timer(cx);
        let closed = reading == Reading::StdoutClosed;
        if (closed || signalled || due) && self.process.as_ref().is_some_and(Process::is_done) {
            self.end_process();
        } else if closed {
            self.deferred.push_back(Deferred::Event(Event::StdoutClosed));
        } else if due {
            self.read_waiting();
            self.deferred.push_back(Deferred::Tick);
        }
        if let Poll::Ready(finding) = self.examiner.poll(cx) {
            self.send(Event::Examined(finding));
        }
        self.poll_watch(cx);
        self.flush(cx);
        let has_started = self.poll_starting(cx);
        let has_work = reading != Reading::Waits
            || (!self.deferred.is_empty() && !self.output.is_parsing())
            || has_started;
        if self.poll_timer(cx) || has_work {
            continue_later(cx);
        }
    }

    /// Whether a deadline has come. None does while something is deferred.
    fn poll_timer(&mut self, cx: &mut Context<'_>) -> bool {
        let deadlines = [self.supervisor.wake_at(), self.start_deadline(), self.stall_deadline()];
        let first = deadlines.into_iter().flatten().min();
        self.clock.poll(cx, first.filter(|_| self.deferred.is_empty()))
    }

    fn start_timeout(&self) -> Duration {
        let limits = &self.supervisor.settings().limits;
        if self.supervisor.is_told_to_stop() { limits.stop_timeout } else { limits.start_timeout }
    }

    fn start_deadline(&self) -> Option<Instant> {
        self.starting.as_ref().map(|(_, since)| *since + self.start_timeout())
    }

    fn stall_deadline(&self) -> Option<Instant> {
        let timeout = match self.read_limit {
            usize::MAX => self.supervisor.settings().limits.max_timeout,
            _ => STALL_TIMEOUT,
        };
        self.output.stalled_since().map(|since| since + timeout)
    }

    /// Says whether a start has just succeeded or failed.
    fn poll_starting(&mut self, cx: &mut Context<'_>) -> bool {
        let Some((starting, _)) = &mut self.starting else { return false };
        let outcome = match starting.poll(cx) {
            Poll::Ready(outcome) => outcome,
            Poll::Pending if self.start_deadline() > Some(self.clock.now()) => return false,
            Poll::Pending => Err(format!(
                "could not start: loading `{}` took more than {}, as on a disk that is stalled",
                self.launch.program.display(),
                format_duration(self.start_timeout())
            )),
        };
        self.starting = None;
        self.started_at = Some(Instant::now());
        let pid = outcome.map(|process| self.process.insert(process).group.pid());
        self.send(Event::Spawned(pid));
        self.flush(cx);
        true
    }

    fn poll_watch(&mut self, cx: &mut Context<'_>) {
        while let Some(path) = self.watch.as_mut().and_then(|watch| watch.poll_changed(cx)) {
            self.note(&format!("{} has changed", path.display()));
            self.send(Event::RestartAfterCalls);
        }
    }

    /// Delivers the server's output, and what was deferred behind it.
    fn read(&mut self, cx: &mut Context<'_>) -> Reading {
        let (mut lines, mut reads, mut now) = (0, 0, None);
        while lines < LINES_PER_TURN {
            let Poll::Ready(next) = self.output.poll_next(cx) else { return Reading::Waits };
            if let Some(decoded) = next {
                lines += self.deliver(*now.get_or_insert_with(|| self.clock.now()), decoded);
                continue;
            }
            if let Some(deferred) = self.deferred.pop_front() {
                self.deliver_deferred(cx, deferred);
                now = None;
                continue;
            }
            let may_read = !self.paused && !self.is_at_read_limit();
            let Some(process) = self.process.as_mut().filter(|_| may_read) else {
                self.output.shrink();
                return Reading::Waits;
            };
            if reads == READS_PER_TURN {
                break;
            }
            match process.poll_read(cx, self.output.buffer()) {
                Poll::Pending => return Reading::Waits,
                Poll::Ready(Stdout::Open) => reads += 1,
                Poll::Ready(Stdout::Closed) => {
                    self.output.end_line();
                    return Reading::StdoutClosed;
                }
            }
        }
        Reading::TurnIsOver
    }

    fn read_waiting(&mut self) {
        if let Some(process) = &mut self.process {
            process.read_waiting(self.output.buffer());
        }
    }

    /// Says how many lines' worth of work that was.
    fn deliver(&mut self, now: Instant, decoded: Decoded) -> usize {
        let events = match decoded {
            Decoded::Event(event) => {
                self.deliver_event(now, event);
                return 1;
            }
            Decoded::Events(events) => events,
            Decoded::Stray(line, events) => {
                self.journal.stdout(&line);
                events
            }
        };
        let count = events.len();
        events.into_iter().for_each(|event| self.deliver_event(now, event));
        1 + count
    }

    fn deliver_event(&mut self, now: Instant, event: Event) {
        if let Event::FromServer(message) = &event {
            self.journal.trace(Source::Received, message);
        }
        self.supervisor.step(now, event);
    }

    fn deliver_deferred(&mut self, cx: &mut Context<'_>, deferred: Deferred) {
        match deferred {
            Deferred::Event(event) => self.send(event),
            Deferred::Tick => {
                // What was just read may call for a write, which must not count as unread.
                self.flush(cx);
                // If that has stopped the process, the tick is asked for again after its event.
                if self.deferred.is_empty() {
                    let read = self.process.as_ref().map_or(0, Process::bytes_read);
                    self.send(Event::Tick { read });
                }
            }
        }
    }

    /// Gives up a long line that has stalled, or whose limit would hold up the stopping of its
    /// process.
    fn check_unfinished_line(&mut self) {
        if self.output.unfinished_bytes() >= LONG_LINE_BYTES || self.stall_deadline().is_some() {
            let now = self.clock.now();
            self.output.note_headway(now);
            let stalled = self.stall_deadline().is_some_and(|deadline| deadline <= now);
            if stalled || (self.is_at_read_limit() && self.supervisor.is_stopping()) {
                let size = self.output.unfinished_bytes();
                self.note(&format!("gave up a line of stdout that was unfinished at {size} bytes"));
                if let Some(decoded) = self.output.give_up_line() {
                    self.deliver(now, decoded);
                }
                // If the line was at its limit, nothing waits for the pipe. This brings another turn.
                self.deferred.push_back(Deferred::Tick);
            }
        }
        self.update_pause();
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
            (Action::Stray(message), _) => self.journal.stray_message(&message),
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
                self.deferred.push_back(Deferred::Event(Event::TookBack { read }));
            }
            (Action::Signal(Signal::Terminate), Some(process)) => process.terminate(),
            // No signal would tell of the end of what the leader has left behind.
            (Action::Signal(Signal::Kill), Some(process)) if process.group.leader_has_exited() => {
                self.end_process();
            }
            (Action::Signal(Signal::Kill), Some(process)) => process.kill(),
            (Action::Abandon, Some(_)) => self.end_process(),
            (Action::Examine, Some(process)) => self.examiner.start(process.group.pid()),
        }
    }

    /// Adds the tail to a failure. All the failures of one turn share one copy of it, in `quote`.
    fn quoted(&self, mut failure: Failure, quote: &mut Option<Arc<[String]>>) -> Box<Failure> {
        let take_quote = || {
            self.catch_up_with_stderr();
            self.journal.quote()
        };
        failure.tail = quote.get_or_insert_with(take_quote).clone();
        let see = format!("See: sump logs {}", failure.server);
        Box::new(if self.journal.has_log() { failure.advise(&see) } else { failure })
    }

    fn catch_up_with_stderr(&self) {
        if let Some(process) = &self.process {
            process.stderr.catch_up();
        }
    }

    fn start_process(&mut self) {
        self.journal.begin_process();
        if self.watch.is_none() && !self.launch.watch.is_empty() {
            let folder = self.launch.cwd.clone().unwrap_or_else(|| ".".into());
            // Without a thread the process cannot start either, and the next start tries again.
            self.watch = Watch::start(folder, self.launch.watch.clone(), self.journal.clone()).ok();
        }
        match Starting::begin(self.launch.clone(), self.journal.clone()) {
            Ok(starting) => self.starting = Some((starting, self.clock.now())),
            Err(error) => self.send(Event::Spawned(Err(self.launch.explain(&error)))),
        }
    }

    /// Kills what is left of the process group. The supervisor hears of it after the last output.
    fn end_process(&mut self) {
        let Some(mut process) = self.process.take() else { return };
        let exit = process.group.exit();
        process.kill();
        process.read_waiting(self.output.buffer());
        self.output.end_line();
        process.take_back();
        process.stderr.catch_up();
        self.journal.end_stderr();
        self.examiner.cancel();
        self.deferred.push_back(Deferred::Event(Event::Ended { exit, read: process.bytes_read() }));
    }
}
