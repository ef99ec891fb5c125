//! A small MCP server with one tool, `echo`, and one fault.

mod answer;
mod kind;
mod late;
mod noise;
mod server;
mod witness;

pub use answer::Era;
pub use kind::Fault;
pub use server::{Plan, serve};
pub use witness::{Event, Witness};
