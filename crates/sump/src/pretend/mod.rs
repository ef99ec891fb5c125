//! The pretend home of `sump chat --demo`: a daemon of its own, whose servers are this program.

mod devices;
mod home;
mod server;

pub use home::{PretendHome, TOUR};
pub use server::serve;
