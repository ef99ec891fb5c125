//! Logs, `wrap` and the daemon.
//!
//! This crate is internal to sump and may change in any release. Programs use `sump-client`.

pub mod config;
pub mod connect;
pub mod daemon;
mod heap;
pub mod home;
pub mod http;
pub mod log;
pub mod relay;
pub mod router;
pub mod signals;
pub mod socket;
pub mod status;
pub mod stream;
pub mod streamable;
pub mod wrap;

mod random;
mod stand_in;
