//! What `--undo` needs to know. It holds the moved servers' secrets, so only its user can read it.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use sump_gateway::store::home::Home;

use super::client_file::ClientFile;
use super::save::{Rewrite, read_if_present};
use crate::exit::usage;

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
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub added: Vec<Added>,
    /// The file did not exist before `sump add`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub made_file: bool,
}

/// An entry that `sump add --to` wrote.
#[derive(Clone, Serialize, Deserialize)]
pub struct Added {
    pub server: String,
    /// All that was inserted for it.
    pub text: String,
}

impl FileRecord {
    /// The servers of sump's config that its entries connect to.
    pub fn servers(&self) -> impl Iterator<Item = String> {
        let shared = self.shared.iter().map(|shared| shared.server.clone());
        shared.chain(self.added.iter().map(|added| added.server.clone()))
    }

    /// Adds the edits of `new`, each in place of an earlier one of its kind to the same entry.
    pub fn update(&mut self, new: Self) {
        let keys: HashSet<_> = new.wrapped.iter().map(|wrapped| &wrapped.keys).collect();
        self.wrapped.retain(|wrapped| !keys.contains(&wrapped.keys));
        let keys: HashSet<_> = new.shared.iter().map(|shared| &shared.keys).collect();
        self.shared.retain(|shared| !keys.contains(&shared.keys));
        self.wrapped.extend(new.wrapped);
        self.shared.extend(new.shared);
    }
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
    /// What may be shown of the entry: its program, or the host of its address.
    pub program: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub remote: bool,
    pub fields: Vec<Field>,
    /// The variables or headers that moved out, each with its value's literal, and those that were put in.
    pub env: Vec<(String, String)>,
    pub added_env: Vec<String>,
}

/// One rewritten value, as it stood in the file.
#[derive(Clone, Serialize, Deserialize)]
pub struct Field {
    pub key: String,
    /// The key's own literal, for a remote server's entry, whose keys change too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_before: Option<String>,
    pub before: Option<String>,
    pub after: String,
}

impl Record {
    pub fn load(home: &Home) -> anyhow::Result<Self> {
        Self::read(home).map_err(|error| usage(format!("{error:#}")))
    }

    fn read(home: &Home) -> anyhow::Result<Self> {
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

    /// The servers that clients connect to: as `files` show it, and as recorded for other files.
    pub fn servers_in_use(&self, files: &[ClientFile]) -> HashSet<String> {
        let read: HashSet<PathBuf> = files.iter().map(|file| self.key_of(file.path())).collect();
        let others = self.files.iter().filter(|(path, _)| !read.contains(*path) && path.exists());
        let mut in_use: HashSet<String> = others.flat_map(|(_, file)| file.servers()).collect();
        for entry in files.iter().flat_map(ClientFile::entries) {
            if let Ok(launch) = entry.launch()
                && let [_, "connect", servers @ ..] = &launch.argv[..]
            {
                in_use.extend(servers.iter().map(|server| server.to_string()));
            }
        }
        in_use
    }

    pub fn rewrite(mut self) -> anyhow::Result<Rewrite> {
        self.files.retain(|_, file| !file.wrapped.is_empty() || file.servers().next().is_some());
        let is_empty = self.files.is_empty() && self.servers.is_empty();
        let after = if is_empty { None } else { Some(serde_json::to_string_pretty(&self)?) };
        Ok(Rewrite { path: self.path, before: self.saved, after, private: true })
    }
}
