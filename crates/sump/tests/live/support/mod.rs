//! What the tests share.

pub mod background;
pub mod confirmation;
pub mod lines;
pub mod nginx;
pub mod peers;
mod process;
pub mod puppet;
mod sandbox;
pub mod served;
pub mod sessions;
pub mod site;
pub mod terminal;
pub mod verdicts;
pub mod web;

pub use process::{PATIENCE, Running, is_running, wait_for_exit, wait_until};
pub use sandbox::{Finished, SUMP, Sandbox, finish, repository};
