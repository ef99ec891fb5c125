//! The ways by which a client reaches sump.

mod history;
pub mod http;
pub mod socket;
pub mod stdio;
pub mod stream;
