//! The handle through which every front and thread reaches the hub.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::mpsc::SyncSender;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use sump_client::internal::{Timer, at, now};
use sump_client::{Failure, FailureKind, Limits};
use sump_core::overview::{Overview, PendingCall};
use sump_core::router::{Answer, Directory, InstanceId, NotPending, Origin, UnknownName};
use sump_core::tally::Tally;
use tokio::sync::{Notify, oneshot, watch};

use super::config_watch::Refresh;
use super::groups::{Groups, Membership};
use super::hub::{Hub, Stores};
use super::survey;
use crate::config::{Config, ConfigError, DaemonConfig};
use crate::store::home::Home;
use crate::store::program::ProgramStamp;

/// With a stuck disk the status still comes, without what the survey adds.
const SURVEY_TIMEOUT: Duration = Duration::from_secs(2);

/// With a stuck disk a new client is served under the config that is in force.
const REFRESH_TIMEOUT: Duration = Duration::from_millis(500);

/// How long clients get to read their last answers.
const LAST_READS: Duration = Duration::from_secs(1);

/// It is cheap to clone.
#[derive(Clone)]
pub struct Daemon(Arc<Shared>);

struct Shared {
    /// Nothing that waits is ever done under this lock.
    hub: Mutex<Hub>,
    stores: Stores,
    runtime: tokio::runtime::Handle,
    groups: Groups,
    surveys: SyncSender<survey::Request>,
    refreshes: SyncSender<Refresh>,
    /// The program as it was on disk when the daemon started.
    program: ProgramStamp,
    stop_asked: Notify,
    stopping: watch::Sender<bool>,
}

/// One of `max_connections`, given back when it is dropped.
pub struct Ticket(Daemon);

impl Drop for Ticket {
    fn drop(&mut self) {
        self.0.hub().capacity.connections -= 1;
    }
}

impl Daemon {
    pub(super) fn new(
        hub: Hub,
        stores: Stores,
        surveys: SyncSender<survey::Request>,
        refreshes: SyncSender<Refresh>,
    ) -> Self {
        Self(Arc::new(Shared {
            hub: Mutex::new(hub),
            stores,
            runtime: tokio::runtime::Handle::current(),
            groups: Groups::new(tokio::runtime::Handle::current()),
            surveys,
            refreshes,
            program: ProgramStamp::read(),
            stop_asked: Notify::new(),
            stopping: Default::default(),
        }))
    }

    pub(super) fn hub(&self) -> MutexGuard<'_, Hub> {
        self.0.hub.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Changes the hub, and then does all that follows from the change.
    pub(super) fn update<T>(&self, change: impl FnOnce(&mut Hub, Instant) -> T) -> T {
        self.update_locked(&mut self.hub(), change)
    }

    /// The same for a caller that has locked the hub already.
    pub(super) fn update_locked<T>(
        &self,
        hub: &mut Hub,
        change: impl FnOnce(&mut Hub, Instant) -> T,
    ) -> T {
        // Reading the clock is a noticeable part of a small call, so one reading serves the turn.
        let system_time = Instant::now();
        let outcome = change(hub, at(system_time));
        hub.carry_out(system_time, &self.0.stores, |id| self.spawn_driver(id));
        outcome
    }

    fn spawn_driver(&self, id: InstanceId) {
        let daemon = self.clone();
        self.0.runtime.spawn(std::future::poll_fn(move |cx| {
            daemon.update(|hub, now| hub.drivers.poll(cx, now, id, &mut hub.router))
        }));
    }

    /// Runs a connection, which takes turns with the others of its group.
    pub fn spawn(&self, group: Membership, connection: impl Future<Output = ()> + Send + 'static) {
        self.0.groups.spawn(group, connection);
    }

    pub fn home(&self) -> &Home {
        &self.0.stores.home
    }

    /// Writes a line to the daemon's own stderr, without waiting for it.
    pub fn say(&self, text: &str) {
        self.0.stores.console.say(text);
    }

    /// The `[daemon]` table that is in force.
    pub fn config(&self) -> DaemonConfig {
        self.hub().router.config().daemon.clone()
    }

    /// Looks at the whole config that is in force. `read` runs under the hub's lock.
    pub(crate) fn read_config<T>(&self, read: impl FnOnce(&Config) -> T) -> T {
        read(self.hub().router.config())
    }

    /// The limits for a client, or why it cannot have the servers or the profile that it names.
    pub fn limits_for(&self, origin: &Origin) -> Result<Limits, UnknownName> {
        self.hub().router.limits_for(origin)
    }

    /// Prepares for a new client: waits until any edit of the config is in force, and looks at the
    /// client's directory.
    pub async fn refresh(&self, directory: Option<PathBuf>) -> Option<Directory> {
        let (done, refreshed) = oneshot::channel();
        let _ = self.0.refreshes.try_send(Refresh { directory: directory.clone(), done });
        let fingerprint = tokio::time::timeout(REFRESH_TIMEOUT, refreshed).await;
        let fingerprint = fingerprint.ok().and_then(Result::ok).flatten();
        directory.map(|path| Directory { path, fingerprint })
    }

    /// Puts an edited config in force, or keeps the old one and remembers why.
    pub(super) fn reload(&self, loaded: Result<Config, ConfigError>) {
        let config = match loaded {
            Ok(config) => config,
            Err(problem) => {
                self.say(&format!("the old config stays in force: {problem}"));
                self.hub().config_error = Some(problem.to_string());
                return;
            }
        };
        self.say("the config was reloaded");
        self.take_config(&config);
        self.update(|hub, now| {
            hub.config_error = None;
            hub.router.configure(now, &config);
            hub.drivers.forget_removed_servers(&config);
        });
    }

    /// Does for a new config all that the router does not.
    pub(super) fn take_config(&self, config: &Config) {
        self.0.stores.configure(config);
        for warning in &config.warnings {
            self.say(warning);
        }
    }

    /// Counts a connection, unless there are too many.
    pub fn admit(&self) -> Result<Ticket, Failure> {
        let hub = &mut *self.hub();
        let max_connections = hub.max_connections();
        if hub.capacity.connections >= max_connections {
            let cause = format!("the daemon has its limit of {max_connections} connections");
            let busy = Failure::new(FailureKind::Busy, &"sump".into(), cause);
            return Err(busy.advise("Try again later, or raise max_connections. See: sump status"));
        }
        hub.capacity.connections += 1;
        Ok(Ticket(self.clone()))
    }

    pub(crate) fn max_connections(&self) -> usize {
        self.hub().max_connections()
    }

    pub(crate) fn lobby_size(&self) -> usize {
        self.hub().capacity.lobby_size()
    }

    /// The status without wrapped servers, memory and conditions. It does no I/O.
    pub fn snapshot(&self) -> Overview {
        let hub = self.hub();
        hub.snapshot(&self.0.stores, now())
    }

    /// The full status. It blocks, so the serving thread must use [`status`](Self::status).
    pub(super) fn survey(&self) -> Overview {
        let mut overview = self.snapshot();
        crate::store::status::complete(&mut overview, self.home());
        self.0.stores.logins.mark_needed(&mut overview);
        overview.program_changed = ProgramStamp::read() != self.0.program;
        overview
    }

    pub async fn status(&self) -> Arc<Overview> {
        let (request, surveyed) = oneshot::channel();
        let _ = self.0.surveys.try_send(request);
        let surveyed =
            tokio::time::timeout(SURVEY_TIMEOUT, surveyed).await.ok().and_then(Result::ok);
        surveyed.unwrap_or_else(|| Arc::new(self.snapshot()))
    }

    /// Has the status say where HTTP is served.
    pub(crate) fn note_http(&self, address: SocketAddr) {
        self.hub().http = Some(address);
    }

    /// Each server's counts and histograms.
    pub fn tallies(&self) -> Vec<(String, Tally)> {
        self.hub().router.tallies()
    }

    /// Replaces a server's processes, and starts the one that `asker` would use if there is none.
    pub fn restart(&self, server: &str, asker: &Origin) -> Result<(), UnknownName> {
        self.0.stores.values.forget(server);
        self.update(|hub, now| hub.router.restart(now, server, asker))
    }

    /// Stops a server until it is restarted.
    pub fn stop(&self, server: &str) -> Result<(), UnknownName> {
        self.update(|hub, now| hub.router.stop(now, server))
    }

    /// The calls that wait for a yes, the oldest first.
    pub fn pending(&self) -> Vec<PendingCall> {
        let hub = self.hub();
        hub.router.pending(now())
    }

    /// Approves or refuses a pending call, as the daemon's owner.
    pub fn answer(&self, id: &str, answer: Answer) -> Result<(), NotPending> {
        self.update(|hub, now| hub.router.answer(now, id, answer))
    }

    /// Does what SIGTERM does.
    pub fn shut_down(&self) {
        self.0.stop_asked.notify_one();
    }

    /// Waits until a client has asked the daemon to stop.
    pub(crate) async fn stop_asked(&self) {
        self.0.stop_asked.notified().await;
    }

    /// Refuses new calls. [`poll_router`](Self::poll_router) says when the live ones are done.
    pub(crate) fn begin_shutdown(&self) {
        self.0.stopping.send_replace(true);
        self.update(|hub, now| hub.router.shut_down(now));
    }

    pub(crate) fn is_stopping(&self) -> bool {
        *self.0.stopping.borrow()
    }

    /// Waits until the daemon has begun to shut down.
    pub async fn stopping(&self) {
        let _ = self.0.stopping.subscribe().wait_for(|stopping| *stopping).await;
    }

    /// Gives the router its ticks, and the history's answers. Ready once it has shut down.
    pub(crate) fn poll_router(&self, cx: &mut Context<'_>, timer: &mut Timer) -> Poll<()> {
        while let Poll::Ready(saved) = self.0.stores.history.poll_saved(cx) {
            self.update(|hub, now| hub.router.saved(now, saved));
        }
        self.update(|hub, now| {
            if hub.router.wake_at().is_some_and(|wake_at| wake_at <= now) {
                hub.router.tick(now);
            }
            let wake_at = hub.router.wake_at();
            if timer.poll(cx, wake_at) {
                sump_client::internal::continue_later(cx);
            }
            hub.ticker = Some((cx.waker().clone(), wake_at));
            if hub.router.is_shut_down() { Poll::Ready(()) } else { Poll::Pending }
        })
    }

    /// Kills whatever still runs, lets clients read their last answers, and flushes every file.
    pub(crate) async fn close(&self) {
        let logs = self.update(|hub, _| {
            hub.router.end();
            hub.drivers.close()
        });
        let deadline = Instant::now() + LAST_READS;
        while !self.hub().links.is_empty() && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        for log in logs {
            log.flush();
        }
        let Stores { storage, history, console, .. } = &self.0.stores;
        history.close();
        storage.finish();
        console.flush();
    }
}
