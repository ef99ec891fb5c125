//! Shows in the daemon's status which remote servers need a login.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use sump_client::State;
use sump_core::config::Config;
use sump_core::overview::Overview;

use super::oauth::Store;
use super::settings::Settings;
use crate::store::home::Home;

/// The store of each server that can have a login, by the server's name.
#[derive(Default)]
pub struct Logins(Mutex<Arc<HashMap<String, Store>>>);

impl Logins {
    pub fn configure(&self, config: &Config, home: &Home) {
        let remote = config.servers.iter().filter_map(|server| Settings::of(server).ok());
        let stores = remote.filter(Settings::may_use_oauth);
        let stores = stores.map(|settings| (settings.name.clone(), Store::of(home, &settings)));
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Arc::new(stores.collect());
    }

    /// It reads a file for each server, so it must not run on the thread that serves calls.
    pub fn mark_needed(&self, overview: &mut Overview) {
        let stores = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        for server in overview.servers.iter_mut().filter(|server| server.wrap_pid.is_none()) {
            if !matches!(server.state, State::Starting | State::Stopped)
                && let Some(store) = stores.get(&server.name)
                && store.read().is_ok_and(|record| record.needs_login)
            {
                server.state = State::NeedsLogin;
            }
        }
    }
}
