//! The one client of the daemon: its control methods, and the connection that carries calls.

mod attach;
mod connection;
mod dial;
#[doc(hidden)]
mod driver;
mod error;
mod handle;
mod handover;
mod health;
#[doc(hidden)]
mod pending;
mod start;

pub use attach::Attach;
pub use dial::socket_address;
pub use driver::{DaemonDriver, daemon_limits};
pub use error::DaemonError;
pub use handle::Daemon;
pub use pending::{PendingCall, PendingId};
pub use sump_core::method;
