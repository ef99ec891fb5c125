//! Remote servers: the relay, logins, and values from a command.

mod daemon;
pub mod hosted;
mod login;
mod peers;
mod relay;
mod user;
