//! Gives freed memory back to the system.

/// glibc keeps what a crowd of clients or a flood of logs has freed, unless it is asked.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[allow(unsafe_code, reason = "the allocator is reached through C")]
pub(super) fn trim() {
    // SAFETY: this is glibc's signature. It takes its own locks, and any padding is valid.
    unsafe extern "C" {
        safe fn malloc_trim(padding: usize) -> std::ffi::c_int;
    }
    malloc_trim(0);
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub(super) fn trim() {}
