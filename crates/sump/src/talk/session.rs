//! One conversation with the assistant, turn by turn.

use std::path::PathBuf;

use anyhow::bail;
use serde_json::Value;
use sump_assistant::{Assistant, Confirmer, Mode, Options, Output, Reply, Status};
use sump_client::{Attach, Daemon, Error, Server};
use sump_gateway::config::load_assistant;
use sump_gateway::sys::signals::StopSignals;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::input::Input;
use super::screen::Screen;
use crate::exit::{Exit, usage};

#[derive(clap::Args)]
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
    /// It leaves a slow call to run, and Ctrl-C cancels only what is awaited.
    Chat,
}

pub struct Session {
    assistant: Assistant,
    kind: Kind,
    config_file: PathBuf,
    screen: Screen,
    input: Input,
    interrupts: Signal,
    stop_signals: StopSignals,
    /// The warnings that have been shown.
    warnings: Vec<String>,
}

impl Session {
    /// `config_file` is used unless the daemon says that it has another.
    pub async fn start(
        daemon: Daemon,
        config_file: PathBuf,
        flags: Flags,
        (kind, confirmer): (Kind, Confirmer),
        input: Input,
    ) -> anyhow::Result<Self> {
        let explain = |error| match error {
            Error::Daemon(error) => crate::daemon::explain(error),
            error => error.into(),
        };
        let attach =
            flags.profile.into_iter().fold(Attach::new().assistant().guest(), Attach::profile);
        let name = if kind == Kind::Ask { "sump ask" } else { "sump chat" };
        let server = Server::daemon(&daemon, attach).client_info(name, env!("CARGO_PKG_VERSION"));
        let server = server.start().await.map_err(explain)?;
        let status: Value = daemon.status().await.map_err(crate::daemon::explain)?;
        let config_file = status["config"].as_str().map_or(config_file, PathBuf::from);
        let options = Options {
            mode: Mode { is_dry_run: flags.dry_run, confirmer },
            leaves_slow_calls: kind == Kind::Chat,
            client_for: sump_gateway::remote::client_for,
        };
        let config = load_assistant(&config_file).map_err(usage)?;
        let mut session = Self {
            assistant: Assistant::new(daemon, server, config, options).await.map_err(explain)?,
            kind,
            config_file,
            screen: Screen::new(flags.json),
            input,
            interrupts: signal(SignalKind::interrupt())?,
            stop_signals: StopSignals::listen()?,
            warnings: vec![],
        };
        session.warn(session.assistant.catalog().warnings().to_vec());
        Ok(session)
    }

    fn warn(&mut self, warnings: Vec<String>) {
        for warning in warnings.iter().filter(|it| !self.warnings.contains(it)) {
            self.screen.notice(warning);
        }
        self.warnings = warnings;
    }

    /// Takes up edits to the config, and changes to the servers' tools.
    pub async fn refresh(&mut self) {
        let (config, problem) = match load_assistant(&self.config_file) {
            Ok(config) => (config, None),
            Err(error) => (self.assistant.config().clone(), Some(error.to_string())),
        };
        self.assistant.refresh(config).await;
        self.warn(self.assistant.catalog().warnings().iter().cloned().chain(problem).collect());
    }

    pub fn forget(&mut self) {
        self.assistant.forget();
    }

    /// The next line of input. Late replies are shown meanwhile.
    pub async fn read(&mut self) -> anyhow::Result<Option<String>> {
        loop {
            tokio::select! {
                biased;
                output = self.assistant.next() => drop(self.show(output)?),
                line = self.input.next() => return Ok(line),
                () = self.stop_signals.next() => return self.interrupted(),
            }
        }
    }

    /// Says a sentence, and shows the reply.
    pub async fn turn(&mut self, sentence: &str) -> anyhow::Result<Reply> {
        self.assistant.say(sentence);
        loop {
            tokio::select! {
                biased;
                _ = self.interrupts.recv(), if self.kind == Kind::Chat => {
                    self.stop_signals = StopSignals::listen()?;
                    self.assistant.interrupt();
                }
                () = self.stop_signals.next() => return self.interrupted(),
                output = self.assistant.next() => {
                    if let Some(reply) = self.show(output)?.filter(|reply| !reply.is_late) {
                        return Ok(reply);
                    }
                }
            }
        }
    }

    /// Waits for the calls that were left to run. An open question counts as a no.
    pub async fn finish(&mut self) -> anyhow::Result<()> {
        self.assistant.forget();
        while self.assistant.has_tasks() {
            tokio::select! {
                output = self.assistant.next() => drop(self.show(output)?),
                () = self.stop_signals.next() => return self.interrupted(),
            }
        }
        Ok(())
    }

    fn interrupted<T>(&self) -> anyhow::Result<T> {
        bail!(
            "interrupted.{}",
            if self.assistant.has_tasks() { " A call may have run." } else { "" }
        )
    }

    fn show(&mut self, output: Output) -> anyhow::Result<Option<Reply>> {
        match output {
            Output::Progress(text) => self.screen.progress(&text),
            Output::Notice(text) => self.screen.notice(&text),
            Output::Reply(reply) => {
                if reply.is_question() {
                    self.input.discard_typed();
                }
                let text = self.input.around(self.screen.format(&reply)?);
                self.screen.print(&text)?;
                return Ok(Some(reply));
            }
        }
        Ok(None)
    }

    pub fn exit(reply: &Reply) -> Exit {
        match reply.status {
            Status::Done | Status::Told | Status::Running => Exit::Fine,
            Status::Question | Status::Confirm | Status::Declined | Status::Error => Exit::Problem,
            Status::Failed => Exit::Failed,
        }
    }
}
