//! Opens a connection to the daemon's socket, and gets the answer to its first request.

use std::io;
use std::io::ErrorKind::{ConnectionRefused, ConnectionReset, NotFound, WouldBlock};
use std::os::unix::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use sump_core::failure::FailureKind;
use sump_wire::{Frame, Framer, Message, code};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::time::{sleep, timeout};

use super::DaemonError;

/// A daemon answers its own methods at once, so one that takes this long is frozen.
const DIAL_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(10);

/// Far more than the status or the pending calls of any real daemon.
const MAX_REPLY_BYTES: usize = 1 << 30;

/// A connection whose first request has been answered.
pub(super) struct Dialed {
    pub stream: UnixStream,
    pub reply: Message,
    /// What the daemon sent after the reply, as far as it came in the same read.
    pub rest: Vec<u8>,
}

/// The address of the socket at `path`, or an error that says how to get a path that fits.
pub fn socket_address(path: &Path) -> io::Result<SocketAddr> {
    SocketAddr::from_pathname(path).map_err(|_| {
        io::Error::other("the path is too long for a socket; set SUMP_HOME to a shorter one")
    })
}

pub(super) async fn dial(socket: &Path, request: &Message) -> Result<Dialed, DaemonError> {
    let attempts = async {
        loop {
            match exchange(socket, request).await {
                Ok(Some(dialed)) => return Ok(dialed),
                // The daemon hung up before the request arrived.
                Ok(None) => sleep(RETRY_PAUSE).await,
                // Its backlog was full, or was emptied as it stopped.
                Err(error) if matches!(error.kind(), WouldBlock | ConnectionReset) => {
                    sleep(RETRY_PAUSE).await;
                }
                Err(error) => return Err(error),
            }
        }
    };
    let path = socket.display();
    let dialed = timeout(DIAL_TIMEOUT, attempts).await.map_err(|_| {
        DaemonError::Failed(format!(
            "the daemon did not answer within {DIAL_TIMEOUT:?}. See: sump doctor {path}"
        ))
    })?;
    let dialed = dialed.map_err(|error| match error.kind() {
        NotFound | ConnectionRefused => DaemonError::NotRunning,
        _ => DaemonError::Failed(format!("{path}: {error}")),
    })?;
    let Some(code) = dialed.reply.error_code() else { return Ok(dialed) };
    let problem = dialed.reply.get_str(&["message"]).unwrap_or_default().into_owned();
    Err(match code {
        code::INVALID_PARAMS => DaemonError::Rejected(problem),
        code::METHOD_NOT_FOUND => DaemonError::TooOld(request.method().to_owned()),
        code if code == FailureKind::Busy.code() => DaemonError::Busy(problem),
        _ => DaemonError::Failed(problem),
    })
}

/// Gives `None` if the daemon closed the connection without an answer to the request.
async fn exchange(socket: &Path, request: &Message) -> io::Result<Option<Dialed>> {
    socket_address(socket)?;
    let mut stream = UnixStream::connect(socket).await?;
    // If the write fails, the read finds the end of the stream.
    let _ = stream.write_all(format!("{request}\n").as_bytes()).await;
    let (mut framer, mut buffer) = (Framer::new(MAX_REPLY_BYTES), vec![0; 8192]);
    while let Ok(read @ 1..) = stream.read(&mut buffer).await {
        let mut rest = &buffer[..read];
        let line = match framer.next(&mut rest) {
            None => continue,
            Some(Frame::Line(line)) => line,
            Some(Frame::TooLarge(_)) => return Err(io::Error::other("the answer never ends")),
        };
        let reply = Message::parse(line).map_err(io::Error::other)?;
        return Ok(reply.id().is_some().then(|| Dialed { stream, reply, rest: rest.to_vec() }));
    }
    Ok(None)
}
