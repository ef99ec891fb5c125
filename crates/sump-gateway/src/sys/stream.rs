//! Reads and writes on pipes and sockets that never wait, whatever sump was given as its stdio.
//!
//! Making an inherited descriptor non-blocking would do the same to all who share it. So a pipe is
//! opened anew, and a socket is told not to wait call by call.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use rustix::net::{RecvFlags, SendFlags};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// Whether [`send`] never waits on a socket in blocking mode. macOS ignores `MSG_DONTWAIT` there.
pub const SEND_NEVER_WAITS: bool = cfg!(target_os = "linux");

/// The events to ask for until a write has found no room. Linux reports a hang-up unasked, and
/// would report room after each read by the peer, which doubles the wakeups.
pub const FIRST_INTEREST: Interest =
    if cfg!(target_os = "linux") { Interest::READABLE } else { ALL_INTEREST };
pub const ALL_INTEREST: Interest = Interest::READABLE.add(Interest::WRITABLE);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

#[allow(unsafe_code, reason = "the runtime's own pipes and sockets cannot report a hang-up")]
pub fn register(fd: OwnedFd, interest: Interest) -> io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open, and the same, for as long as the `AsyncFd` owns it.
    Ok(unsafe { AsyncFd::register_with_interest(fd, interest) }?)
}

pub fn set_nonblocking(fd: impl AsFd) -> io::Result<()> {
    Ok(rustix::io::ioctl_fionbio(fd, true)?)
}

/// A non-blocking descriptor of its own for an inherited pipe. `None` if `fd` is anything else, or
/// the system cannot do that.
pub fn reopen_pipe(fd: BorrowedFd<'_>, direction: Direction) -> Option<OwnedFd> {
    let path = format!("/proc/self/fd/{}", fd.as_raw_fd());
    // A named pipe that is opened anew would not report that its writer has already gone.
    if !std::fs::read_link(&path).ok()?.to_string_lossy().starts_with("pipe:") {
        return None;
    }
    let access = match direction {
        Direction::Read => OFlags::RDONLY,
        Direction::Write => OFlags::WRONLY,
    };
    rustix::fs::open(&path, access | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty()).ok()
}

pub fn read(fd: impl AsFd, buffer: &mut [u8]) -> io::Result<usize> {
    Ok(rustix::io::read(fd, buffer)?)
}

pub fn write(fd: impl AsFd, bytes: &[u8]) -> io::Result<usize> {
    Ok(rustix::io::write(fd, bytes)?)
}

pub fn receive(socket: impl AsFd, buffer: &mut [u8]) -> io::Result<usize> {
    Ok(rustix::net::recv(socket, buffer, RecvFlags::DONTWAIT)?.0)
}

pub fn send(socket: impl AsFd, bytes: &[u8]) -> io::Result<usize> {
    Ok(rustix::net::send(socket, bytes, SendFlags::DONTWAIT)?)
}

/// Reads or writes as if `fd` were in blocking mode, which whoever shares it may have changed.
pub fn blocking(
    fd: BorrowedFd<'_>,
    direction: Direction,
    mut transfer: impl FnMut() -> io::Result<usize>,
) -> io::Result<usize> {
    let event = match direction {
        Direction::Read => PollFlags::IN,
        Direction::Write => PollFlags::OUT,
    };
    loop {
        match transfer() {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                // After an error, such as an interruption, the transfer is simply tried again.
                let _ = poll(&mut [PollFd::new(&fd, event)], None);
            }
            outcome => return outcome,
        }
    }
}
