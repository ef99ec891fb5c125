//! sump's own stdin and stdout, whatever they are.
//!
//! Making an inherited descriptor non-blocking would do the same to all who share it. So a pipe is
//! opened anew, a socket is told not to wait call by call, and a thread relays anything else.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;

use rustix::fs::{Mode, OFlags};
use tokio::sync::oneshot;

use super::{Endpoint, READ_BYTES};

pub struct Stdio {
    pub input: Endpoint,
    pub output: Endpoint,
    /// How the thread that relays the output has ended.
    relayed: Option<oneshot::Receiver<io::Result<()>>>,
}

impl Stdio {
    pub fn open() -> io::Result<Self> {
        let input = match direct(io::stdin().as_fd(), OFlags::RDONLY)? {
            Ok(input) => input,
            Err(stdin) => {
                let (ours, theirs) = io::pipe()?;
                relay(stdin, theirs)?;
                own_pipe(ours)?
            }
        };
        let (output, relayed) = match direct(io::stdout().as_fd(), OFlags::WRONLY)? {
            Ok(output) => (output, None),
            Err(stdout) => {
                let (theirs, ours) = io::pipe()?;
                (own_pipe(ours)?, Some(relay(theirs, stdout)?))
            }
        };
        Ok(Self { input, output, relayed })
    }

    /// Waits until all that was written has reached the real stdout. A reader that has left is
    /// no error; a full disk is.
    pub async fn close(self) -> io::Result<()> {
        drop(self.output);
        let Some(relayed) = self.relayed else { return Ok(()) };
        match relayed.await {
            Ok(Err(error)) if error.kind() != io::ErrorKind::BrokenPipe => {
                Err(io::Error::other(format!("cannot write to stdout: {error}")))
            }
            Ok(_) | Err(_) => Ok(()),
        }
    }
}

/// An endpoint for `fd`, or else `fd` as a file to relay.
fn direct(fd: BorrowedFd<'_>, access: OFlags) -> io::Result<Result<Endpoint, File>> {
    let file = File::from(fd.try_clone_to_owned()?);
    if file.metadata()?.file_type().is_socket() {
        return Endpoint::socket(file).map(Ok);
    }
    let path = format!("/proc/self/fd/{}", fd.as_raw_fd());
    // A named pipe that is opened anew would not report that its writer has already gone.
    let is_nameless_pipe =
        std::fs::read_link(&path).is_ok_and(|target| target.to_string_lossy().starts_with("pipe:"));
    let flags = access | OFlags::NONBLOCK | OFlags::CLOEXEC;
    match is_nameless_pipe.then(|| rustix::fs::open(&path, flags, Mode::empty())) {
        Some(Ok(pipe)) => Endpoint::pipe(pipe).map(Ok),
        Some(Err(_)) | None => Ok(Err(file)),
    }
}

fn own_pipe(pipe: impl Into<OwnedFd>) -> io::Result<Endpoint> {
    let pipe = pipe.into();
    rustix::io::ioctl_fionbio(&pipe, true)?;
    Endpoint::pipe(pipe)
}

fn relay(
    mut from: impl Read + Send + 'static,
    mut to: impl Write + Send + 'static,
) -> io::Result<oneshot::Receiver<io::Result<()>>> {
    let (outcome, ended) = oneshot::channel();
    std::thread::Builder::new().name("sump-relay".into()).spawn(move || {
        let (mut written, mut buffer) = (Ok(()), vec![0; READ_BYTES]);
        // `io::copy` would splice, which holds the pipe's lock while it waits for a terminal.
        while written.is_ok()
            && let Ok(read @ 1..) = from.read(&mut buffer)
        {
            written = to.write_all(&buffer[..read]);
        }
        let _ = outcome.send(written);
    })?;
    Ok(ended)
}
