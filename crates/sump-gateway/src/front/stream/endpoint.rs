//! A pipe or socket that is read and written without waiting.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::task::{Context, Poll, ready};

use sump_wire::Outbox;
use tokio::io::unix::AsyncFd;

use crate::sys::stream;

pub struct Endpoint {
    fd: AsyncFd<OwnedFd>,
    is_socket: bool,
    /// The last write found no room, and no event has said otherwise.
    full: bool,
}

impl Endpoint {
    /// The pipe must be in non-blocking mode.
    pub fn pipe(fd: impl Into<OwnedFd>) -> io::Result<Self> {
        Self::register(fd.into(), false)
    }

    /// The socket's mode is left alone, since others may share it. Outside Linux, one that is
    /// written to must be in non-blocking mode.
    pub fn socket(fd: impl Into<OwnedFd>) -> io::Result<Self> {
        Self::register(fd.into(), true)
    }

    fn register(fd: OwnedFd, is_socket: bool) -> io::Result<Self> {
        Ok(Self { fd: stream::register(fd)?, is_socket, full: false })
    }

    /// Gives 0 at the end of the stream, which an error is too.
    pub fn poll_read(&self, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<usize> {
        loop {
            let Ok(mut readiness) = ready!(self.fd.poll_read_ready(cx)) else {
                return Poll::Ready(0);
            };
            let read = if self.is_socket {
                stream::receive(&self.fd, buffer)
            } else {
                stream::read(&self.fd, buffer)
            };
            match read {
                Err(error) if error.kind() == ErrorKind::WouldBlock => readiness.clear_ready(),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(_) => return Poll::Ready(0),
                Ok(read) => {
                    // A short read has emptied it, which spares the read that would say so.
                    if 0 < read && read < buffer.len() {
                        readiness.clear_ready();
                    }
                    return Poll::Ready(read);
                }
            }
        }
    }

    /// Writes what there is room for. It fails once the reader has gone, even with nothing to
    /// write, and the task is woken for either.
    pub fn poll_flush(&mut self, cx: &mut Context<'_>, outbox: &mut Outbox) -> io::Result<()> {
        // With readiness always cleared, the next event is either new room or a hang-up.
        while let Poll::Ready(readiness) = self.fd.poll_write_ready(cx) {
            let mut readiness = readiness?;
            if readiness.ready().is_write_closed() {
                return Err(ErrorKind::BrokenPipe.into());
            }
            readiness.clear_ready();
            self.full = false;
        }
        while !self.full && !outbox.is_empty() {
            let written = if self.is_socket {
                stream::send(&self.fd, outbox.front())
            } else {
                stream::write(&self.fd, outbox.front())
            };
            match written {
                Ok(written) => outbox.advance(written),
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.full = true,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }
}
