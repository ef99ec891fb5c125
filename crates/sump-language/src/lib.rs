//! Words: what somebody typed or said, turned into names and a tool's arguments. No I/O.
//!
//! This crate is internal to sump and may change in any release. Programs use `sump-client`.

pub mod arguments;
pub mod schema;
pub mod spelling;
