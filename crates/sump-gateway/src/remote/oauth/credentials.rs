//! The token that a relay sends, and its renewal.
//!
//! The store is read for each request, so a login, a logout or another process's refresh counts at
//! once. A provider revokes a login whose refresh token is used twice, so a renewal holds the
//! store's lock, and first looks whether somebody else has renewed meanwhile.

use std::sync::Arc;

use sump_client::FailureKind;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::challenge::Challenge;
use super::discovery::discover;
use super::error::{LoginError, Step};
use super::fetch::{FETCH_TIMEOUT, Fetcher};
use super::grants::{Grant, TokenClient, uses_client_credentials};
use super::registration::Client;
use super::store::{Record, Store};
use crate::remote::error::RemoteError;
use crate::remote::mask::Mask;
use crate::remote::settings::Settings;

/// A server may name new scopes in every answer.
const MAX_SCOPES: usize = 256;

pub struct Credentials {
    settings: Settings,
    store: Store,
    fetcher: Fetcher,
    /// Locked during a renewal. It holds the last failure and its time, so that the calls which
    /// waited for that renewal do not each try again.
    renewal: Mutex<Option<(Instant, LoginError)>>,
}

/// What the store had when a request was made.
#[derive(Default)]
pub struct Bearer {
    pub token: Option<String>,
    pub needs_login: bool,
}

impl Credentials {
    pub fn new(settings: &Settings, store: Store, mask: Arc<Mask>) -> Arc<Self> {
        let fetcher = Fetcher::new(settings, mask);
        Arc::new(Self { settings: settings.clone(), store, fetcher, renewal: Mutex::default() })
    }

    /// The token to send now. One that is about to expire is renewed first.
    pub async fn bearer(self: &Arc<Self>) -> Result<Bearer, RemoteError> {
        let Record { tokens, needs_login, .. } = self.store.read().map_err(unusable)?;
        let Some(tokens) = tokens else { return Ok(Bearer { token: None, needs_login }) };
        self.fetcher.mask.add_token(&tokens.access);
        let mut token = Some(tokens.access.clone());
        // If the renewal fails, the server may still take the old token.
        if tokens.is_due()
            && tokens.refresh.is_some()
            && let Ok(renewed) = self.renew(token.clone(), Challenge::default()).await
        {
            token = renewed;
        }
        Ok(Bearer { token, needs_login })
    }

    /// A token in place of `old`, or `None` if only a person can get one.
    pub async fn renew(
        self: &Arc<Self>,
        old: Option<String>,
        challenge: Challenge,
    ) -> Result<Option<String>, RemoteError> {
        // It runs as a task of its own, since a call that is cancelled after the provider has
        // replaced the refresh token must not lose the new one.
        let (this, asked_at) = (self.clone(), Instant::now());
        let task = tokio::spawn(async move {
            let mut last_failure = this.renewal.lock().await;
            if let Some((_, error)) = last_failure.as_ref().filter(|(at, _)| *at > asked_at) {
                return Err(error.clone());
            }
            let renewed = this.renew_under_lock(old.as_deref(), &challenge).await;
            *last_failure = renewed.as_ref().err().map(|error| (Instant::now(), error.clone()));
            renewed
        });
        let token = task.await.unwrap_or_else(|error| Err(Step::Token.failed(error)));
        let token = token.map_err(unusable)?;
        if let Some(token) = &token {
            self.fetcher.mask.add_token(token);
        }
        Ok(token)
    }

    async fn renew_under_lock(
        &self,
        old: Option<&str>,
        challenge: &Challenge,
    ) -> Result<Option<String>, LoginError> {
        let store = self.store.lock().await?;
        let mut record = store.read()?;
        if record.tokens.is_some() && record.access_token() != old {
            return Ok(record.access_token().map(str::to_owned));
        }
        let tokens = record.tokens.as_ref();
        // The server has just refused a new token, and would refuse the next one too.
        if record.needs_login && tokens.is_some_and(|tokens| !tokens.is_due()) {
            return Ok(None);
        }
        let (fetcher, config) = (&self.fetcher, &self.settings.oauth);
        match (&record.grant, tokens.and_then(|tokens| tokens.refresh.as_ref())) {
            (Some(grant), Some(refresh_token)) => {
                match (TokenClient { fetcher, config, grant }).refresh(refresh_token).await {
                    Ok(tokens) => record.tokens = Some(tokens),
                    Err(error) if error.is_refusal => record.tokens = None,
                    Err(error) => return Err(error),
                }
            }
            _ => {
                let Some(grant) = self.grant_without_person(&record, challenge).await? else {
                    return Ok(None);
                };
                let client = TokenClient { fetcher, config, grant: &grant };
                record.tokens = Some(client.client_credentials().await?);
                record.grant = Some(grant);
            }
        }
        record.needs_login = false;
        store.write(&record)?;
        Ok(record.access_token().map(str::to_owned))
    }

    /// The grant of client credentials, if those are the way to log in to this server.
    async fn grant_without_person(
        &self,
        record: &Record,
        challenge: &Challenge,
    ) -> Result<Option<Grant>, LoginError> {
        let config = &self.settings.oauth;
        if config.client_secret.is_none() || (record.needs_login && !config.client_credentials) {
            return Ok(None);
        }
        let found = discover(&self.fetcher, &self.settings, challenge).await?;
        let client = Client::configured(config, &found.provider);
        let Some(client) = client.filter(|_| uses_client_credentials(config, &found.provider))
        else {
            return Ok(None);
        };
        record.check_issuer(config, &found.provider.issuer)?;
        let scopes = record.scopes_to_ask_for(config, challenge, &found);
        Ok(Some(Grant::new(&found, client, scopes)))
    }

    /// Takes note that the server has refused `token`, and gives the error that says what to do.
    pub async fn refused(&self, token: Option<&str>, challenge: &Challenge) -> RemoteError {
        let noted = self.update(|record| {
            // A login or a renewal may have come between, and then there is nothing to note.
            if record.tokens.is_some() && record.access_token() != token {
                return;
            }
            // Calls that need no more scopes still work, so the server as a whole needs no login.
            record.needs_login |= !challenge.lacks_scope;
            record.challenge.lacks_scope |= challenge.lacks_scope;
            if challenge.resource_metadata.is_some() {
                record.challenge.resource_metadata.clone_from(&challenge.resource_metadata);
            }
            let scopes = &mut record.challenge.scopes;
            scopes.extend(challenge.scopes.iter().cloned());
            scopes.sort();
            scopes.dedup();
            scopes.truncate(MAX_SCOPES);
        });
        if let Err(error) = noted.await {
            return unusable(error);
        }
        let need = if challenge.lacks_scope {
            let scopes = self.fetcher.mask.quote(challenge.scopes.join(" ").as_bytes());
            format!("needs a login that allows more (\"{scopes}\")")
        } else {
            "needs a login".to_owned()
        };
        let problem = format!("{need}. Run `{}`.", self.settings.login_command());
        RemoteError { needs_login: true, ..RemoteError::not_run(FailureKind::StartFailed, problem) }
    }

    /// Takes note that the server needs no login after all.
    pub async fn accepted(&self) {
        // If the store cannot be written, the status stays wrong but the call has still worked.
        let _ = self.update(|record| record.needs_login = false).await;
    }

    async fn update(&self, change: impl FnOnce(&mut Record)) -> Result<(), LoginError> {
        // Each wait for the store's lock takes a thread, so only one task waits at a time.
        let _turn = self.renewal.lock().await;
        let store = self.store.lock().await?;
        let before = store.read()?;
        let mut record = before.clone();
        change(&mut record);
        if record == before { Ok(()) } else { store.write(&record) }
    }

    /// Waits for a renewal that is under way, whose tokens an exit would lose.
    pub async fn finish_renewal(&self) {
        let _ = tokio::time::timeout(FETCH_TIMEOUT, self.renewal.lock()).await;
    }
}

fn unusable(error: LoginError) -> RemoteError {
    RemoteError::not_run(FailureKind::StartFailed, format!("needs a token, but {error}"))
}
