//! Runs the daemon as a service of this user, under systemd or launchd.

mod launchd;
mod manager;
mod spec;
mod systemd;

pub use manager::{Manager, is_ours};
pub use spec::ServiceSpec;
