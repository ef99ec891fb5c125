//! Explains a frozen process: a snapshot of /proc, a wait-for graph, then findings.
//!
//! This crate is internal to sump and may change in any release.
