//! The daemon's Unix socket: serving it, and reaching it.

mod connection;
mod control;
pub mod dial;
mod listener;

pub use listener::Listener;

/// sump's own methods on the socket.
pub mod method {
    /// As the first request, binds the connection to `server`, and names the client's `directory`.
    pub const ATTACH: &str = "sump/attach";
    pub const STATUS: &str = "sump/status";
    pub const RESTART: &str = "sump/restart";
    /// Stops `server`, or without one the daemon.
    pub const STOP: &str = "sump/stop";
}
