//! The command line's system calls, apart from those of the standard library.

pub mod pipe;
pub mod process;
