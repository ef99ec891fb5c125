//! The descriptors that this process inherited.

use std::os::fd::{BorrowedFd, RawFd};

use rustix::io::{FdFlags, fcntl_setfd};

/// Keeps every open descriptor but stdin, stdout and stderr from the programs that this process
/// starts. Call it before any other thread runs.
#[allow(unsafe_code, reason = "nothing in this process owns an inherited descriptor")]
pub fn close_on_exec() {
    let folder = if cfg!(target_os = "linux") { "/proc/self/fd" } else { "/dev/fd" };
    for entry in std::fs::read_dir(folder).into_iter().flatten().flatten() {
        let number = entry.file_name().to_str().and_then(|name| name.parse::<RawFd>().ok());
        if let Some(number @ 3..) = number {
            // SAFETY: it was just listed as open, and no other thread runs that could close it.
            let descriptor = unsafe { BorrowedFd::borrow_raw(number) };
            let _ = fcntl_setfd(descriptor, FdFlags::CLOEXEC);
        }
    }
}
