//! Gives freed memory back to the system. glibc keeps what a crowd of clients or a flood of logs
//! has freed, unless it is asked.

pub use allocator::{share_among_threads, trim};

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code, reason = "the allocator is reached through C")]
mod allocator {
    use std::ffi::c_int;

    const M_ARENA_MAX: c_int = -8;

    // SAFETY: these are glibc's signatures. Both take their own locks, and any number is valid.
    unsafe extern "C" {
        safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
        safe fn malloc_trim(padding: usize) -> c_int;
    }

    /// Must come before the first thread. Each would get a heap of its own, whose end is not trimmed.
    pub fn share_among_threads() {
        mallopt(M_ARENA_MAX, 1);
    }

    pub fn trim() {
        malloc_trim(0);
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
mod allocator {
    pub fn share_among_threads() {}

    pub fn trim() {}
}
