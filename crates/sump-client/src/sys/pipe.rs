//! Pipes that are read without waiting.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use rustix::buffer::spare_capacity;
use rustix::event::{PollFd, PollFlags, poll};

/// The size of a pipe, so that one read can empty it.
pub const READ_BYTES: usize = 64 * 1024;

pub fn set_nonblocking(pipe: impl AsFd) -> io::Result<()> {
    Ok(rustix::io::ioctl_fionbio(pipe, true)?)
}

/// How many bytes wait in the pipe. It is 0 if that cannot be told.
pub fn unread_bytes(pipe: impl AsFd) -> usize {
    rustix::io::ioctl_fionread(pipe).ok().and_then(|bytes| bytes.try_into().ok()).unwrap_or(0)
}

/// Reads once into the spare capacity of `buffer`, which must have some.
pub fn read_onto(pipe: impl AsFd, buffer: &mut Vec<u8>) -> io::Result<usize> {
    Ok(rustix::io::read(pipe, spare_capacity(buffer))?)
}

/// Waits until a pipe has bytes or has closed, and says for each whether it has.
pub fn wait_readable<const N: usize>(pipes: [BorrowedFd<'_>; N]) -> [bool; N] {
    let mut watched = pipes.map(|pipe| PollFd::from_borrowed_fd(pipe, PollFlags::IN));
    // After an error, such as an interruption, none is marked, and the caller asks again.
    let _ = poll(&mut watched, None);
    watched.map(|pipe| !pipe.revents().is_empty())
}
