//! The history of tool calls: one SQLite file, which the daemon and every `wrap` write at once.
//!
//! [`History`] takes entries on the serving thread and never waits. They gather in a bounded
//! `queue`, and a thread of its own writes them in batches. [`read`] needs no writer.

mod batch;
mod database;
mod error;
mod payload;
mod prune;
mod queue;
pub mod read;
mod recorder;
#[cfg(test)]
mod tests;
mod writer;
mod writers;

pub use error::HistoryError;
pub use recorder::History;
