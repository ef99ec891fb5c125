//! The file that holds one server's login. It is read without a lock, since it is only ever
//! replaced whole, and changed under a lock that all of sump's processes share.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use sump_core::config::OAuthConfig;

use super::challenge::Challenge;
use super::discovery::Discovered;
use super::error::{LoginError, Step};
use super::grants::{Grant, Tokens};
use crate::remote::settings::Settings;
use crate::store::home::Home;
use crate::store::lock::FileLock;

const VERSION: u64 = 1;
/// Longer than any holder can take, which is for a few requests with a deadline each.
const LOCK_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// Where the tokens came from. It outlives them, so that a change of issuer is noticed.
    pub grant: Option<Grant>,
    pub tokens: Option<Tokens>,
    /// Whether the server has turned sump away, and no new token could be had without a person.
    pub needs_login: bool,
    /// What the server has asked for since the last login, for the next.
    pub challenge: Challenge,
}

impl Record {
    pub fn access_token(&self) -> Option<&str> {
        self.tokens.as_ref().map(|tokens| tokens.access.as_str())
    }

    /// The scopes for the next login: those in the config, or else those that the server asks for
    /// or has. If it has refused a call for lack of a scope, all that were granted before stay.
    pub fn scopes_to_ask_for(
        &self,
        config: &OAuthConfig,
        challenge: &Challenge,
        found: &Discovered,
    ) -> Vec<String> {
        let asked = [&challenge.scopes, &self.challenge.scopes, &found.scopes];
        let asked = asked.into_iter().find(|scopes| !scopes.is_empty());
        let mut scopes = config.scopes.as_ref().or(asked).cloned().unwrap_or_default();
        let grant = self.grant.as_ref().filter(|grant| grant.issuer == found.provider.issuer);
        if self.challenge.lacks_scope {
            let earlier = grant.iter().flat_map(|grant| &grant.scopes);
            for scope in earlier.chain(&self.challenge.scopes) {
                if !scopes.contains(scope) {
                    scopes.push(scope.clone());
                }
            }
        }
        scopes
    }

    /// Refuses to take a secret from the config to another issuer than the one it was used with.
    pub fn check_issuer(&self, config: &OAuthConfig, issuer: &str) -> Result<(), LoginError> {
        match &self.grant {
            Some(grant) if config.client_secret.is_some() && grant.issuer != issuer => {
                Err(Step::Discovery.failed(format!(
                    "the server now names the authorization server {issuer:?}, but \
                     `oauth.client_secret` was for {:?}. Set `oauth.issuer` to the right one.",
                    grant.issuer
                )))
            }
            _ => Ok(()),
        }
    }
}

#[derive(Clone)]
pub struct Store {
    file: PathBuf,
}

/// The store, while no other process can change it.
pub struct LockedStore {
    store: Store,
    _lock: FileLock,
}

impl Store {
    /// The file's name binds the login to the whole URL, so tokens never follow an edit of `url`.
    pub fn of(home: &Home, settings: &Settings) -> Self {
        let identity = json!([settings.url, settings.oauth.client_id, settings.oauth.issuer]);
        let digest = Sha256::digest(identity.to_string());
        Self { file: home.remote().join(format!("{digest:x}.json")) }
    }

    /// A file that is missing or damaged is no login, and the next login replaces it.
    pub fn read(&self) -> Result<Record, LoginError> {
        let json = match std::fs::read(&self.file) {
            Ok(json) => serde_json::from_slice(sump_wire::text::without_bom(&json[..])),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Value::Null),
            Err(error) => return Err(self.failed(error)),
        };
        let json: Value = json.unwrap_or_default();
        if json["version"].as_u64() > Some(VERSION) {
            return Err(self.failed("a newer sump wrote it. Upgrade, or delete the file."));
        }
        Ok(serde_json::from_value(json).unwrap_or_default())
    }

    pub async fn lock(&self) -> Result<LockedStore, LoginError> {
        let path = self.file.with_extension("lock");
        let lock = tokio::task::spawn_blocking(move || FileLock::acquire(&path, LOCK_TIMEOUT));
        let lock = lock.await.map_err(|error| self.failed(error))?;
        let lock = lock.map_err(|error| Step::Store.failed(error))?;
        Ok(LockedStore { store: self.clone(), _lock: lock })
    }

    fn failed(&self, cause: impl std::fmt::Display) -> LoginError {
        Step::Store.failed(format!("{}: {cause}", self.file.display()))
    }
}

impl LockedStore {
    pub fn read(&self) -> Result<Record, LoginError> {
        self.store.read()
    }

    pub fn write(&self, record: &Record) -> Result<(), LoginError> {
        self.replace(record).map_err(|error| self.store.failed(error))
    }

    /// The draft has a fixed name, so a kill cannot leave copies of tokens that a logout misses.
    fn replace(&self, record: &Record) -> io::Result<()> {
        let mut json = json!(record);
        json["version"] = VERSION.into();
        let path = self.store.file.with_extension("draft");
        let mut options = File::options();
        let mut draft = options.write(true).create(true).truncate(true).mode(0o600).open(&path)?;
        draft.write_all(json.to_string().as_bytes())?;
        // The previous refresh token is already void, so this one must survive a power cut.
        draft.sync_all()?;
        std::fs::rename(path, &self.store.file)
    }
}
