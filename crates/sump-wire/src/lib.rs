//! MCP messages as bytes: framing, the JSON-RPC envelope, and the two eras. No I/O and no clock.
//!
//! This crate is internal to sump and may change in any release. Programs use `sump-client`.

pub mod secrets;
pub mod text;
