//! The daemon's HTTP front, and servers that have a `url`.

mod api;
mod guard;
mod limits;
mod peers;
mod remote;
mod sessions;
mod stateless;
