//! A driver for each of the router's instances, and a log for each server.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use sump_client::internal::{Driver, Launch, continue_later};
use sump_core::config::{PROJECT_VARIABLES, Scope, ServerConfig};
use sump_core::overview::ServerStatus;
use sump_core::router::{IdMap, InstanceId, InstanceSpec, Reading, Router, must_drop};
use sump_core::status::Status;
use sump_core::supervisor::{Event, Report};

use crate::config::{Config, Transport};
use crate::store::home::Home;
use crate::store::log::ServerLog;
use crate::value_cache::ValueCache;

#[derive(Default)]
pub(super) struct Drivers {
    running: IdMap<InstanceId, Box<Running>>,
    logs: BTreeMap<Arc<str>, Log>,
}

struct Running {
    driver: Driver,
    /// `None` while the task is due to run.
    task: Option<Waker>,
    /// What the driver and the router last told each other.
    reading: Reading,
    held_bytes: usize,
}

/// All of a server's instances write to one log.
struct Log {
    log: Arc<ServerLog>,
    /// The `max_log` that it was opened under.
    max_log: usize,
    /// What was counted before it was last opened, so that the counts never fall.
    earlier_bytes: u64,
    earlier_dropped_lines: u64,
}

impl Log {
    fn bytes(&self) -> u64 {
        self.earlier_bytes + self.log.bytes()
    }

    fn dropped_lines(&self) -> u64 {
        self.earlier_dropped_lines + self.log.dropped_lines()
    }
}

impl Running {
    fn wake(&mut self) {
        if let Some(task) = self.task.take() {
            task.wake();
        }
    }
}

impl Drivers {
    /// The new driver does nothing until a task polls it.
    pub fn add(&mut self, home: &Home, values: &ValueCache, id: InstanceId, spec: InstanceSpec) {
        let log = self.log(home, &spec.settings.name, spec.settings.limits.max_log);
        let launch = launch_for(&spec, values);
        let mut driver =
            Driver::new(spec.settings, launch, Some(log), Some(sump_doctor::describe_process));
        if spec.handshake_first {
            driver.send(Event::ExpectHandshake);
        }
        let running = Running { driver, task: None, reading: Reading::Freely, held_bytes: 0 };
        self.running.insert(id, Box::new(running));
    }

    fn log(&mut self, home: &Home, server: &Arc<str>, max_log: usize) -> Arc<ServerLog> {
        let known = self.logs.get(server);
        if let Some(known) = known.filter(|known| known.max_log == max_log) {
            return known.log.clone();
        }
        let log = Arc::new(ServerLog::new(home, server, max_log));
        let earlier_bytes = known.map_or(0, Log::bytes);
        let earlier_dropped_lines = known.map_or(0, Log::dropped_lines);
        self.logs.insert(
            server.clone(),
            Log { log: log.clone(), max_log, earlier_bytes, earlier_dropped_lines },
        );
        log
    }

    pub fn send(&mut self, system_time: Instant, id: InstanceId, event: Event) {
        // The router may still address an instance in the turn in which it closed.
        let Some(running) = self.running.get_mut(id) else { return };
        if must_drop(&event, running.driver.supervisor()) {
            running.driver.note("dropped a notification, since the queue is full");
        } else {
            running.driver.send_at(system_time, event);
        }
        running.wake();
    }

    pub fn note(&self, id: InstanceId, note: &str) {
        if let Some(running) = self.running.get(id) {
            running.driver.note(note);
        }
    }

    /// Wakes the drivers that may not read freely, so that they ask the router again.
    pub fn wake_held_back(&mut self) {
        for running in self.running.values_mut().filter(|it| it.reading != Reading::Freely) {
            running.wake();
        }
    }

    /// Gives a driver its turn, and the router its reports. Ready once the instance has closed.
    pub fn poll(
        &mut self,
        cx: &mut Context<'_>,
        now: Instant,
        id: InstanceId,
        router: &mut Router,
    ) -> Poll<()> {
        let Some(running) = self.running.get_mut(id) else { return Poll::Ready(()) };
        running.driver.poll(cx);
        running.task = Some(cx.waker().clone());
        let held_bytes = running.driver.held_bytes();
        if std::mem::replace(&mut running.held_bytes, held_bytes) != held_bytes {
            router.server_holds(now, id, held_bytes);
        }
        while let Some(report) = running.driver.next_report() {
            if matches!(report, Report::Closed) {
                router.keep_last_status(id, running.driver.status());
                router.report(now, id, report);
                self.running.remove(id);
                return Poll::Ready(());
            }
            router.report(now, id, report);
        }
        let reading = router.reading(id);
        if std::mem::replace(&mut running.reading, reading) != reading {
            running.driver.pause(reading == Reading::Paused);
            running.driver.limit_reading(match reading {
                Reading::Limited(bytes) => bytes,
                Reading::Freely | Reading::Paused => usize::MAX,
            });
            continue_later(cx);
        }
        Poll::Pending
    }

    pub fn count(&self) -> usize {
        self.running.len()
    }

    pub fn status(&self, id: InstanceId) -> Option<Status> {
        self.running.get(id).map(|running| running.driver.status())
    }

    pub fn add_log_counts(&self, server: &mut ServerStatus) {
        if let Some(log) = self.logs.get(server.name.as_str()) {
            server.log_bytes = log.bytes();
            server.log_dropped_lines = log.dropped_lines();
        }
    }

    pub fn forget_removed_servers(&mut self, config: &Config) {
        self.logs.retain(|name, _| config.server(name).is_some());
    }

    /// Kills whatever still runs, and gives the logs, which must be flushed.
    pub fn close(&mut self) -> Vec<Arc<ServerLog>> {
        self.running = IdMap::default();
        std::mem::take(&mut self.logs).into_values().map(|it| it.log).collect()
    }
}

/// How to start a server as its config alone describes it.
pub(super) fn launch(config: &ServerConfig, values: &ValueCache) -> Launch {
    let launch = match &config.transport {
        Transport::Command { program, args, env, cwd } => Launch {
            program: program.into(),
            args: args.iter().map(Into::into).collect(),
            env: env.iter().map(|(name, value)| (name.into(), value.into())).collect(),
            env_remove: crate::sys::systemd::VARIABLES.map(Into::into).into(),
            cwd: cwd.clone(),
            watch: config.watch.clone(),
            ..Launch::default()
        },
        Transport::Url { .. } => crate::remote::launch(config),
    };
    Launch { late_env: values.late_env(&config.name), ..launch }
}

/// A server that is not shared runs where its clients do, with their project variables in place
/// of the daemon's. What its config sets counts before either.
fn launch_for(spec: &InstanceSpec, values: &ValueCache) -> Launch {
    let InstanceSpec { config, directory, variables, .. } = spec;
    let mut launch = launch(config, values);
    if config.scope != Scope::Shared && matches!(config.transport, Transport::Command { .. }) {
        let names = PROJECT_VARIABLES.into_iter().chain(config.pass_env.iter().map(String::as_str));
        launch.env_remove.extend(names.map(Into::into));
        launch.env.splice(..0, variables.iter().map(|(name, value)| (name.into(), value.into())));
        launch.cwd = launch.cwd.or_else(|| directory.clone());
    }
    launch
}
