//! The steps of `sump login` and `sump logout`.

use std::time::Duration;

use reqwest::StatusCode;
use reqwest::header::{ACCEPT, CONTENT_TYPE};
use sump_wire::Message;
use tokio::sync::mpsc;
use url::Url;

use super::callback::{Answer, Callback, answer_in};
use super::challenge::Challenge;
use super::discovery::{Discovered, Provider, discover, lists};
use super::error::{LoginError, Step};
use super::fetch::{FETCH_TIMEOUT, Fetcher};
use super::grants::{Grant, TokenClient, Tokens, uses_client_credentials};
use super::registration::Client;
use super::store::{Record, Store};
use crate::remote::http;
use crate::remote::settings::Settings;
use crate::streamable::JSON;

const CONSENT_TIMEOUT: Duration = Duration::from_secs(600);

/// Whoever logs in.
pub trait Person {
    /// Shows the link to the consent page. Gives the lines that they paste from then on.
    fn show_link(&self, link: &str) -> mpsc::Receiver<String>;

    /// Says that a pasted line was not the address that the browser was sent to.
    fn reject_paste(&self);
}

/// Logs in and stores the tokens. The previous login stays until this one has worked. Gives the
/// scopes that were asked for.
pub async fn log_in(
    settings: &Settings,
    store: &Store,
    person: &impl Person,
) -> Result<Vec<String>, LoginError> {
    let (fetcher, config) = (Fetcher::new(settings, settings.mask()), &settings.oauth);
    let previous = store.read()?;
    let mut challenge = ask_for_challenge(settings).await?;
    // Some servers want a login only for some calls, and then only a relay has seen the challenge.
    if challenge.resource_metadata.is_none() {
        challenge.resource_metadata.clone_from(&previous.challenge.resource_metadata);
    }
    let found = discover(&fetcher, settings, &challenge).await?;
    previous.check_issuer(config, &found.provider.issuer)?;
    let scopes = previous.scopes_to_ask_for(config, &challenge, &found);
    let (grant, tokens) = match Client::configured(config, &found.provider) {
        Some(client) if uses_client_credentials(config, &found.provider) => {
            let grant = Grant::new(&found, client, scopes);
            let client = TokenClient { fetcher: &fetcher, config, grant: &grant };
            let tokens = client.client_credentials().await?;
            (grant, tokens)
        }
        _ => ask_for_consent(&fetcher, settings, &found, scopes, person).await?,
    };
    let scopes = grant.scopes.clone();
    // Scopes that a call once lacked are asked for in later logins too.
    let challenge = Challenge { resource_metadata: None, ..previous.challenge };
    let challenge = if challenge.lacks_scope { challenge } else { Challenge::default() };
    let record = Record { grant: Some(grant), tokens: Some(tokens), needs_login: false, challenge };
    store.lock().await?.write(&record)?;
    Ok(scopes)
}

/// Sends a request with no token, to which a server answers with where to log in.
async fn ask_for_challenge(settings: &Settings) -> Result<Challenge, LoginError> {
    let failed = |cause: String| Step::Discovery.failed(cause);
    let (url, headers) = (&settings.url, settings.header_map().map_err(failed)?);
    let client = http::client_for(url).map_err(failed)?;
    let ping = Message::request(0, "ping", "{}").to_string();
    // A server of HTTP+SSE takes only a GET at its URL.
    for request in
        [client.post(url.clone()).header(CONTENT_TYPE, JSON).body(ping), client.get(url.clone())]
    {
        let request = request.header(ACCEPT, "application/json, text/event-stream");
        let response = request.headers(headers.clone()).timeout(FETCH_TIMEOUT).send().await;
        let response = response.map_err(|error| {
            failed(format!("{} gave no answer: {}", http::host_of(url), http::explain(error)))
        })?;
        if !matches!(response.status(), StatusCode::NOT_FOUND | StatusCode::METHOD_NOT_ALLOWED) {
            return Ok(Challenge::of(response.headers()).unwrap_or_default());
        }
    }
    Ok(Challenge::default())
}

/// The authorization code flow, with PKCE.
async fn ask_for_consent(
    fetcher: &Fetcher,
    settings: &Settings,
    found: &Discovered,
    mut scopes: Vec<String>,
    person: &impl Person,
) -> Result<(Grant, Tokens), LoginError> {
    let (config, provider) = (&settings.oauth, &found.provider);
    let page = consent_page(fetcher, provider)?;
    // Some providers give a refresh token only for this scope. Alone it would replace the scopes
    // that a provider grants when none are named.
    let offline = "offline_access";
    let adds_offline = config.scopes.is_none() && lists(&provider.scopes_supported, offline);
    if adds_offline && !scopes.is_empty() && !scopes.iter().any(|scope| scope == offline) {
        scopes.push(offline.into());
    }
    let callback = Callback::listen(config.callback_port).await?;
    let client = match Client::configured(config, provider) {
        Some(client) => client,
        None => Client::register(fetcher, provider, &callback.url, &scopes).await?,
    };
    let grant = Grant::new(found, client, scopes);
    let client = TokenClient { fetcher, config, grant: &grant };
    let asked = client.authorization(page, &callback.url)?;
    let mut pasted = person.show_link(asked.link.as_str());
    let from_paste = async {
        loop {
            match answer_in(&pasted.recv().await?, &asked.state) {
                Some(answer) => return Some(answer),
                None => person.reject_paste(),
            }
        }
    };
    let answer = tokio::select! {
        answer = callback.answer(&asked.state) => answer?,
        Some(answer) = from_paste => answer,
        () = tokio::time::sleep(CONSENT_TIMEOUT) => {
            return Err(Step::Authorization.failed(format!(
                "no answer came in ten minutes. If the page refused the redirect URL {}, register \
                 that with the provider and set its port as `oauth.callback_port`.",
                callback.url
            )));
        }
    };
    let tokens = client.redeem(code_in(answer, fetcher, provider)?, asked).await?;
    Ok((grant, tokens))
}

fn consent_page(fetcher: &Fetcher, provider: &Provider) -> Result<Url, LoginError> {
    let failed = |problem| Step::Discovery.failed(problem);
    let Some(page) = &provider.authorization_endpoint else {
        return Err(failed(
            "the authorization server has no page for people. Set `oauth.client_id`, \
             `oauth.client_secret` and `oauth.grant = \"client_credentials\"`.",
        ));
    };
    if !lists(&provider.code_challenge_methods_supported, "S256") {
        return Err(failed(
            "the authorization server does not offer PKCE with S256, without which a login can be \
             stolen. Get a token in another way, and put it in the server's `headers`.",
        ));
    }
    fetcher.check(page).map_err(|cause| Step::Discovery.failed(cause))
}

fn code_in(
    mut answer: Answer,
    fetcher: &Fetcher,
    provider: &Provider,
) -> Result<String, LoginError> {
    let failed = |problem: String| Step::Authorization.failed(problem);
    // Another provider's code must not be taken to this one, nor its error be believed (RFC 9207).
    match answer.get("iss") {
        Some(issuer) if *issuer != provider.issuer => {
            let (got, asked) = (fetcher.mask.quote(issuer.as_bytes()), &provider.issuer);
            return Err(failed(format!("the answer came from \"{got}\", not from {asked:?}.")));
        }
        None if provider.authorization_response_iss_parameter_supported == Some(true) => {
            return Err(failed(
                "the answer has no `iss`, though its provider always sends one.".into(),
            ));
        }
        _ => {}
    }
    let Some(error) = answer.get("error") else {
        return answer.remove("code").ok_or_else(|| failed("the answer has no `code`.".into()));
    };
    let advice = match error.as_str() {
        "invalid_scope" => " Set `oauth.scopes` to those that you may have.",
        "invalid_target" => " To leave `resource` out, set `oauth.parameters.resource = \"\"`.",
        _ => "",
    };
    let detail = answer.get("error_description").map(|text| format!(": {text}"));
    let said = fetcher.mask.quote(format!("{error}{}", detail.unwrap_or_default()).as_bytes());
    Err(failed(format!("the provider said \"{said}\".{advice}")))
}

/// What a logout has done.
#[derive(Debug, PartialEq, Eq)]
pub enum LoggedOut {
    WasNotLoggedIn,
    Revoked,
    /// The tokens are deleted here, but stay valid until they expire. It holds the reason.
    NotRevoked(String),
}

/// Deletes the tokens, and then asks the provider to revoke them.
pub async fn log_out(settings: &Settings, store: &Store) -> Result<LoggedOut, LoginError> {
    let locked = store.lock().await?;
    let previous = locked.read()?;
    let needs_login = previous.needs_login || previous.tokens.is_some();
    locked.write(&Record { needs_login, ..Record::default() })?;
    drop(locked);
    let (Some(grant), Some(tokens)) = (&previous.grant, &previous.tokens) else {
        return Ok(LoggedOut::WasNotLoggedIn);
    };
    let Some(endpoint) = &grant.revocation_endpoint else {
        return Ok(LoggedOut::NotRevoked("the provider offers no way to do so".into()));
    };
    let fetcher = Fetcher::new(settings, settings.mask());
    let client = TokenClient { fetcher: &fetcher, config: &settings.oauth, grant };
    // Revoking a refresh token should revoke its access token too, but not all providers do that.
    let revoked = client.revoke(endpoint, tokens.refresh.as_ref().unwrap_or(&tokens.access)).await;
    if revoked.is_ok() && tokens.refresh.is_some() {
        let _ = client.revoke(endpoint, &tokens.access).await;
    }
    Ok(revoked.map_or_else(LoggedOut::NotRevoked, |()| LoggedOut::Revoked))
}
