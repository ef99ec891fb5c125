//! The daemon's memory of the values that came from commands, so that a new process of a server
//! does not make a password manager ask again.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use sump_client::internal::LateEnv;
use sump_core::config::{Config, ServerConfig, Transport};
use sump_wire::secrets::LateSecrets;

use crate::store::home::Home;
use crate::{remote, value_command};

/// No method waits for a command.
#[derive(Default)]
pub struct ValueCache(Mutex<HashMap<String, Arc<ServerValues>>>);

struct ServerValues {
    config: ServerConfig,
    home: Home,
    /// Locked while the commands run, so that processes which start together run them once.
    outputs: Mutex<Option<BTreeMap<String, String>>>,
    is_stale: AtomicBool,
    secrets: Arc<LateSecrets>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl ValueCache {
    /// Takes a new config, and forgets all values.
    pub fn configure(&self, config: &Config, home: &Home) {
        let mut servers = lock(&self.0);
        let previous = std::mem::take(&mut *servers);
        for server in config.servers.iter().filter(|server| !server.value_commands.is_empty()) {
            let previous = previous.get(&server.name);
            // A server that the edit has not changed keeps its driver, and that holds this entry.
            let values = previous.filter(|it| it.has_commands_of(server)).cloned();
            let values = values.unwrap_or_else(|| {
                Arc::new(ServerValues {
                    config: server.clone(),
                    home: home.clone(),
                    outputs: Mutex::default(),
                    is_stale: AtomicBool::default(),
                    secrets: previous.map(|it| it.secrets.clone()).unwrap_or_default(),
                })
            });
            values.is_stale.store(true, Relaxed);
            servers.insert(server.name.clone(), values);
        }
    }

    /// The server's next start runs its commands again.
    pub fn forget(&self, server: &str) {
        if let Some(values) = lock(&self.0).get(server) {
            values.is_stale.store(true, Relaxed);
        }
    }

    /// What gives a server its values when it starts. `None` if it has no commands.
    pub fn late_env(&self, server: &str) -> Option<Arc<dyn LateEnv>> {
        lock(&self.0).get(server).map(|values| values.clone() as Arc<dyn LateEnv>)
    }
}

impl ServerValues {
    fn has_commands_of(&self, server: &ServerConfig) -> bool {
        self.config.value_commands == server.value_commands
            && self.config.transport == server.transport
            && self.config.limits.start_timeout == server.limits.start_timeout
    }

    fn outputs(&self) -> Result<BTreeMap<String, String>, String> {
        let mut known = lock(&self.outputs);
        if self.is_stale.swap(false, Relaxed) {
            *known = None;
        }
        if let Some(outputs) = &*known {
            return Ok(outputs.clone());
        }
        // A little less than the start's own deadline, whose error would not name the command.
        let timeout = self.config.limits.start_timeout.mul_f64(0.9);
        let outputs = value_command::run_all(&self.config.value_commands, &self.home, timeout)?;
        self.secrets.add(outputs.values());
        Ok(known.insert(outputs).clone())
    }
}

impl LateEnv for ServerValues {
    fn variables(&self) -> Result<Vec<(OsString, OsString)>, String> {
        let mut values = self.outputs()?;
        for (name, value) in &mut values {
            value.insert_str(0, &self.config.value_commands[name].prefix);
        }
        Ok(match &self.config.transport {
            Transport::Command { .. } => {
                values.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
            }
            Transport::Url { headers, .. } => {
                vec![remote::headers_variable(&headers.clone().into_iter().chain(values).collect())]
            }
        })
    }

    fn secrets(&self) -> Arc<LateSecrets> {
        self.secrets.clone()
    }
}
