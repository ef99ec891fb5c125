//! sump in a server's place on stdio: `wrap` in front of a process, `connect` in front of the daemon.

pub mod connect;
mod proxy;
pub mod wrap;
