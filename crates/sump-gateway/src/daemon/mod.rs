//! The resident daemon: the router and the servers' drivers on one thread, and a few threads for
//! whatever touches the disk. It decides nothing itself.

mod capacity;
mod config_watch;
mod drivers;
mod groups;
mod handle;
mod hub;
mod link;
mod storage;
mod survey;
mod threads;

pub(crate) use config_watch::ConfigWatch;
pub use groups::Membership;
pub use handle::{Daemon, Ticket};
pub use link::Link;
pub use sump_core::router::{Answer, Directory, Origin, Room};
pub(crate) use threads::start;
