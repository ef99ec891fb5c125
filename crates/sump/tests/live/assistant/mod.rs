//! `sump ask` and `sump chat`, on a real daemon.

mod conversation;
pub mod home;
mod http;
mod model;
mod real_servers;
