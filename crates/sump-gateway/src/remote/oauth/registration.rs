//! Who sump is to an authorization server: a client from the config, or one that it registers.

use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderValue};
use serde::{Deserialize, Serialize};
use serde_json::json;
use sump_core::config::OAuthConfig;

use super::discovery::{Provider, lists};
use super::error::{LoginError, Step};
use super::fetch::Fetcher;
use crate::streamable::JSON;

const NO_SECRET: &str = "none";
const SECRET_IN_HEADER: &str = "client_secret_basic";
const SECRET_IN_BODY: &str = "client_secret_post";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Client {
    pub id: String,
    /// Only a secret that came with a registration. One from the config is never stored.
    pub secret: Option<String>,
    /// Whether the secret goes in the body of a request, and not in its `Authorization`.
    pub secret_in_body: bool,
}

#[derive(Deserialize)]
struct Registered {
    client_id: String,
    client_secret: Option<String>,
    token_endpoint_auth_method: Option<String>,
}

impl Client {
    pub fn configured(config: &OAuthConfig, provider: &Provider) -> Option<Self> {
        let methods = &provider.token_endpoint_auth_methods_supported;
        let secret_in_body = lists(methods, SECRET_IN_BODY) && !lists(methods, SECRET_IN_HEADER);
        Some(Self { id: config.client_id.clone()?, secret: None, secret_in_body })
    }

    /// Registers a client (RFC 7591). Each login has a new one: a registration is bound to a port
    /// and to scopes, and one that the provider has forgotten fails only in the browser.
    pub async fn register(
        fetcher: &Fetcher,
        provider: &Provider,
        redirect: &str,
        scopes: &[String],
    ) -> Result<Self, LoginError> {
        let failed = |cause: String| {
            let mut advice = format!(
                "Register an app with the provider, with the redirect URL {redirect}. Then set its \
                 `oauth.client_id`, any `oauth.client_secret`, and that port as `oauth.callback_port`."
            );
            if provider.client_id_metadata_document_supported == Some(true) {
                advice += " The id may also be the URL of a client ID metadata document.";
            }
            Step::Registration.failed(format!("{cause}. {advice}"))
        };
        let Some(endpoint) = &provider.registration_endpoint else {
            return Err(failed("the authorization server does not register clients".into()));
        };
        let methods = &provider.token_endpoint_auth_methods_supported;
        let mut known = [NO_SECRET, SECRET_IN_HEADER, SECRET_IN_BODY].into_iter();
        let method = known.find(|method| lists(methods, method)).unwrap_or(NO_SECRET);
        let mut request = json!({
            "client_name": "sump",
            "application_type": "native",
            "redirect_uris": [redirect],
            "grant_types": ["authorization_code", "refresh_token"],
            "response_types": ["code"],
            "token_endpoint_auth_method": method,
        });
        if !scopes.is_empty() {
            request["scope"] = scopes.join(" ").into();
        }
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static(JSON))]);
        let fetched = fetcher.send(Method::POST, endpoint, headers, request.to_string().into());
        let fetched = fetched.await.map_err(|cause| Step::Registration.failed(cause))?;
        if !fetched.status.is_success() {
            return Err(failed(format!("the answer was {}", fetcher.describe(&fetched))));
        }
        let registered: Registered = serde_json::from_slice(&fetched.body)
            .map_err(|_| failed("the answer held no client_id".into()))?;
        let method = registered.token_endpoint_auth_method.as_deref().unwrap_or(method);
        Ok(Self {
            id: registered.client_id,
            secret: registered.client_secret.filter(|it| method != NO_SECRET && !it.is_empty()),
            secret_in_body: method == SECRET_IN_BODY,
        })
    }
}
