//! The daemon's Unix socket. Its client is in `sump-client`.

<<<<<<< HEAD
mod claim;
=======
mod attach;
>>>>>>> 800525a (Split the router into parts and stages, with one path for every call)
mod connection;
mod control;
mod listener;

pub use listener::Listener;
