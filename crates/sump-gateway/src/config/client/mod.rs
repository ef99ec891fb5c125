//! The configs of MCP clients, as `sump adopt` and `sump serve --config` both read them.

mod context;
mod entry;
mod kind;
mod launch;
mod locations;
pub(super) mod servers;
#[cfg(test)]
mod tests;
pub(super) mod translate;
mod variables;

pub use context::FileContext;
pub use entry::{Entry, URL_SPELLINGS, entries};
pub use kind::Client;
pub use launch::Launch;
pub use locations::{PROJECT_FILES, user_files};
