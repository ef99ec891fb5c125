//! What a client tells the daemon about itself when it connects.

use std::path::PathBuf;

use serde_json::{Map, Value, json};
use sump_wire::{Message, raw};

use super::DaemonError;

/// Which of the daemon's servers a connection reaches, and on whose behalf.
#[derive(Clone, Debug, Default)]
#[must_use = "these are options for Server::daemon"]
pub struct Attach {
    servers: Vec<String>,
    directory: Option<PathBuf>,
    profile: Option<String>,
    assistant: bool,
    guest: bool,
}

impl Attach {
    /// All servers as one, for this program's working directory and environment.
    pub fn new() -> Self {
        Self::default()
    }

    /// Offers only these servers. A single one keeps its own names for tools and prompts. With
    /// several, as with all, they are named `SERVER__NAME`.
    pub fn servers(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.servers.extend(names.into_iter().map(Into::into));
        self
    }

    /// Picks the process of a server that has one for each directory.
    pub fn directory(self, directory: impl Into<PathBuf>) -> Self {
        Self { directory: Some(directory.into()), ..self }
    }

    /// Sees the tools through one of the config's profiles.
    pub fn profile(self, name: impl Into<String>) -> Self {
        Self { profile: Some(name.into()), ..self }
    }

    /// Acts on a person's sentences, so destructive calls need a yes unless the config says
    /// otherwise.
    pub fn assistant(self) -> Self {
        Self { assistant: true, ..self }
    }

    /// Joins any process that runs for the directory, whichever client it was started for. A guest
    /// also learns each tool's effect, and is told when one of its calls waits for a yes.
    pub fn guest(self) -> Self {
        Self { guest: true, ..self }
    }

    /// The server, if there is just one.
    pub(crate) fn only_server(&self) -> Option<&str> {
        match &self.servers[..] {
            [server] => Some(server),
            _ => None,
        }
    }

    /// The params of `sump/attach`.
    pub(super) fn params(&self) -> Value {
        let directory = std::path::absolute(self.directory.as_deref().unwrap_or(".".as_ref()));
        let directory = directory.ok().and_then(|path| path.into_os_string().into_string().ok());
        let env = std::env::vars_os().filter_map(|(name, value)| {
            Some((name.into_string().ok()?, Value::String(value.into_string().ok()?)))
        });
        let mut params = json!({
            "server": self.only_server(),
            "directory": directory,
            "env": env.collect::<Map<_, _>>(),
            "guest": self.guest,
            "reconnects": true,
        });
        for (name, value, _) in self.restrictions() {
            params[name] = value;
        }
        params
    }

    /// A daemon of an earlier release ignores the params that it does not know, and would offer
    /// more than was asked for. One that knows them repeats them in its reply.
    pub(super) fn check_echo(&self, reply: &Message) -> Result<(), DaemonError> {
        for (name, value, feature) in self.restrictions() {
            if reply.get(&[name]).and_then(|echo| raw::decode(echo).ok()) != Some(value) {
                return Err(DaemonError::TooOld(feature.into()));
            }
        }
        Ok(())
    }

    /// Each param that narrows what the client may do, with its value and its name in an error.
    fn restrictions(&self) -> impl Iterator<Item = (&'static str, Value, &'static str)> {
        let several = self.servers.len() > 1;
        [
            several.then(|| ("servers", json!(self.servers), "a choice of several servers")),
            self.profile.as_ref().map(|profile| ("profile", json!(profile), "profiles")),
            self.assistant.then(|| ("assistant", json!(true), "the assistant")),
        ]
        .into_iter()
        .flatten()
    }
}
