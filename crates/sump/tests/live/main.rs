//! Tests of the real binary, with real processes and pipes.
//!
//! Those marked `#[ignore]` are the second suite: they need Node, Python, a browser or the MCP
//! schemas. See docs/development.md.

#![allow(clippy::unwrap_used, reason = "a test fails by panicking")]
#![allow(clippy::disallowed_methods, reason = "a test's peers are its own")]

mod adopt;
mod assistant;
mod calling;
mod check_client;
mod check_server;
mod compatibility;
mod config;
mod daemon;
mod dashboard;
mod demo;
mod differential;
mod doctor;
mod everyday;
mod fault;
mod http;
mod library;
mod manual;
mod policy;
mod promises;
mod real_servers;
mod remote;
#[cfg(target_os = "linux")]
mod service;
mod support;
mod tokens;
mod voice;
mod wrap;
