//! The HTTP tokens that belong to profiles. Only their hashes are stored.
//!
//! A token is 128 random bits, so a plain hash is as hard to reverse as a slow one.

use std::io;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use sump_wire::text::without_bom;

use super::home::{Home, write_private};
use super::lock::FileLock;
use crate::sys::random::unguessable;

const VERSION: u32 = 1;
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);

/// It lets people and secret scanners tell what a leaked token is.
pub const PREFIX: &str = "sump_";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    pub name: String,
    pub profile: String,
    /// In RFC 3339 and UTC.
    pub created: String,
    pub sha256: String,
}

#[derive(Serialize, Deserialize)]
struct Contents {
    version: u32,
    tokens: Vec<Token>,
}

#[derive(Debug, thiserror::Error)]
pub enum TokenError {
    #[error("there is already a token named {0}; to replace it, first run: sump token revoke {0}")]
    Taken(String),
    #[error("there is no token named {0}. See: sump token list")]
    Unknown(String),
    #[error("{} is of version {version}, from a newer sump; upgrade sump", file.display())]
    Newer { file: PathBuf, version: u32 },
    #[error("{} is damaged ({error}); mend it, or delete it and add the tokens again", file.display())]
    Damaged { file: PathBuf, error: serde_json::Error },
    #[error("{}: {error}", file.display())]
    Io { file: PathBuf, error: io::Error },
}

pub struct TokenFile(PathBuf);

impl TokenFile {
    pub fn of(home: &Home) -> Self {
        Self(home.profile_tokens_file())
    }

    /// The tokens, oldest first.
    pub fn load(&self) -> Result<Vec<Token>, TokenError> {
        #[derive(Deserialize)]
        struct Version {
            version: u32,
        }

        let bytes = match std::fs::read(&self.0) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
            read => read.map_err(|error| self.io_error(error))?,
        };
        let json = without_bom(bytes.as_slice());
        let damaged = |error| TokenError::Damaged { file: self.0.clone(), error };
        let Version { version } = serde_json::from_slice(json).map_err(damaged)?;
        if version > VERSION {
            return Err(TokenError::Newer { file: self.0.clone(), version });
        }
        Ok(serde_json::from_slice::<Contents>(json).map_err(damaged)?.tokens)
    }

    /// Makes a token, and gives its secret. That cannot be had again.
    pub fn add(&self, name: &str, profile: &str) -> Result<String, TokenError> {
        let secret = format!("{PREFIX}{}", unguessable());
        self.change(|tokens| {
            if tokens.iter().any(|token| token.name == name) {
                return Err(TokenError::Taken(name.into()));
            }
            let created = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
            let (name, profile) = (name.into(), profile.into());
            tokens.push(Token { name, profile, created, sha256: hash(&secret) });
            Ok(())
        })?;
        Ok(secret)
    }

    pub fn revoke(&self, name: &str) -> Result<(), TokenError> {
        self.change(|tokens| match tokens.extract_if(.., |token| token.name == name).count() {
            0 => Err(TokenError::Unknown(name.into())),
            _ => Ok(()),
        })
    }

    fn change(
        &self,
        change: impl FnOnce(&mut Vec<Token>) -> Result<(), TokenError>,
    ) -> Result<(), TokenError> {
        let lock = FileLock::acquire(&self.0.with_extension("lock"), LOCK_TIMEOUT);
        let _lock = lock.map_err(|error| self.io_error(error))?;
        let mut tokens = self.load()?;
        change(&mut tokens)?;
        let json = format!("{:#}\n", serde_json::json!(Contents { version: VERSION, tokens }));
        write_private(&self.0, json.as_bytes()).map_err(|error| self.io_error(error))
    }

    fn io_error(&self, error: io::Error) -> TokenError {
        TokenError::Io { file: self.0.clone(), error }
    }
}

/// What the file holds in place of `secret`.
pub fn hash(secret: &str) -> String {
    format!("{:x}", Sha256::digest(secret))
}
