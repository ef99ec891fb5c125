//! Explains a frozen process: a snapshot of /proc, a wait-for graph, then findings.
//!
//! This crate is internal to sump and may change in any release.

mod command_line;
mod glance;
pub mod parse;
mod procfs;

pub use glance::{glance, resident_bytes};
