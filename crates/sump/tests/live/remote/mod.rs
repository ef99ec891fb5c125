//! Remote servers: the relay and logins.

mod hosted;
mod login;
mod peers;
mod relay;
mod user;
