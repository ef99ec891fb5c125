//! This crate's system calls, so that another platform has one place to fill in.

pub mod child;
pub mod memory;
pub mod pipe;
pub mod spawn;
pub mod thread;
