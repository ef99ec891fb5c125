//! Reaches the daemon from another process, and starts it if need be.

use std::io::{self, ErrorKind};
use std::os::unix::net::SocketAddr;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use sump_client::FailureKind;
use sump_wire::{Frame, Framer, Message, code};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::store::home::Home;

/// A daemon answers its own methods at once, so one that takes this long is frozen.
const PATIENCE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(10);

/// Far more than the status of any real daemon.
const REPLY_BYTES: usize = 64 << 20;
const COMPLAINT_BYTES: usize = 4096;

#[derive(Debug, thiserror::Error)]
pub enum DialError {
    #[error("no daemon is running")]
    NoDaemon,
    /// The request or the config is wrong.
    #[error("{0}")]
    Wrong(String),
    #[error("{0}")]
    Busy(String),
    #[error("{0}")]
    Failed(String),
}

/// A connection on which one request was answered.
pub struct Dialed {
    pub stream: UnixStream,
    pub reply: Message,
}

pub(super) fn address(path: &Path) -> io::Result<SocketAddr> {
    SocketAddr::from_pathname(path).map_err(|_| {
        io::Error::other("the path is too long for a socket; set SUMP_HOME to a shorter one")
    })
}

/// Sends one of sump's own requests to the daemon that is running.
pub async fn ask(home: &Home, method: &str, params: &str) -> Result<Dialed, DialError> {
    let (socket, request) = (home.socket(), Message::request(0, method, params));
    let failed = |problem: &dyn std::fmt::Display| {
        DialError::Failed(format!("{}: {problem}", socket.display()))
    };
    let attempts = async {
        loop {
            match exchange(&socket, &request).await {
                // The backlog was full, or the daemon hung up before the request was there.
                Ok(None) => sleep(RETRY).await,
                Err(error) if error.kind() == ErrorKind::WouldBlock => sleep(RETRY).await,
                Ok(Some(dialed)) => return Ok(dialed),
                Err(error) => return Err(error),
            }
        }
    };
    let frozen = format!(
        "the daemon did not answer within {PATIENCE:?}. See: sump doctor {}",
        socket.display()
    );
    let dialed = timeout(PATIENCE, attempts).await.map_err(|_| DialError::Failed(frozen))?;
    let dialed = dialed.map_err(|error| match error.kind() {
        ErrorKind::NotFound | ErrorKind::ConnectionRefused => DialError::NoDaemon,
        _ => failed(&error),
    })?;
    let Some(code) = dialed.reply.error_code() else { return Ok(dialed) };
    let problem = dialed.reply.get_str(&["message"]).unwrap_or_default().into_owned();
    Err(match code {
        code::INVALID_PARAMS => DialError::Wrong(problem),
        code if code == FailureKind::Busy.code() => DialError::Busy(problem),
        _ => DialError::Failed(problem),
    })
}

async fn exchange(socket: &Path, request: &Message) -> io::Result<Option<Dialed>> {
    address(socket)?;
    let mut stream = UnixStream::connect(socket).await?;
    // If this fails, so will the read.
    let _ = stream.write_all(format!("{request}\n").as_bytes()).await;
    let (mut framer, mut buffer) = (Framer::new(REPLY_BYTES), vec![0; 8192]);
    while let Ok(read @ 1..) = stream.read(&mut buffer).await {
        let line = match framer.next(&mut &buffer[..read]) {
            None => continue,
            Some(Frame::Line(line)) => line,
            Some(Frame::TooLarge(_)) => return Err(io::Error::other("the answer never ends")),
        };
        let reply = Message::parse(line).map_err(io::Error::other)?;
        return Ok(reply.id().is_some().then_some(Dialed { stream, reply }));
    }
    Ok(None)
}

/// As [`ask`], but starts a daemon if none runs. Of several that start at once, one stays.
pub async fn ask_or_start(home: &Home, method: &str, params: &str) -> Result<Dialed, DialError> {
    // It may take several tries: the winner of a race holds the lock before it has the socket.
    let give_up_at = Instant::now() + PATIENCE;
    let mut complaint = String::new();
    let mut pause = Duration::ZERO;
    loop {
        match ask(home, method, params).await {
            Err(DialError::NoDaemon) if Instant::now() < give_up_at => {}
            Err(DialError::NoDaemon) => {
                return Err(DialError::Failed(format!("the daemon did not start: {complaint}")));
            }
            outcome => return outcome,
        }
        crate::config::load_for_user(home, None)
            .map_err(|error| DialError::Wrong(error.to_string()))?;
        let started =
            timeout_at(give_up_at, start_daemon()).await.unwrap_or(Ok("it is stuck".into()));
        complaint = started
            .map_err(|error| DialError::Failed(format!("the daemon did not start: {error}")))?;
        sleep(pause).await;
        pause = (pause * 2).clamp(RETRY, Duration::from_secs(1));
    }
}

/// Gives the first thing that the new daemon says: that it listens, or why it does not.
async fn start_daemon() -> io::Result<String> {
    let (complaints, stderr) = io::pipe()?;
    // The shell exits at once, so the daemon is no descendant of a client that kills its tree.
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", r#""$0" serve --background &"#]).arg(crate::store::home::own_program());
    shell.stdin(Stdio::null()).stdout(Stdio::null()).stderr(stderr).status()?;
    drop(shell);
    let mut said = vec![0; COMPLAINT_BYTES];
    let read = pipe::Receiver::from_owned_fd(complaints.into())?.read(&mut said).await?;
    let said = String::from_utf8_lossy(&said[..read]);
    Ok(if said.is_empty() { "it said nothing" } else { said.trim().trim_start_matches("sump: ") }
        .to_owned())
}
