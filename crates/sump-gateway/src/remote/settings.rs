//! What a relay must know about its server. It gets that in its environment, where other users
//! cannot read it as they could a command line.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::json;
use sump_client::Limits;
use sump_client::internal::Launch;
use sump_core::config::{OAuthConfig, ServerConfig, Transport};
use url::Url;

use super::mask::{self, Mask};

// A daemon of an earlier release starts the new program as its relay, so these names stay, and
// all but the URL are optional.
const URL: &str = "SUMP_RELAY_URL";
const NAME: &str = "SUMP_RELAY_NAME";
const HEADERS: &str = "SUMP_RELAY_HEADERS_SECRET";
const OAUTH: &str = "SUMP_RELAY_OAUTH_SECRET";
const USES_SSE: &str = "SUMP_RELAY_SSE";
const MAX_MESSAGE: &str = "SUMP_RELAY_MAX_MESSAGE";
const MAX_BUFFERED: &str = "SUMP_RELAY_MAX_BUFFERED";

/// One remote server. No error about it quotes the URL or a header's value: either may hold a key.
#[derive(Clone)]
pub struct Settings {
    /// Its name in the config, or its host if it has none.
    pub name: String,
    pub url: Url,
    pub headers: BTreeMap<String, String>,
    pub oauth: OAuthConfig,
    /// Whether it is known to speak the HTTP+SSE transport of 2024-11-05.
    pub uses_sse: bool,
    pub limits: Limits,
}

impl Settings {
    pub(super) fn from_env() -> Result<Self, String> {
        let variable = |name| std::env::var(name).ok();
        let mut limits = Limits::default();
        for (name, key) in [(MAX_MESSAGE, "max_message"), (MAX_BUFFERED, "max_buffered")] {
            if let Some(value) = variable(name) {
                limits.set(key, &value).map_err(|error| error.to_string())?;
            }
        }
        Ok(Self {
            name: variable(NAME).unwrap_or_else(|| "relay".into()),
            url: parse_url(&variable(URL).ok_or_else(|| format!("{URL} is not set"))?)?,
            headers: json_variable(HEADERS)?,
            oauth: json_variable(OAUTH)?,
            uses_sse: json_variable(USES_SSE)?,
            limits,
        })
    }

    /// A mask for all that is said by or about the server.
    pub(super) fn mask(&self) -> Arc<Mask> {
        let mask = Mask::new(secrets(self.url.as_str(), &self.headers, &self.oauth));
        if let Some(secret) = &self.oauth.client_secret {
            mask.add_token(secret);
        }
        Arc::new(mask)
    }
}

fn secrets(url: &str, headers: &BTreeMap<String, String>, oauth: &OAuthConfig) -> Vec<String> {
    let in_headers = headers.values().flat_map(|value| mask::in_header(value));
    in_headers.chain(mask::in_url(url)).chain(oauth.client_secret.clone()).collect()
}

fn json_variable<T: DeserializeOwned + Default>(name: &str) -> Result<T, String> {
    let Ok(json) = std::env::var(name) else { return Ok(T::default()) };
    // serde's own message would quote the value.
    serde_json::from_str(&json).map_err(|_| format!("{name} does not hold the JSON that it should"))
}

fn parse_url(url: &str) -> Result<Url, String> {
    let mut url = Url::parse(url).map_err(|error| format!("`url` is not valid: {error}"))?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("`url` must begin with http:// or https://".into());
    }
    if !url.username().is_empty() || url.password().is_some() {
        return Err("`url` holds a user name: put an Authorization in `headers` instead".into());
    }
    url.set_fragment(None);
    Ok(url)
}

/// The command that runs `sump relay` for a server that has a `url`.
pub fn launch(config: &ServerConfig) -> Launch {
    let mut launch = Launch {
        program: crate::store::home::own_program().into(),
        args: vec!["relay".into()],
        ..Launch::default()
    };
    if let Transport::Url { url, headers } = &config.transport {
        let env = [
            (NAME, config.name.clone()),
            (URL, url.clone()),
            (HEADERS, json!(headers).to_string()),
            (OAUTH, json!(config.oauth).to_string()),
            (USES_SSE, config.uses_sse.to_string()),
            (MAX_MESSAGE, format!("{}B", config.limits.max_message)),
            (MAX_BUFFERED, format!("{}B", config.limits.max_buffered)),
        ];
        launch.env = env.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        launch.secrets = secrets(url, headers, &config.oauth);
    }
    launch
}
