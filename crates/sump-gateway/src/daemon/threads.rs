//! Makes a daemon, and starts the threads that touch the disk for it.

use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::time::Instant;

use sump_client::internal::now;
use sump_core::router::{IdMap, Router};

use super::capacity::Capacity;
use super::config_watch::{self, ConfigWatch};
use super::drivers::Drivers;
use super::handle::Daemon;
use super::hub::{Hub, Stores};
use super::storage::{Storage, load_catalogs};
use super::survey;
use crate::config::Config;
use crate::store::history::History;
use crate::store::home::Home;
use crate::store::log::Console;
use crate::sys::{limits, random};

pub(crate) fn start(home: Home, config: &Config, watch: ConfigWatch) -> io::Result<Daemon> {
    let descriptor_limit = limits::raise_descriptor_limit();
    limits::grow_descriptor_table(descriptor_limit);
    let mut router = Router::new(now(), config, load_catalogs(&home), random::unguessable);
    // One processor is left to the thread that serves calls.
    let others = std::thread::available_parallelism().map_or(0, |all| all.get() - 1);
    router.limit_starts(NonZeroUsize::new(others).unwrap_or(NonZeroUsize::MIN));
    let hub = Hub {
        router,
        drivers: Drivers::default(),
        capacity: Capacity { descriptor_limit, connections: 0 },
        links: IdMap::default(),
        ticker: None,
        config_file: watch.file().into(),
        config_error: None,
        http: None,
        started_at: Instant::now(),
    };
    let console = Arc::new(Console::default());
    let history_console = console.clone();
    let history = History::new(&home, move |problem| history_console.say(problem));
    let (storage, storage_thread) = Storage::new();
    let (surveys, to_survey) = sync_channel(survey::MAX_WAITING);
    let (refreshes, to_refresh) = sync_channel(config_watch::MAX_WAITING);
    let (logins, values) = Default::default();
    let stores = Stores { home, console, storage, history, logins, values };
    let daemon = Daemon::new(hub, stores, surveys, refreshes);
    daemon.take_config(config);
    spawn("sump-config", &daemon, move |daemon| watch.run(&to_refresh, |it| daemon.reload(it)))?;
    spawn("sump-storage", &daemon, move |daemon| {
        storage_thread.run(daemon.home(), || daemon.survey())
    })?;
    spawn("sump-survey", &daemon, move |daemon| survey::run(&to_survey, || daemon.survey()))?;
    Ok(daemon)
}

fn spawn(
    name: &str,
    daemon: &Daemon,
    work: impl FnOnce(&Daemon) + Send + 'static,
) -> io::Result<()> {
    let daemon = daemon.clone();
    std::thread::Builder::new().name(name.into()).spawn(move || work(&daemon)).map(drop)
}
