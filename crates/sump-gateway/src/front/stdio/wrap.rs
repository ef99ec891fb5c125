//! `sump wrap`: a server's process behind a stand-in, with its log and its status file.

use std::io;
use std::sync::Arc;
use std::task::Context;
use std::time::{Duration, Instant};

use sump_client::internal::{Alarm, Driver, Launch};
use sump_client::{Limits, State};
use sump_core::supervisor::{Event, Opener, Report, Settings, Supervisor};

use super::proxy::{self, Upstream};
use crate::store::home::Home;
use crate::store::log::ServerLog;
use crate::store::wraps::WrapFile;
use crate::sys::signals::StopSignals;
use sump_core::overview::{CallStatus, LISTED_CALLS, ServerStatus, millis};
use sump_core::tally::Tally;

/// The status file is rewritten at most this often, and only after a change.
const STATUS_EVERY: Duration = Duration::from_millis(250);

pub struct Plan {
    pub name: String,
    pub launch: Launch,
    pub limits: Limits,
    pub restart: bool,
    pub trace: bool,
}

/// Stands in for the server until the client is done. Says whether the server ended up healthy.
pub async fn run(home: &Home, plan: Plan) -> io::Result<bool> {
    crate::sys::heap::share_among_threads();
    let signals = StopSignals::listen()?;
    let Plan { name, launch, limits, restart, trace } = plan;
    let log =
        Arc::new(ServerLog::new(home, &name, limits.max_log).copied_to_stderr().tracing(trace));
    let settings = Settings { name: name.into(), limits, restart, opener: Opener::Client };
    let mut wrapped = Wrapped {
        driver: Driver::new(
            settings,
            launch,
            Some(log.clone()),
            Some(sump_doctor::describe_process),
        ),
        log,
        tally: Tally::default(),
        status_file: WrapFile::new(home),
        status_due: None,
        status_alarm: Alarm::default(),
    };
    wrapped.send(Event::Start);
    let healthy = proxy::run(&mut wrapped, signals).await;
    wrapped.driver.kill();
    wrapped.status_file.remove();
    wrapped.log.flush();
    healthy
}

struct Wrapped {
    driver: Driver,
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

    fn send(&mut self, event: Event) {
        self.status_changed();
        self.driver.send(event);
    }

    fn poll(&mut self, cx: &mut Context<'_>, paused: bool) {
        self.driver.pause(paused);
        self.driver.poll(cx);
        if self.driver.has_reports() {
            self.status_changed();
        }
        self.keep_status(cx);
    }

    fn next_report(&mut self) -> Option<Report> {
        let report = self.driver.next_report()?;
        match &report {
            Report::Answer { reply, took } => self.tally.answered(reply, *took),
            Report::Failed(_, failure) => self.tally.failed(failure.kind),
            _ => {}
        }
        Some(report)
    }
}

impl Wrapped {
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
