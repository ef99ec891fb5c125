//! The headers from a server's config. Those that come from commands are renewed after a 401.

use std::sync::Arc;

use reqwest::header::HeaderMap;
use sump_client::FailureKind;
use tokio::sync::{Mutex, watch};

use super::error::RemoteError;
use super::mask::Mask;
use super::settings::Settings;
use crate::store::home::Home;
use crate::value_command;

pub struct Headers {
    settings: Settings,
    home: Home,
    mask: Arc<Mask>,
    /// Each run of the commands gives a new `Arc`, even if the values stay the same.
    current: watch::Sender<Arc<HeaderMap>>,
    /// Locked while the commands run. It holds the error of their last run.
    renewal: Mutex<Option<RemoteError>>,
}

impl Headers {
    pub fn new(settings: &Settings, home: &Home, mask: Arc<Mask>) -> Result<Self, String> {
        Ok(Self {
            current: watch::Sender::new(Arc::new(settings.header_map()?)),
            settings: settings.clone(),
            home: home.clone(),
            mask,
            renewal: Mutex::default(),
        })
    }

    pub fn current(&self) -> Arc<HeaderMap> {
        self.current.borrow().clone()
    }

    /// Other headers than those that the server has `refused`, if the commands now give others.
    /// One run serves all the calls that were sent before it ended.
    pub async fn renew(
        &self,
        refused: &Arc<HeaderMap>,
    ) -> Result<Option<Arc<HeaderMap>>, RemoteError> {
        if self.settings.header_commands.is_empty() {
            return Ok(None);
        }
        let mut last_error = self.renewal.lock().await;
        if Arc::ptr_eq(refused, &self.current()) {
            let renewed = self.run_commands().await;
            *last_error = renewed.as_ref().err().map(|cause| {
                RemoteError::not_run(
                    FailureKind::StartFailed,
                    format!("answered 401, and sump {cause}."),
                )
            });
            self.current.send_replace(Arc::new(renewed.unwrap_or_else(|_| (**refused).clone())));
        }
        match &*last_error {
            Some(error) => Err(error.clone()),
            None => Ok(Some(self.current()).filter(|current| current != refused)),
        }
    }

    async fn run_commands(&self) -> Result<HeaderMap, String> {
        let mut settings = self.settings.clone();
        let (commands, home) = (settings.header_commands.clone(), self.home.clone());
        let timeout = settings.limits.start_timeout;
        let run = move || value_command::run_all(&commands, &home, timeout);
        let outputs =
            tokio::task::spawn_blocking(run).await.map_err(|error| error.to_string())??;
        for (name, output) in outputs {
            self.mask.add_token(&output);
            let value = format!("{}{output}", settings.header_commands[&name].prefix);
            settings.headers.insert(name, value);
        }
        settings.header_map().map_err(|problem| format!("found that {problem}"))
    }
}
