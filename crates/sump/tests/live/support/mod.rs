//! What the tests share.

pub mod peers;
mod process;
mod sandbox;

pub use process::{Running, is_running, wait_until};
pub use sandbox::{Finished, SUMP, Sandbox, finish, repository};
