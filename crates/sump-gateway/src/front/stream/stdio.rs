//! sump's own stdin and stdout, whatever they are.
//!
//! What cannot be read or written without waiting, such as a file or a terminal, is relayed through
//! a pipe by a thread.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileTypeExt;

use sump_client::internal::READ_BYTES;
use tokio::sync::oneshot;

use super::endpoint::Endpoint;
use crate::sys::stream::{self, Direction};

pub struct Stdio {
    pub input: Endpoint,
    pub output: Endpoint,
    /// How the thread that relays the output has ended.
    relayed: Option<oneshot::Receiver<io::Result<()>>>,
}

impl Stdio {
    pub fn open() -> io::Result<Self> {
        let input = match direct(io::stdin().as_fd(), Direction::Read)? {
            Ok(input) => input,
            Err(stdin) => {
                let (ours, theirs) = io::pipe()?;
                relay(stdin, theirs)?;
                own_pipe(ours)?
            }
        };
        let (output, relayed) = match direct(io::stdout().as_fd(), Direction::Write)? {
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
fn direct(fd: BorrowedFd<'_>, direction: Direction) -> io::Result<Result<Endpoint, File>> {
    let file = File::from(fd.try_clone_to_owned()?);
    let never_waits = direction == Direction::Read || stream::SEND_NEVER_WAITS;
    if never_waits && file.metadata()?.file_type().is_socket() {
        return Endpoint::socket(file).map(Ok);
    }
    match stream::reopen_pipe(fd, direction) {
        Some(pipe) => Endpoint::pipe(pipe).map(Ok),
        None => Ok(Err(file)),
    }
}

fn own_pipe(pipe: impl Into<OwnedFd>) -> io::Result<Endpoint> {
    let pipe = pipe.into();
    stream::set_nonblocking(&pipe)?;
    Endpoint::pipe(pipe)
}

fn relay(
    from: impl AsFd + Send + 'static,
    to: impl AsFd + Send + 'static,
) -> io::Result<oneshot::Receiver<io::Result<()>>> {
    let (outcome, ended) = oneshot::channel();
    let thread = std::thread::Builder::new().name("sump-relay".into());
    thread.spawn(move || outcome.send(copy(from.as_fd(), to.as_fd())))?;
    Ok(ended)
}

/// `io::copy` would splice, which holds the pipe's lock while it waits for a terminal.
fn copy(from: BorrowedFd<'_>, to: BorrowedFd<'_>) -> io::Result<()> {
    let mut buffer = vec![0; READ_BYTES];
    while let Ok(read @ 1..) =
        stream::blocking(from, Direction::Read, || stream::read(from, &mut buffer))
    {
        let mut rest = &buffer[..read];
        while !rest.is_empty() {
            rest = &rest[stream::blocking(to, Direction::Write, || stream::write(to, rest))?..];
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn a_relay_outlasts_descriptors_that_somebody_has_made_non_blocking() {
        let [(mut sender, from), (to, mut receiver)] =
            [(); 2].map(|()| UnixStream::pair().unwrap());
        from.set_nonblocking(true).unwrap();
        to.set_nonblocking(true).unwrap();
        let ended = relay(from, to).unwrap();
        let mut received = vec![0; 4 << 20];
        std::thread::spawn(move || sender.write_all(&vec![7; 4 << 20]));
        receiver.read_exact(&mut received).unwrap();
        assert!(received.iter().all(|byte| *byte == 7) && ended.blocking_recv().unwrap().is_ok());
    }
}
