//! Reads a config from its file.

use std::path::Path;

use sump_core::config::{Config, HistoryConfig};

use super::document::Document;
use super::error::ConfigError;
use super::expand::own_variable;
use super::policy;
use super::read::from_document;
use super::table::Table;
use crate::store::home::Home;

/// Reads a config, with variables taken from this process's environment.
pub fn load(path: impl AsRef<Path>) -> Result<Config, ConfigError> {
    from_document(&Document::read(path.as_ref())?, &own_variable)
}

/// The config in `file`, or else the user's own, which is empty until it is written.
pub fn load_for_user(home: &Home, file: Option<&Path>) -> Result<Config, ConfigError> {
    let own = home.config_file();
    if file.is_none() && !own.exists() {
        return Ok(Config::default());
    }
    load(file.unwrap_or(&own))
}

/// The history's bounds, if the user's own config sets any. Nothing else of it is read, so that a
/// `wrap` neither opens the files of other servers nor minds their mistakes.
pub fn history_bounds(home: &Home) -> Option<HistoryConfig> {
    let document = Document::read(&home.config_file()).ok()?;
    let top = Table::root(&document).ok()?;
    let daemon = top.table(top.get("daemon")?).ok()?;
    daemon.get("max_history").or(daemon.get("keep_history"))?;
    policy::history(&daemon).ok()
}
