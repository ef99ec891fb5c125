//! The I/O around `sump-core`: the daemon's loop, its fronts, remote servers, the config and the
//! stored files.
//!
//! This crate is internal to sump and may change in any release. Programs use `sump-client`.

pub mod config;
pub mod daemon;
pub mod front;
pub mod remote;
pub mod serve;
pub mod store;
pub mod streamable;
pub mod sys;
mod value_cache;
mod value_command;
