//! What a relay must know about its server. It gets that in its environment, where other users
//! cannot read it as they could a command line.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Arc;

use reqwest::header::{HeaderMap, HeaderName};
use serde::de::DeserializeOwned;
use serde_json::json;
use sump_client::Limits;
use sump_client::internal::Launch;
use sump_core::config::{OAuthConfig, ServerConfig, Transport, ValueCommand};
use url::Url;

use super::http::host_of;
use super::mask::{self, Mask};
use crate::config::is_valid_name;

// A daemon of an earlier release starts the new program as its relay, so these names stay, and
// all but the URL are optional.
const URL: &str = "SUMP_RELAY_URL";
const NAME: &str = "SUMP_RELAY_NAME";
const HEADERS: &str = "SUMP_RELAY_HEADERS_SECRET";
const HEADER_COMMANDS: &str = "SUMP_RELAY_HEADER_COMMANDS";
const START_TIMEOUT: &str = "SUMP_RELAY_START_TIMEOUT";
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
    pub header_commands: BTreeMap<String, ValueCommand>,
    pub oauth: OAuthConfig,
    /// Whether it is known to speak the HTTP+SSE transport of 2024-11-05.
    pub uses_sse: bool,
    pub limits: Limits,
}

impl Settings {
    pub fn of(config: &ServerConfig) -> Result<Self, String> {
        let Transport::Url { url, headers } = &config.transport else {
            return Err("it is a `command`, and only a server with a `url` has a login".into());
        };
        Ok(Self {
            name: config.name.clone(),
            url: parse_url(url)?,
            headers: headers.clone(),
            header_commands: config.value_commands.clone(),
            oauth: config.oauth.clone(),
            uses_sse: config.uses_sse,
            limits: config.limits.clone(),
        })
    }

    pub(super) fn from_env() -> Result<Self, String> {
        let variable = |name| std::env::var(name).ok();
        let mut limits = Limits::default();
        for (name, key) in [
            (MAX_MESSAGE, "max_message"),
            (MAX_BUFFERED, "max_buffered"),
            (START_TIMEOUT, "start_timeout"),
        ] {
            if let Some(value) = variable(name) {
                limits.set(key, &value).map_err(|error| error.to_string())?;
            }
        }
        Ok(Self {
            name: variable(NAME).unwrap_or_else(|| "relay".into()),
            url: parse_url(&variable(URL).ok_or_else(|| format!("{URL} is not set"))?)?,
            headers: json_variable(HEADERS)?,
            header_commands: json_variable(HEADER_COMMANDS)?,
            oauth: json_variable(OAUTH)?,
            uses_sse: json_variable(USES_SSE)?,
            limits,
        })
    }

    /// An `Authorization` from the config takes the place of a login.
    pub fn may_use_oauth(&self) -> bool {
        !self.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"))
    }

    /// The command that logs in. It does not spell out a URL, which may hold a key.
    pub(super) fn login_command(&self) -> String {
        let has_name = is_valid_name(&self.name);
        format!("sump login {}", if has_name { &self.name } else { "URL" })
    }

    pub(super) fn header_map(&self) -> Result<HeaderMap, String> {
        let mut headers = HeaderMap::new();
        for (name, value) in &self.headers {
            let bad = |part| format!("the header {name:?} has a {part} that HTTP does not allow");
            let name: HeaderName = name.parse().map_err(|_| bad("name"))?;
            headers.insert(name, value.trim().parse().map_err(|_| bad("value"))?);
        }
        Ok(headers)
    }

    /// A mask for all that is said by or about the server.
    pub(super) fn mask(&self) -> Arc<Mask> {
        let mask = Mask::new(secrets(self.url.as_str(), &self.headers, &self.oauth));
        if let Some(secret) = &self.oauth.client_secret {
            mask.add_token(secret);
        }
        for (name, command) in &self.header_commands {
            let value = self.headers.get(name).map_or("", String::as_str);
            mask.add_token(value.strip_prefix(&command.prefix).unwrap_or(value));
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

/// Whether a word of a command line is meant as a URL, and not as a server's name.
pub fn is_url(word: &str) -> bool {
    word.contains("://")
}

/// A server that is in no config. Its host stands for its name.
pub fn server_at(url: &str) -> Result<ServerConfig, String> {
    let name = host_of(&parse_url(url)?).to_owned();
    Ok(ServerConfig::new(name, Transport::Url { url: url.into(), headers: BTreeMap::new() }))
}

/// The variable that gives a relay these headers, in place of those from [`launch`].
pub fn headers_variable(headers: &BTreeMap<String, String>) -> (OsString, OsString) {
    (HEADERS.into(), json!(headers).to_string().into())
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
            (HEADER_COMMANDS, serde_json::to_string(&config.value_commands).unwrap_or_default()),
            (START_TIMEOUT, humantime::format_duration(config.limits.start_timeout).to_string()),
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
