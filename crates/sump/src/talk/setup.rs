//! Connects an assistant to the daemon, in the mode that a command needs.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::Value;
use sump_assistant::{Assistant, Confirmer, Medium, Mode, Options};
use sump_client::{Attach, Daemon, Error, Server};
use sump_core::assistant::AssistantConfig;
use sump_gateway::config::{ConfigError, load_assistant};
use sump_gateway::store::home::Home;

use crate::exit::usage;

#[derive(Clone, clap::Args)]
pub struct Flags {
    /// Only tell what would be called, and why
    #[arg(long)]
    dry_run: bool,
    /// Print each reply as a line of JSON
    #[arg(long)]
    pub json: bool,
    /// Use only the tools of this profile
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// It waits for each call, and Ctrl-C ends it.
    Ask,
    /// The same for a recorded sentence.
    AskByAudio,
    /// It leaves a slow call to run, and Ctrl-C cancels only what is awaited.
    Chat,
    /// The same by microphone and speaker.
    Voice,
    /// A conversation of `sump voice --serve`.
    Satellite,
}

impl Kind {
    pub fn is_conversation(self) -> bool {
        !matches!(self, Self::Ask | Self::AskByAudio)
    }
}

#[derive(Clone)]
pub struct Setup {
    pub daemon: Daemon,
    /// It is used unless the daemon says that it has another.
    pub config_file: PathBuf,
    pub flags: Flags,
    pub kind: Kind,
    pub confirmer: Confirmer,
    /// The token whose holder is speaking, if it is not the owner.
    pub token_name: Option<String>,
    /// The config as it was last read well. Clones share it, so that a broken edit stops no new
    /// conversation of a service.
    pub last_config: Arc<Mutex<Option<AssistantConfig>>>,
}

impl Setup {
    /// For the user's own daemon.
    pub fn new(flags: Flags, kind: Kind, confirmer: Confirmer) -> anyhow::Result<Self> {
        let daemon = crate::daemon::handle()?;
        let config_file = Home::from_env().map_err(usage)?.config_file();
        Ok(Self {
            daemon,
            config_file,
            flags,
            kind,
            confirmer,
            token_name: None,
            last_config: Arc::default(),
        })
    }

    pub async fn connect(&mut self) -> anyhow::Result<Assistant> {
        let explain = |error| match error {
            Error::Daemon(error) => crate::daemon::explain(error),
            error => error.into(),
        };
        let (name, medium) = match self.kind {
            Kind::Ask => ("sump ask", Medium::Text),
            Kind::AskByAudio => ("sump ask", Medium::Recording),
            Kind::Chat => ("sump chat", Medium::Text),
            Kind::Voice => ("sump voice", Medium::Voice),
            Kind::Satellite => ("sump voice --serve", Medium::Satellite),
        };
        let name = match &self.token_name {
            Some(token) => format!("{name} (token {token})"),
            None => name.into(),
        };
        let profile = self.flags.profile.clone();
        let attach = profile.into_iter().fold(Attach::new().assistant().guest(), Attach::profile);
        let server =
            Server::daemon(&self.daemon, attach).client_info(&name, env!("CARGO_PKG_VERSION"));
        let server = server.start().await.map_err(explain)?;
        let status: Value = self.daemon.status().await.map_err(crate::daemon::explain)?;
        if let Some(file) = status["config"].as_str() {
            self.config_file = file.into();
        }
        let (config, _) = self.load_config().map_err(usage)?;
        let options = Options {
            mode: Mode { is_dry_run: self.flags.dry_run, confirmer: self.confirmer, medium },
            leaves_slow_calls: self.kind.is_conversation(),
            client_for: sump_gateway::remote::client_for,
        };
        Assistant::new(self.daemon.clone(), server, config, options).await.map_err(explain)
    }

    /// Has the assistant take up edits to the config, and changes to the servers' tools. If the
    /// config is broken it keeps the last one, and this says what is wrong.
    pub async fn refresh(&self, assistant: &mut Assistant) -> Option<String> {
        let (config, problem) = self.load_config().ok()?;
        assistant.refresh(config).await;
        problem.map(|problem| problem.to_string())
    }

    /// The config, or else the last good one with what is wrong now. It fails if there is neither.
    fn load_config(&self) -> Result<(AssistantConfig, Option<ConfigError>), ConfigError> {
        let loaded = load_assistant(&self.config_file);
        let mut last = self.last_config.lock().unwrap_or_else(PoisonError::into_inner);
        match (loaded, &*last) {
            (Ok(config), _) => Ok((last.insert(config).clone(), None)),
            (Err(problem), Some(last)) => Ok((last.clone(), Some(problem))),
            (Err(problem), None) => Err(problem),
        }
    }
}
