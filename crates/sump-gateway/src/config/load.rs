//! Reads a config from its file.

use std::path::Path;

use sump_core::config::Config;

use super::document::Document;
use super::error::ConfigError;
use super::read::from_document;
use crate::store::home::Home;

/// Reads a config, with variables taken from this process's environment.
pub fn load(path: impl AsRef<Path>) -> Result<Config, ConfigError> {
    from_document(&Document::read(path.as_ref())?, &|name| std::env::var(name).ok())
}

/// The config in `file`, or else the user's own, which is empty until it is written.
pub fn load_for_user(home: &Home, file: Option<&Path>) -> Result<Config, ConfigError> {
    let own = home.config_file();
    if file.is_none() && !own.exists() {
        return Ok(Config::default());
    }
    load(file.unwrap_or(&own))
}
