//! The doctor's system calls.

#[cfg(target_os = "linux")]
pub mod linux;
pub mod procfs;
