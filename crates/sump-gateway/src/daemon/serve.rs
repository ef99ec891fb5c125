//! The daemon's life, from claiming its socket to its last flush.

use std::io;
use std::path::PathBuf;
use std::sync::mpsc::sync_channel;
use std::sync::{Arc, Mutex};
use std::task::Poll;
use std::time::{Duration, Instant};

use sump_client::internal::Alarm;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;

use super::hub::Hub;
use super::keeper::{Chores, Sources, load_catalogs};
use super::{Daemon, Shared, capacity, survey};
use crate::config::Config;
use crate::front::socket::Listener;
use crate::store::home::Home;
use crate::store::log::Console;
use crate::sys::signals::StopSignals;
use crate::sys::systemd;

/// How long clients get to read their last answers.
const LAST_READS: Duration = Duration::from_secs(1);

pub struct Plan {
    pub home: Home,
    /// It is watched even if it does not exist yet.
    pub config_file: PathBuf,
    pub config: Config,
}

/// A daemon that has its socket, and serves once it is run.
pub struct Serving {
    daemon: Daemon,
    listener: Listener,
    signals: StopSignals,
}

impl Serving {
    pub fn start(Plan { home, config_file, config }: Plan) -> io::Result<Self> {
        crate::sys::heap::share_among_threads();
        let signals = StopSignals::without_hangup()?;
        // By custom SIGHUP reloads a daemon, which this one does unasked.
        drop(signal(SignalKind::hangup())?);
        // Whoever sees the socket may edit the config, so that is looked at first.
        let sources = Sources::look(&config_file, &config);
        let listener = Listener::claim(&home.socket())?;
        let descriptor_limit = capacity::raise_descriptor_limit();
        capacity::grow_descriptor_table(descriptor_limit);
        let hub = Mutex::new(Hub::new(config, load_catalogs(&home), descriptor_limit));
        let ((chores, to_keep), (surveys, to_survey)) =
            (Chores::new(), sync_channel(survey::MOST_WAITING));
        let (runtime, console) = (tokio::runtime::Handle::current(), Console::default());
        let daemon = Daemon(Arc::new(Shared {
            home,
            hub,
            runtime,
            console,
            chores,
            surveys,
            stop_asked: Notify::new(),
            stopping: Default::default(),
        }));
        let (keeper, surveyor) = (daemon.clone(), daemon.clone());
        let thread = |name: &str| std::thread::Builder::new().name(name.into());
        thread("sump-keeper").spawn(move || keeper.keep(&to_keep, &config_file, sources))?;
        thread("sump-survey").spawn(move || surveyor.answer_surveys(&to_survey))?;
        Ok(Self { daemon, listener, signals })
    }

    pub fn daemon(&self) -> &Daemon {
        &self.daemon
    }

    /// Serves until a signal or a client stops it. A second signal kills the servers at once.
    pub async fn run(self) {
        let Self { daemon, listener, mut signals } = self;
        let overview = daemon.snapshot();
        let (socket, servers) = (daemon.home().socket(), overview.servers.len());
        let connections = overview.max_connections.unwrap_or_default();
        daemon.say(&format!(
            "listening on {} (servers: {servers}, connections: up to {connections})",
            socket.display()
        ));
        systemd::notify("READY=1");
        let stop = async {
            tokio::select! {
                () = signals.next() => {}
                () = daemon.0.stop_asked.notified() => {}
            }
            systemd::notify("STOPPING=1");
            daemon.0.stopping.send_replace(true);
            daemon.say("stopping, once live calls are done");
            daemon.update(|hub, now| hub.router.shut_down(now));
            signals.next().await;
        };
        tokio::select! {
            () = listener.accept(&daemon) => {}
            () = daemon.keep_time() => {}
            () = stop => {}
        }
        daemon.close().await;
        // The next daemon may start once the socket is given up, so that comes last.
        drop(listener);
    }
}

impl Daemon {
    /// Ticks the router until it has shut down. The watchdog is fed from here, on the thread and
    /// under the lock that serve calls, so that systemd sees it if they ever freeze.
    async fn keep_time(&self) {
        let (mut ticks, mut meals) = (Alarm::default(), Alarm::default());
        let period = systemd::watchdog_period();
        let mut next_meal = period.map(|_| Instant::now());
        std::future::poll_fn(|cx| {
            loop {
                let mut hub = self.hub();
                if hub.router.is_shut_down() {
                    return Poll::Ready(());
                }
                while meals.poll(cx, next_meal) {
                    systemd::notify("WATCHDOG=1");
                    next_meal = period.map(|period| Instant::now() + period);
                }
                let wake_at = hub.router.wake_at();
                if !ticks.poll(cx, wake_at) {
                    hub.clock = Some((cx.waker().clone(), wake_at));
                    return Poll::Pending;
                }
                drop(hub);
                self.update(|hub, now| hub.router.tick(now));
            }
        })
        .await;
    }

    async fn close(&self) {
        let logs = self.update(|hub, _| {
            hub.closed = true;
            hub.running.clear();
            hub.clients.values_mut().for_each(|mailbox| mailbox.wake());
            std::mem::take(&mut hub.logs)
        });
        let deadline = Instant::now() + LAST_READS;
        while !self.hub().clients.is_empty() && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        logs.values().for_each(|(_, log)| log.flush());
        self.0.chores.finish();
        self.0.console.flush();
    }
}
