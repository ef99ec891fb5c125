//! The handle that finds, starts, watches and steers the daemon.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sump_wire::{Message, raw};
use tokio::time::{Instant, sleep, timeout_at};

use super::dial::{Dialed, dial};
use super::start::start;
use super::{Attach, DaemonError, PendingCall, PendingId, method};

/// A new daemon listens within milliseconds, but it may first have to wait while the last one
/// finishes its calls and stops its servers.
const START_TIMEOUT: Duration = Duration::from_secs(30);

/// Of several daemons that start at once, the losers fail a moment before the winner listens.
const MAX_FAILED_STARTS: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_millis(10);

const SOCKET_NAME: &str = "sump.sock";

/// Where `sump serve` listens. It holds no connection: each method opens its own.
///
/// [`Server::daemon`](crate::Server::daemon) calls the daemon's servers.
#[derive(Clone, Debug)]
pub struct Daemon {
    socket: PathBuf,
    /// The `SUMP_HOME` of a daemon that this handle starts, if it is not this program's own.
    home: Option<PathBuf>,
    /// `None` if this handle starts no daemon.
    program: Option<PathBuf>,
}

impl Daemon {
    /// The daemon that `sump` itself would reach from this program's environment.
    pub fn from_env() -> Result<Self, DaemonError> {
        let usual = if cfg!(target_os = "macos") {
            "Library/Application Support/sump"
        } else {
            ".local/state/sump"
        };
        let named = std::env::var_os("SUMP_HOME").and_then(|it| std::path::absolute(it).ok());
        let folder =
            named.or_else(|| Some(std::env::home_dir()?.join(usual))).ok_or_else(|| {
                DaemonError::Rejected("there is no home folder; set HOME or SUMP_HOME".into())
            })?;
        Ok(Self { home: None, ..Self::at(folder) })
    }

    /// The daemon whose `SUMP_HOME` is `folder`.
    pub fn at(folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        Self { socket: folder.join(SOCKET_NAME), home: Some(folder), program: Some("sump".into()) }
    }

    /// Sets the program that is run to start a daemon. By default it is `sump`, from `PATH`.
    #[must_use]
    pub fn program(self, program: impl Into<PathBuf>) -> Self {
        Self { program: Some(program.into()), ..self }
    }

    /// Uses only a daemon that runs already. What would have started one then fails with
    /// [`NotRunning`](DaemonError::NotRunning).
    #[must_use]
    pub fn no_start(self) -> Self {
        Self { program: None, ..self }
    }

    /// The path of its socket.
    pub fn socket(&self) -> &Path {
        &self.socket
    }

    /// Its status, with the fields of `sump status --json`. `T` may be `serde_json::Value`.
    pub async fn status<T: DeserializeOwned>(&self) -> Result<T, DaemonError> {
        decode(&self.ask(method::STATUS, json!({})).await?.reply)
    }

    /// The calls that wait for a person's yes, oldest first.
    pub async fn pending(&self) -> Result<Vec<PendingCall>, DaemonError> {
        #[derive(Deserialize)]
        struct Reply {
            pending: Vec<PendingCall>,
        }

        Ok(decode::<Reply>(&self.ask(method::PENDING, json!({})).await?.reply)?.pending)
    }

    /// Lets a pending call run. It is [`Rejected`](DaemonError::Rejected) if the call waits no
    /// longer.
    pub async fn approve(&self, id: &PendingId) -> Result<(), DaemonError> {
        self.ask(method::APPROVE, json!({"id": id})).await.map(drop)
    }

    /// Fails a pending call without running it.
    pub async fn refuse(&self, id: &PendingId) -> Result<(), DaemonError> {
        self.ask(method::REFUSE, json!({"id": id})).await.map(drop)
    }

    /// Begins to replace a server's processes, and starts a daemon if none runs. A server that has
    /// a process for each directory gets one for this program's.
    pub async fn restart(&self, server: &str) -> Result<(), DaemonError> {
        let params = Attach::new().servers([server]).params();
        self.ask_or_start(method::RESTART, params).await.map(drop)
    }

    /// Begins to stop a server. Its calls fail until it is restarted.
    pub async fn stop_server(&self, server: &str) -> Result<(), DaemonError> {
        self.ask(method::STOP, json!({"server": server})).await.map(drop)
    }

    /// Begins to stop the daemon, which first lets its live calls finish.
    pub async fn stop(&self) -> Result<(), DaemonError> {
        self.ask(method::STOP, json!({})).await.map(drop)
    }

    /// Starts a daemon in the background, unless one runs.
    pub async fn start(&self) -> Result<(), DaemonError> {
        self.ask_or_start(method::STATUS, json!({})).await.map(drop)
    }

    /// Opens a connection for calls, and starts a daemon if none runs.
    pub(super) async fn attach(&self, attach: &Attach) -> Result<Dialed, DaemonError> {
        let dialed = self.ask_or_start(method::ATTACH, attach.params()).await?;
        attach.check_echo(&dialed.reply)?;
        Ok(dialed)
    }

    pub(super) async fn ask(&self, method: &str, params: Value) -> Result<Dialed, DaemonError> {
        dial(&self.socket, &Message::request(0, method, &params.to_string())).await
    }

    async fn ask_or_start(&self, method: &str, params: Value) -> Result<Dialed, DaemonError> {
        let Some(program) = &self.program else { return self.ask(method, params).await };
        let deadline = Instant::now() + START_TIMEOUT;
        let mut complaint = "it stopped again at once".to_owned();
        for failures in 0..=MAX_FAILED_STARTS {
            match self.ask(method, params.clone()).await {
                Err(DaemonError::NotRunning) => {}
                outcome => return outcome,
            }
            if failures == MAX_FAILED_STARTS {
                break;
            }
            match timeout_at(deadline, start(program, self.home.as_deref())).await {
                Ok(Ok(())) => {}
                Ok(Err(DaemonError::Failed(said))) => {
                    complaint = said;
                    sleep(FIRST_PAUSE * (1 << failures)).await;
                }
                Ok(Err(error)) => return Err(error),
                Err(_) => {
                    complaint = "it is stuck".into();
                    break;
                }
            }
        }
        Err(DaemonError::Failed(format!("the daemon did not start: {complaint}")))
    }
}

fn decode<T: DeserializeOwned>(reply: &Message) -> Result<T, DaemonError> {
    raw::decode(reply.body())
        .map_err(|error| DaemonError::Failed(format!("the daemon's answer is of no use: {error}")))
}
