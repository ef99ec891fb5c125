//! `sump wrap`: a server's process behind the stdio proxy, with its policy, log and status file.

use std::collections::VecDeque;
use std::io;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use sump_client::internal::{Alarm, Driver, Launch, Log, Source};
use sump_client::{Failure, Limits, State};
use sump_core::overview::{CallStatus, LISTED_CALLS, ServerStatus, millis};
use sump_core::supervisor::{Event, Opener, Report, Settings, Supervisor};
use sump_core::tally::Tally;
use sump_core::wrap::{self, Action, WrapPolicy, WrapRules};
use sump_wire::Message;

use super::proxy::{self, Upstream};
use crate::config::history_bounds;
use crate::store::arguments::ArgumentFiles;
use crate::store::history::History;
use crate::store::home::Home;
use crate::store::log::ServerLog;
use crate::store::wraps::WrapFile;
use crate::sys::random::unguessable;
use crate::sys::signals::StopSignals;

/// The status file is rewritten at most this often, and only after a change.
const STATUS_EVERY: Duration = Duration::from_millis(250);

pub struct Plan {
    pub name: String,
    pub launch: Launch,
    pub limits: Limits,
    pub rules: WrapRules,
    pub restart: bool,
    pub trace: bool,
}

/// Stands in for the server until the client is done. Says whether the server ended up healthy.
pub async fn run(home: &Home, plan: Plan) -> io::Result<bool> {
    crate::sys::heap::share_among_threads();
    let signals = StopSignals::listen()?;
    let Plan { name, launch, limits, rules, restart, trace } = plan;
    let log =
        Arc::new(ServerLog::new(home, &name, limits.max_log).copied_to_stderr().tracing(trace));
    let history = History::new(home, sayer(&log));
    history.set_secrets(&name, launch.all_secrets());
    if let Some(bounds) = history_bounds(home) {
        history.set_own_bounds(bounds);
    }
    let settings = Settings { name: name.into(), limits, restart, opener: Opener::Client };
    let policy = WrapPolicy::new(wrap::Settings {
        server: settings.name.clone(),
        rules,
        limits: settings.limits.clone(),
        is_watched: !launch.watch.is_empty(),
        unguessable,
        arguments_folder: home.long_arguments().display().to_string(),
    });
    let mut wrapped = Wrapped {
        driver: Driver::new(
            settings,
            launch,
            Some(log.clone()),
            Some(sump_doctor::describe_process),
        ),
        policy,
        policy_alarm: Alarm::default(),
        policy_reports: VecDeque::new(),
        history,
        argument_files: ArgumentFiles::default(),
        log,
        tally: Tally::default(),
        status_file: WrapFile::new(home),
        status_due: None,
        status_alarm: Alarm::default(),
    };
    wrapped.send(Instant::now(), Event::Start);
    let healthy = proxy::run(&mut wrapped, signals).await;
    wrapped.driver.kill();
    wrapped.status_file.remove();
    wrapped.history.close();
    wrapped.log.flush();
    healthy
}

/// Writes sump's own lines to the log, from any thread.
fn sayer(log: &Arc<ServerLog>) -> impl Fn(&str) + Send + 'static {
    let log = log.clone();
    move |text| log.write(Source::Sump, text.as_bytes())
}

struct Wrapped {
    driver: Driver,
    policy: WrapPolicy,
    policy_alarm: Alarm,
    /// What the policy itself has to tell the client.
    policy_reports: VecDeque<Report>,
    history: History,
    argument_files: ArgumentFiles,
    log: Arc<ServerLog>,
    tally: Tally,
    status_file: WrapFile,
    status_due: Option<Instant>,
    status_alarm: Alarm,
}

impl Upstream for Wrapped {
    fn supervisor(&self) -> &Supervisor {
        self.driver.supervisor()
    }

    fn send(&mut self, now: Instant, event: Event) {
        self.status_changed();
        self.policy.on_event(now, event);
        self.run_policy_actions(now);
    }

    fn poll(&mut self, cx: &mut Context<'_>, paused: bool) {
        self.poll_policy(cx);
        self.driver.pause(paused);
        self.driver.poll(cx);
        if self.driver.has_reports() {
            self.status_changed();
        }
        self.keep_status(cx);
    }

    fn next_report(&mut self, now: Instant) -> Option<Report> {
        let report = self.policy_reports.pop_front().or_else(|| {
            let report = self.driver.next_report()?;
            let report = self.policy.on_report(now, report);
            self.run_policy_actions(now);
            Some(report)
        })?;
        match &report {
            Report::Answer { reply, took } => self.tally.answered(reply, *took),
            Report::Failed(_, failure) => self.tally.failed(failure.kind),
            _ => {}
        }
        Some(report)
    }

    fn awaits_client(&self) -> bool {
        self.supervisor().awaits_client() || self.policy.awaits_client()
    }

    fn on_refused(&mut self, request: &Message, failure: &Failure) {
        self.policy.on_refused(request, failure);
        self.run_policy_actions(Instant::now());
    }
}

impl Wrapped {
    fn poll_policy(&mut self, cx: &mut Context<'_>) {
        // With no call pending there is nothing to wait for, and the relay is spared a lock.
        while let Some(deadline) = self.policy.wake_at() {
            if let Poll::Ready(saved) = self.history.poll_saved(cx) {
                self.policy.on_saved(saved);
            } else if self.policy_alarm.poll(cx, Some(deadline)) {
                self.policy.on_tick(Instant::now());
            } else {
                return;
            }
            self.status_changed();
            self.run_policy_actions(Instant::now());
        }
    }

    fn run_policy_actions(&mut self, now: Instant) {
        while let Some(action) = self.policy.next_action() {
            match action {
                Action::ToSupervisor(event) => self.driver.send_at(now, event),
                Action::ToClient(report) => self.policy_reports.push_back(report),
                Action::Record(entry) => self.history.record(now, entry),
                Action::WriteArguments { id, path, json } => {
                    self.argument_files.write(id, path.into(), json, sayer(&self.log));
                }
                Action::RemoveArguments(id) => self.argument_files.remove(id),
                Action::Note(note) => self.driver.note(&note),
            }
        }
    }

    fn status_changed(&mut self) {
        self.status_due.get_or_insert_with(|| Instant::now() + STATUS_EVERY);
    }

    fn keep_status(&mut self, cx: &mut Context<'_>) {
        while self.status_alarm.poll(cx, self.status_due) {
            let status = self.status();
            // These states can pass without a report, and reports are yet to be counted.
            let passes = matches!(status.state, State::Starting | State::Stopping | State::Backoff);
            let passes = passes || status.condition.is_some() || self.driver.has_reports();
            let taken = self.status_file.update(status);
            self.status_due = (passes || !taken).then(|| Instant::now() + STATUS_EVERY);
        }
    }

    fn status(&self) -> ServerStatus {
        let (name, status) = (&self.driver.supervisor().settings().name, self.driver.status());
        let describe = |call: &sump_client::CallStatus| CallStatus {
            server: name.to_string(),
            method: call.method.clone(),
            tool: call.tool.clone(),
            client: None,
            age_ms: millis(call.age),
        };
        let mut server = ServerStatus {
            wrap_pid: Some(std::process::id()),
            in_flight: status.in_flight.len(),
            queued: status.queued,
            calls: status.in_flight.iter().take(LISTED_CALLS).map(describe).collect(),
            log_bytes: self.log.bytes(),
            log_dropped_lines: self.log.dropped_lines(),
            ..ServerStatus::new(name, &self.tally)
        };
        server.add(&status);
        server
    }
}
