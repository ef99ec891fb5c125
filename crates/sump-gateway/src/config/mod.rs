//! The daemon's config: `sump.toml`, or the config of a client.

mod assistant;
#[cfg(test)]
mod assistant_tests;
pub mod client;
pub mod document;
mod env_file;
mod error;
mod expand;
mod load;
mod name;
mod oauth;
mod policy;
#[cfg(test)]
mod policy_tests;
mod read;
mod server;
mod table;
#[cfg(test)]
mod tests;
mod voice;

pub use assistant::load_assistant;
pub use error::ConfigError;
pub use expand::{Lookup, literal, own_variable};
pub use load::{history_bounds, load, load_for_user};
pub use name::{NAME_RULE, is_valid_name, make_valid_name};
pub use read::{VERSION, from_document};
pub use sump_core::config::{Config, DaemonConfig, Scope, ServerConfig, ToolConfig, Transport};
