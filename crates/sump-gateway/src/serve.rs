//! The daemon's life, from claiming its socket to its last flush.

use std::io;
use std::path::PathBuf;
use std::time::Instant;

use sump_client::internal::{Alarm, Timer};
use tokio::signal::unix::{SignalKind, signal};

use crate::config::Config;
use crate::daemon::{self, ConfigWatch, Daemon};
use crate::front::socket::Listener;
use crate::store::home::Home;
use crate::sys::signals::StopSignals;
use crate::sys::systemd;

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
        let watch = ConfigWatch::new(config_file, &config);
        let listener = Listener::claim(&home.socket())?;
        Ok(Self { daemon: daemon::start(home, &config, watch)?, listener, signals })
    }

    pub fn daemon(&self) -> &Daemon {
        &self.daemon
    }

    /// Serves until a signal or a client stops it. A second signal kills the servers at once.
    pub async fn run(self) {
        let Self { daemon, listener, mut signals } = self;
        let (socket, servers) = (daemon.home().socket(), daemon.snapshot().servers.len());
        let connections = daemon.max_connections();
        daemon.say(&format!(
            "listening on {} (servers: {servers}, connections: up to {connections})",
            socket.display()
        ));
        systemd::notify("READY=1");
        let stop = async {
            tokio::select! {
                () = signals.next() => {}
                () = daemon.stop_asked() => {}
            }
            systemd::notify("STOPPING=1");
            daemon.say("stopping, once live calls are done");
            daemon.begin_shutdown();
            signals.next().await;
        };
        tokio::select! {
            () = listener.accept(&daemon) => {}
            () = run_router(&daemon) => {}
            () = stop => {}
        }
        daemon.close().await;
        // The next daemon may start once the socket is given up, so that comes last.
        drop(listener);
    }
}

/// Ticks the router until it has shut down. systemd's watchdog is notified from here, on the
/// thread and after the lock that serve calls, so that systemd sees it if they ever freeze.
async fn run_router(daemon: &Daemon) {
    let (mut timer, mut watchdog) = (Timer::default(), Alarm::default());
    let period = systemd::watchdog_period();
    let mut notify_at = period.map(|_| Instant::now());
    std::future::poll_fn(|cx| {
        let outcome = daemon.poll_router(cx, &mut timer);
        while watchdog.poll(cx, notify_at) {
            systemd::notify("WATCHDOG=1");
            notify_at = period.map(|period| Instant::now() + period);
        }
        outcome
    })
    .await;
}
