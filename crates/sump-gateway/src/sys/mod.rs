//! This crate's system calls, so that another platform has one place to fill in.

pub mod descriptors;
pub(crate) mod heap;
pub(crate) mod limits;
pub(crate) mod random;
pub mod signals;
pub(crate) mod stream;
pub mod systemd;
