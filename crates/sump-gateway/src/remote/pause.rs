//! Remembers a `Retry-After` with which a server refused to be opened.
//!
//! A relay that cannot open its server is replaced by a new process, so the time is kept in a file.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::error::MAX_RETRY_AFTER;
use super::settings::Settings;
use crate::store::home::{Home, write_private};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    until: SystemTime,
}

pub struct Pause {
    file: PathBuf,
}

impl Pause {
    /// A limit is usually on one key, so a server with other headers has a pause of its own.
    pub fn of(home: &Home, settings: &Settings) -> Self {
        let digest = Sha256::digest(json!([settings.url, settings.headers]).to_string());
        Self { file: home.remote().join(format!("{digest:x}.pause")) }
    }

    /// If the file cannot be written, the supervisor's own backoff still spaces the tries.
    pub fn begin(&self, wait: Duration) {
        let stored = Stored { version: VERSION, until: SystemTime::now() + wait };
        let _ = write_private(&self.file, json!(stored).to_string().as_bytes());
    }

    pub fn time_left(&self) -> Option<Duration> {
        let stored: Stored = serde_json::from_slice(&std::fs::read(&self.file).ok()?).ok()?;
        // More than the longest pause is left only if the clock has been set back.
        let left = stored.until.duration_since(SystemTime::now()).ok();
        let left = left.filter(|left| stored.version == VERSION && *left <= MAX_RETRY_AFTER);
        if left.is_none() {
            self.end();
        }
        left
    }

    pub fn end(&self) {
        let _ = std::fs::remove_file(&self.file);
    }
}
