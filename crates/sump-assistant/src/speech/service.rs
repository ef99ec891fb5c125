//! One Wyoming service: at an address, or a command that sump starts, replaces and stops.
//!
//! Each sentence has a connection of its own, so a fault cannot reach the next one.

use std::time::Duration;

use sump_client::internal::Piped;
use sump_core::assistant::{Address, SpeechService, VoiceConfig};
use tokio::time::{sleep, timeout};

use super::command::Command;
use super::connection::Connection;
use super::error::{Problem, SpeechError, within};
use super::folder::PrivateFolder;

/// How often a starting command's socket is tried.
const DIAL_INTERVAL: Duration = Duration::from_millis(20);
/// A dying process closes its socket a moment before its exit can be seen.
const EXIT_GRACE: Duration = Duration::from_millis(200);
/// How long a command has between SIGTERM and SIGKILL.
const STOP_TIMEOUT: Duration = Duration::from_secs(2);

pub struct Service {
    source: Source,
    pub timeout: Duration,
    start_timeout: Duration,
}

enum Source {
    At { name: String, address: Address },
    Command { command: Command, running: Option<Box<Running>> },
}

struct Running {
    process: Piped,
    address: Address,
    /// Whether it has ever taken a connection.
    has_listened: bool,
    /// Holds its socket and its temporary files.
    _folder: PrivateFolder,
}

impl Service {
    /// `key` is its key in `[assistant.voice]`.
    pub fn new(key: &str, service: &SpeechService, config: &VoiceConfig) -> Self {
        let source = match service {
            SpeechService::At(address) => {
                Source::At { name: format!("{key} ({address})"), address: address.clone() }
            }
            SpeechService::Command(line) => {
                Source::Command { command: Command::new(key, line), running: None }
            }
        };
        Self { source, timeout: config.timeout, start_timeout: config.start_timeout }
    }

    /// Starts the service's command without waiting for it, so that its model loads early. If that
    /// fails, [`connect`](Self::connect) tries again and reports why.
    pub async fn warm_up(&mut self) {
        if let Source::Command { command, running: running @ None } = &mut self.source {
            *running = Running::start(command).await.ok();
        }
    }

    pub async fn connect(&mut self) -> Result<Connection, SpeechError> {
        let (command, slot) = match &mut self.source {
            Source::At { name, address } => {
                let opened = timeout(self.timeout, Connection::open(address)).await;
                let opened = opened.unwrap_or_else(|elapsed| Err(elapsed.into()));
                return opened.map_err(|error| SpeechError::new(name, Problem::Unreachable(error)));
            }
            Source::Command { command, running } => (command, running),
        };
        // A process that has died since the last sentence is replaced, and this sentence is not lost.
        if let Some(running) = slot.as_ref().filter(|running| running.has_listened) {
            match Connection::open(&running.address).await {
                Ok(connection) if !running.process.has_ended() => return Ok(connection),
                _ => *slot = None,
            }
        }
        let running = match slot {
            Some(running) => running,
            None => slot.insert(Running::start(command).await?),
        };
        let dialled = running.dial(self.start_timeout).await;
        let dialled = dialled.map_err(|problem| command.failure(&running.process, problem));
        dialled.inspect_err(|_| *slot = None)
    }

    /// Has `talk` use a new connection, within the timeout.
    pub async fn exchange<T, F: Future<Output = Result<T, Problem>>>(
        &mut self,
        talk: impl FnOnce(Connection) -> F,
    ) -> Result<T, SpeechError> {
        let connection = self.connect().await?;
        match within(self.timeout, talk(connection)).await {
            Ok(answer) => Ok(answer),
            Err(problem) => Err(self.fail(problem).await),
        }
    }

    /// The error for a problem on a connection. A command is replaced.
    pub async fn fail(&mut self, mut problem: Problem) -> SpeechError {
        let (command, slot) = match &mut self.source {
            Source::At { name, .. } => return SpeechError::new(name, problem),
            Source::Command { command, running } => (command, running),
        };
        let Some(mut running) = slot.take() else {
            return SpeechError::new(&command.name, problem);
        };
        if matches!(problem, Problem::Closed)
            && let Ok(exit) = timeout(EXIT_GRACE, running.process.ended()).await
        {
            problem = Problem::Ended(exit);
        }
        let error = command.failure(&running.process, problem);
        drop(running);
        self.warm_up().await;
        error
    }

    /// Lets its command end in order. Dropping the service kills it at once.
    pub async fn stop(self) {
        if let Source::Command { running: Some(mut running), .. } = self.source {
            running.process.terminate();
            let _ = timeout(STOP_TIMEOUT, running.process.ended()).await;
        }
    }
}

impl Running {
    async fn start(command: &Command) -> Result<Box<Self>, SpeechError> {
        let folder = PrivateFolder::new(command)?;
        let address = Address::Unix(folder.path().join("socket"));
        let mut command = command.clone();
        for arg in &mut command.launch.args {
            let text = arg.to_string_lossy();
            *arg = text.replace(SpeechService::PLACEHOLDER, &address.to_string()).into();
        }
        // faster-whisper and Piper pass sound through temporary files, which a kill would leave.
        command.launch.env.push(("TMPDIR".into(), folder.path().into()));
        let (process, pipes) = command.start().await?;
        let mut stdout = pipes.stdout;
        tokio::spawn(async move { tokio::io::copy(&mut stdout, &mut tokio::io::sink()).await });
        Ok(Box::new(Self { process, address, has_listened: false, _folder: folder }))
    }

    /// Waits until the process listens.
    async fn dial(&mut self, limit: Duration) -> Result<Connection, Problem> {
        let dial = async {
            loop {
                match Connection::open(&self.address).await {
                    Ok(connection) => return connection,
                    Err(_) => sleep(DIAL_INTERVAL).await,
                }
            }
        };
        let connection = tokio::select! {
            dialled = timeout(limit, dial) => dialled.map_err(|_| Problem::NotListening(limit))?,
            exit = self.process.ended() => return Err(Problem::Ended(exit)),
        };
        self.has_listened = true;
        Ok(connection)
    }
}
