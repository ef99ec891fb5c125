//! The daemon's Unix socket. Its client is in `sump-client`.

mod attach;
mod claim;
mod connection;
mod control;
mod listener;

pub use listener::Listener;
