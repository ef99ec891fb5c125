//! Which server a command asks: one that it runs itself, or the daemon's.

use std::ffi::OsString;

use anyhow::anyhow;
use serde_json::{Value, json};
use sump_client::internal::daemon_limits;
use sump_client::{Attach, Builder, DaemonError, Error, Failure, FailureKind, Server};
use sump_core::router::SEPARATOR;
use sump_gateway::remote;

use crate::exit::usage;
use crate::limit_flags::LimitFlags;

// The flags that `tools`, `call`, `read` and `prompt` share.
#[derive(clap::Args)]
pub struct Options {
    /// Print the server's answer, or the error, as JSON
    #[arg(long)]
    pub json: bool,
    /// Show every message on stderr
    #[arg(long)]
    pub trace: bool,
    /// A remote server's URL, in place of one of the daemon's servers
    #[arg(long, conflicts_with = "command")]
    pub url: Option<String>,
    /// A command to run as the server, in place of one of the daemon's
    #[arg(value_name = "CMD", last = true)]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub limits: LimitFlags,
}

#[derive(Clone, PartialEq, Eq)]
pub enum Target {
    /// The command in the [`Options`].
    Command,
    /// A remote server that is in no config.
    Url(String),
    /// One of the daemon's servers, or all of them as one.
    Daemon(Option<String>),
}

impl Target {
    /// Splits `SERVER.NAME` or `SERVER__NAME`. With a command or a URL, the word is just the name.
    pub fn parse(word: Option<&str>, options: &Options) -> (Self, Option<String>) {
        if !options.command.is_empty() {
            return (Self::Command, word.map(str::to_owned));
        }
        if let Some(url) = &options.url {
            return (Self::Url(url.clone()), word.map(str::to_owned));
        }
        if let Some(url) = word.filter(|word| remote::is_url(word)) {
            return (Self::Url(url.to_owned()), None);
        }
        match word.and_then(|word| word.split_once('.').or_else(|| word.split_once(SEPARATOR))) {
            Some((server, name)) => (Self::Daemon(Some(server.to_owned())), Some(name.to_owned())),
            None => (Self::Daemon(word.map(str::to_owned)), None),
        }
    }

    /// A name from this target's list, as [`parse`](Self::parse) takes it.
    pub fn qualify(&self, name: &str) -> String {
        match self {
            Self::Command | Self::Url(_) => name.to_owned(),
            Self::Daemon(Some(server)) => format!("{server}.{name}"),
            Self::Daemon(None) => name.replacen(SEPARATOR, ".", 1),
        }
    }

    pub(super) fn builder(&self, options: &Options) -> anyhow::Result<Builder> {
        match (self, &options.command[..]) {
            (Self::Command, []) => Err(usage("give the server's command after --")),
            (Self::Command, [program, args @ ..]) => {
                let builder =
                    Server::command(program).args(args).examine(sump_doctor::describe_process);
                Ok(builder.limits(options.limits.0.clone()))
            }
            (Self::Url(url), _) => {
                let mut config = remote::server_at(url).map_err(usage)?;
                config.limits = options.limits.0.clone();
                let relay = remote::launch(&config);
                let mut builder = Server::command(relay.program).args(relay.args);
                for (name, value) in relay.env {
                    builder = builder.env(name, value);
                }
                Ok(builder.name(config.name).limits(config.limits))
            }
            (Self::Daemon(server), _) => {
                let attach = Attach::new().servers(server).guest();
                let builder = Server::daemon(&crate::daemon::handle()?, attach);
                Ok(builder.limits(options.limits.over(daemon_limits())?))
            }
        }
    }
}

/// Gives an error its words and its exit code. `show` gets it as a JSON-RPC error, unless the
/// user's own input caused it.
pub(super) fn explain(error: anyhow::Error, show: impl FnOnce(Value)) -> anyhow::Error {
    match error.downcast_ref() {
        Some(Error::Rpc(refusal)) => {
            show(json!(refusal));
            if refusal.is_sumps() { anyhow!("{}", refusal.message) } else { error }
        }
        Some(Error::Failed(failure)) => {
            let message = failure.to_string();
            show(json!({"code": failure.kind.code(), "message": message, "data": failure}));
            error
        }
        Some(Error::Daemon(DaemonError::Rejected(problem))) => usage(problem),
        Some(Error::Daemon(problem)) => {
            let is_busy = matches!(problem, DaemonError::Busy(_));
            let kind = if is_busy { FailureKind::Busy } else { FailureKind::StartFailed };
            let data = Failure::new(kind, &"the daemon".into(), "");
            show(json!({"code": kind.code(), "message": problem.to_string(), "data": data}));
            error
        }
        _ => error,
    }
}
