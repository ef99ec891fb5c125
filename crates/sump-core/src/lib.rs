//! Every decision that sump makes, as state machines with no I/O, clock or runtime.
//!
//! A machine is told the time with each event, queues what should happen, and says when it next
//! wants a tick. That is why the simulator can run the real ones. `clippy.toml` beside this crate's
//! manifest refuses the clock, files, threads and the environment.
//!
//! This crate is internal to sump and may change in any release. Programs use `sump-client`.

#![warn(clippy::print_stdout, clippy::print_stderr)]
#![cfg_attr(test, allow(clippy::disallowed_methods, reason = "a test needs a first instant"))]

pub mod assistant;
pub mod bridge;
pub mod codec;
pub mod config;
pub mod failure;
pub mod history;
pub mod limits;
pub mod method;
pub mod overview;
pub mod policy;
pub mod router;
pub mod status;
pub mod stdout;
pub mod supervisor;
mod table;
pub mod tally;
pub mod wrap;
