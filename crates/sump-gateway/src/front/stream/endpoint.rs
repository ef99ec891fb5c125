//! A pipe or socket that is read and written without waiting.

use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::task::{Context, Poll, ready};

use sump_client::internal::continue_later;
use sump_wire::Outbox;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::sys::stream;

/// A peer that reads as fast as it is written to must not keep the thread to itself.
const WRITE_BYTES_PER_TURN: usize = 1 << 20;

pub struct Endpoint {
    /// `None` once the runtime has refused it, which has closed it.
    fd: Option<AsyncFd<OwnedFd>>,
    interest: Interest,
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
        let interest = stream::FIRST_INTEREST;
        Ok(Self { fd: Some(stream::register(fd, interest)?), interest, is_socket, full: false })
    }

    /// Gives 0 at the end of the stream, which an error is too.
    pub fn poll_read(&self, cx: &mut Context<'_>, buffer: &mut [u8]) -> Poll<usize> {
        let Some(fd) = &self.fd else { return Poll::Ready(0) };
        loop {
            let Ok(mut readiness) = ready!(fd.poll_read_ready(cx)) else {
                return Poll::Ready(0);
            };
            let read =
                if self.is_socket { stream::receive(fd, buffer) } else { stream::read(fd, buffer) };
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
        let fd = self.fd.as_ref().ok_or(ErrorKind::BrokenPipe)?;
        // With readiness always cleared, the next event is either new room or a hang-up.
        while let Poll::Ready(readiness) = fd.poll_write_ready(cx) {
            let mut readiness = readiness?;
            if readiness.ready().is_write_closed() {
                return Err(ErrorKind::BrokenPipe.into());
            }
            readiness.clear_ready();
            self.full = false;
        }
        let mut allowance = WRITE_BYTES_PER_TURN;
        while !self.full && !outbox.is_empty() {
            if allowance == 0 {
                continue_later(cx);
                break;
            }
            let bytes = &outbox.front()[..allowance.min(outbox.front().len())];
            let written =
                if self.is_socket { stream::send(fd, bytes) } else { stream::write(fd, bytes) };
            match written {
                Ok(written) => {
                    outbox.advance(written);
                    allowance -= written;
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.full = true,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        if self.full && self.interest != stream::ALL_INTEREST {
            self.interest = stream::ALL_INTEREST;
            let fd = self.fd.take().map(AsyncFd::into_inner);
            self.fd = fd.map(|fd| stream::register(fd, self.interest)).transpose()?;
            // The new registration knows of no task yet.
            cx.waker().wake_by_ref();
        }
        Ok(())
    }
}
