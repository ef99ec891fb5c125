//! What `--undo` needs to know. It holds the moved servers' secrets, so only its user can read it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use sump_gateway::store::home::Home;

use super::save::{Rewrite, read_if_present};

const VERSION: u64 = 1;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Record {
    version: u64,
    /// By each file's real path.
    pub files: BTreeMap<PathBuf, FileRecord>,
    /// The text that was appended to sump's config for each server.
    pub servers: BTreeMap<String, String>,
    /// sump's config did not exist before.
    pub made_config: bool,
    #[serde(skip)]
    path: PathBuf,
    #[serde(skip)]
    saved: Option<String>,
}

/// The record is saved before the file, so an edit listed here may not have happened.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct FileRecord {
    pub wrapped: Vec<Wrapped>,
    pub shared: Vec<Shared>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Wrapped {
    pub keys: Vec<String>,
    /// From `wrap` to `--`.
    pub words: Vec<String>,
    pub args_was: ArgsWas,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ArgsWas {
    List,
    Null,
    Absent,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Shared {
    pub keys: Vec<String>,
    /// Its name in sump's config.
    pub server: String,
    pub program: String,
    pub fields: Vec<Field>,
    /// The variables that moved out, each with its value's literal, and those that were put in.
    pub env: Vec<(String, String)>,
    pub added_env: Vec<String>,
}

/// One rewritten value, as it stood in the file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Field {
    pub key: String,
    pub before: Option<String>,
    pub after: String,
}

impl Record {
    pub fn load(home: &Home) -> anyhow::Result<Self> {
        let path = home.undo_records().join("record.json");
        let Some(text) = read_if_present(&path)? else {
            return Ok(Self { version: VERSION, path, ..Self::default() });
        };
        let damaged = || format!("{} is damaged; without it there is no undo", path.display());
        let json: serde_json::Value = serde_json::from_str(&text).with_context(damaged)?;
        let version = json["version"].as_u64().with_context(damaged)?;
        ensure!(
            version == VERSION,
            "{} has version {version}, and this sump reads version {VERSION}; upgrade sump",
            path.display()
        );
        // serde's own message would quote the value, which may be a secret.
        let record: Self = serde_json::from_value(json).ok().with_context(damaged)?;
        Ok(Self { path, saved: Some(text), ..record })
    }

    /// The key of `file` in `files`. A recorded file may have become a link since.
    pub fn key_of(&self, file: &Path) -> PathBuf {
        let real = |path: &Path| path.canonicalize().unwrap_or(path.into());
        let file = real(file);
        self.files.keys().find(|key| real(key) == file).cloned().unwrap_or(file)
    }

    pub fn rewrite(mut self) -> anyhow::Result<Rewrite> {
        self.files.retain(|_, file| !(file.wrapped.is_empty() && file.shared.is_empty()));
        let after = match self.files.is_empty() && self.servers.is_empty() {
            true => None,
            false => Some(serde_json::to_string_pretty(&self)?),
        };
        Ok(Rewrite { path: self.path, before: self.saved, after, private: true })
    }
}
