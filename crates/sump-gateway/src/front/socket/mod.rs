//! The daemon's Unix socket. Its client is in `sump-client`.

mod attach;
mod claim;
mod connection;
mod control;
mod listener;
mod stop_notice;

pub use listener::Listener;
