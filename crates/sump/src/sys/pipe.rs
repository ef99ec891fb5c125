//! System calls on pipes and sockets.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::net::UnixListener;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::OFlags;

/// A descriptor, and what it should become ready for.
pub enum Interest<'a> {
    Read(BorrowedFd<'a>),
    Write(BorrowedFd<'a>),
}

/// Waits until one of the descriptors is ready, and says whether that came in time.
pub fn wait_for_any<'a>(
    interests: impl IntoIterator<Item = Interest<'a>>,
    timeout: Duration,
) -> io::Result<bool> {
    let watch = |interest| match interest {
        Interest::Read(descriptor) => PollFd::from_borrowed_fd(descriptor, PollFlags::IN),
        Interest::Write(descriptor) => PollFd::from_borrowed_fd(descriptor, PollFlags::OUT),
    };
    let mut watched: Vec<_> = interests.into_iter().map(watch).collect();
    Ok(poll(&mut watched, timeout.try_into().ok().as_ref())? > 0)
}

/// Whether the other end has been closed.
pub fn is_hung_up(end: impl AsFd) -> bool {
    let mut watched = [PollFd::new(&end, PollFlags::IN)];
    let polled = poll(&mut watched, Some(&Timespec::default()));
    polled.is_ok() && watched[0].revents().contains(PollFlags::HUP)
}

/// How many bytes wait in a pipe. On Linux either end can tell.
pub fn unread_bytes(end: impl AsFd) -> io::Result<u64> {
    Ok(rustix::io::ioctl_fionread(end)?)
}

pub fn set_nonblocking(end: impl AsFd) -> io::Result<()> {
    Ok(rustix::io::ioctl_fionbio(end, true)?)
}

/// Opens this process's own stdin for writes that never block. That works on Linux, for a pipe.
pub fn open_stdin_for_writing() -> io::Result<File> {
    File::options().write(true).custom_flags(OFlags::NONBLOCK.bits() as i32).open("/proc/self/fd/0")
}

/// Closes stdout, and puts `file` in its place.
pub fn replace_stdout(file: &File) -> io::Result<()> {
    Ok(rustix::stdio::dup2_stdout(file)?)
}

pub fn set_backlog(listener: &UnixListener, connections: i32) -> io::Result<()> {
    Ok(rustix::net::listen(listener, connections)?)
}
