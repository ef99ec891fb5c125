//! The daemon's Unix socket. Its client is in `sump-client`.

mod claim;
mod attach;
mod connection;
mod control;
mod listener;

pub use listener::Listener;
