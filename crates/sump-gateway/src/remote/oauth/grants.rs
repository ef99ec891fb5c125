//! The requests that get, renew and revoke tokens.

use std::pin::Pin;
use std::time::{SystemTime, UNIX_EPOCH};

use oauth2::basic::{BasicClient, BasicErrorResponse, BasicTokenResponse};
use oauth2::{
    AsyncHttpClient, AuthType, AuthUrl, AuthorizationCode, ClientId, ClientSecret, CsrfToken,
    EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, PkceCodeChallenge, PkceCodeVerifier,
    RedirectUrl, RefreshToken, RequestTokenError, Scope, TokenResponse, TokenUrl,
};
use reqwest::Method;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sump_core::config::OAuthConfig;
use url::{Url, form_urlencoded};

use super::discovery::{Discovered, Provider, lists};
use super::error::{LoginError, Step};
use super::fetch::Fetcher;
use super::registration::Client;

/// A token is renewed this long before it expires, or halfway through a shorter life.
const RENEWAL_MARGIN_SECS: u64 = 30;

/// What a login has settled, which is all that is needed to ask for tokens again.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    pub issuer: String,
    pub token_endpoint: String,
    pub revocation_endpoint: Option<String>,
    pub resource: String,
    pub client: Client,
    pub scopes: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tokens {
    pub access: String,
    pub refresh: Option<String>,
    /// In seconds since 1970. A server need not say when a token expires.
    pub renew_at: Option<u64>,
}

impl Tokens {
    pub fn is_due(&self) -> bool {
        self.renew_at.is_some_and(|at| at <= now_secs())
    }
}

fn now_secs() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs())
}

/// Whether the client's secret alone is the login: the config says so, or the provider has no other.
pub fn uses_client_credentials(config: &OAuthConfig, provider: &Provider) -> bool {
    let grants = &provider.grant_types_supported;
    let has_no_other = lists(grants, "client_credentials") && !lists(grants, "authorization_code");
    config.client_credentials || (config.client_secret.is_some() && has_no_other)
}

impl Grant {
    pub fn new(found: &Discovered, client: Client, scopes: Vec<String>) -> Self {
        Self {
            issuer: found.provider.issuer.clone(),
            token_endpoint: found.provider.token_endpoint.clone(),
            revocation_endpoint: found.provider.revocation_endpoint.clone(),
            resource: found.resource.clone(),
            client,
            scopes,
        }
    }
}

/// A link to the provider's consent page, and the two secrets that tie its answer to this login.
pub struct Authorization {
    pub link: Url,
    pub state: String,
    verifier: PkceCodeVerifier,
    redirect: RedirectUrl,
}

type LibraryClient =
    BasicClient<EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointSet>;
type TokenAnswer = Result<BasicTokenResponse, RequestTokenError<NoAnswer, BasicErrorResponse>>;

/// Makes the requests of one grant.
pub struct TokenClient<'a> {
    pub fetcher: &'a Fetcher,
    pub config: &'a OAuthConfig,
    pub grant: &'a Grant,
}

impl TokenClient<'_> {
    pub fn authorization(&self, page: Url, redirect: &str) -> Result<Authorization, LoginError> {
        let redirect = RedirectUrl::new(redirect.to_owned());
        let redirect = redirect.map_err(|error| Step::Authorization.failed(error))?;
        let client = self.library_client()?.set_auth_uri(AuthUrl::from_url(page));
        let client = client.set_redirect_uri(redirect.clone());
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let mut request = client.authorize_url(CsrfToken::new_random).add_scopes(self.scopes());
        for (name, value) in self.parameters() {
            request = request.add_extra_param(name, value);
        }
        let (link, state) = request.set_pkce_challenge(challenge).url();
        Ok(Authorization { link, state: state.into_secret(), verifier, redirect })
    }

    pub async fn redeem(&self, code: String, asked: Authorization) -> Result<Tokens, LoginError> {
        self.fetcher.mask.add_token(&code);
        let client = self.library_client()?.set_redirect_uri(asked.redirect);
        let request = client.exchange_code(AuthorizationCode::new(code));
        let mut request = request.set_pkce_verifier(asked.verifier);
        for (name, value) in self.parameters() {
            request = request.add_extra_param(name, value);
        }
        self.tokens(request.request_async(self.fetcher).await)
    }

    pub async fn refresh(&self, refresh_token: &str) -> Result<Tokens, LoginError> {
        self.fetcher.mask.add_token(refresh_token);
        let (client, token) = (self.library_client()?, RefreshToken::new(refresh_token.into()));
        let mut request = client.exchange_refresh_token(&token);
        for (name, value) in self.parameters() {
            request = request.add_extra_param(name, value);
        }
        let mut tokens = self.tokens(request.request_async(self.fetcher).await)?;
        // A provider that sends no new refresh token means the old one to be used again.
        tokens.refresh.get_or_insert_with(|| refresh_token.into());
        Ok(tokens)
    }

    pub async fn client_credentials(&self) -> Result<Tokens, LoginError> {
        let client = self.library_client()?;
        let mut request = client.exchange_client_credentials().add_scopes(self.scopes());
        for (name, value) in self.parameters() {
            request = request.add_extra_param(name, value);
        }
        self.tokens(request.request_async(self.fetcher).await)
    }

    /// Asks the provider to forget a token (RFC 7009). The library can do that only over https.
    pub async fn revoke(&self, endpoint: &str, token: &str) -> Result<(), String> {
        use base64::prelude::{BASE64_STANDARD, Engine};

        self.fetcher.mask.add_token(token);
        let client = &self.grant.client;
        let mut fields = vec![("token", token), ("client_id", &client.id)];
        let form = HeaderValue::from_static("application/x-www-form-urlencoded");
        let mut headers = HeaderMap::from_iter([(CONTENT_TYPE, form)]);
        match self.secret() {
            Some(secret) if !client.secret_in_body => {
                let encode = |text: &str| {
                    String::from_iter(form_urlencoded::byte_serialize(text.as_bytes()))
                };
                let login = BASE64_STANDARD.encode(encode(&client.id) + ":" + &encode(secret));
                headers
                    .extend(format!("Basic {login}").parse().map(|value| (AUTHORIZATION, value)));
            }
            // The Python SDK's server wants this field even from a client that has no secret.
            secret => fields.push(("client_secret", secret.unwrap_or_default())),
        }
        let body = form_urlencoded::Serializer::new(String::new()).extend_pairs(fields).finish();
        let fetched = self.fetcher.send(Method::POST, endpoint, headers, body.into()).await?;
        if fetched.status.is_success() { Ok(()) } else { Err(self.fetcher.describe(&fetched)) }
    }

    fn secret(&self) -> Option<&str> {
        let secret = self.grant.client.secret.as_ref().or(self.config.client_secret.as_ref())?;
        self.fetcher.mask.add_token(secret);
        Some(secret)
    }

    fn library_client(&self) -> Result<LibraryClient, LoginError> {
        let endpoint = self.fetcher.check(&self.grant.token_endpoint);
        let endpoint = TokenUrl::from_url(endpoint.map_err(|cause| Step::Token.failed(cause))?);
        let mut client = BasicClient::new(ClientId::new(self.grant.client.id.clone()));
        if let Some(secret) = self.secret() {
            client = client.set_client_secret(ClientSecret::new(secret.into()));
        }
        if self.grant.client.secret_in_body {
            client = client.set_auth_type(AuthType::RequestBody);
        }
        Ok(client.set_token_uri(endpoint))
    }

    fn scopes(&self) -> Vec<Scope> {
        self.grant.scopes.iter().cloned().map(Scope::new).collect()
    }

    /// `resource`, which ties a token to one server (RFC 8707), and those from the config.
    fn parameters(&self) -> Vec<(String, String)> {
        let mut all = self.config.parameters.clone();
        all.entry("resource".into()).or_insert_with(|| self.grant.resource.clone());
        all.into_iter().filter(|(_, value)| !value.is_empty()).collect()
    }

    fn tokens(&self, answer: TokenAnswer) -> Result<Tokens, LoginError> {
        let response = answer.map_err(|error| self.explain(error))?;
        let access = response.access_token().secret().clone();
        if access.is_empty() || HeaderValue::from_str(&access).is_err() {
            return Err(Step::Token.failed("the token that came cannot be put in a header"));
        }
        self.fetcher.mask.add_token(&access);
        let life_secs = response.expires_in().map(|life| life.as_secs()).filter(|secs| *secs > 0);
        let renew_at = life_secs
            .map(|secs| now_secs().saturating_add(secs - RENEWAL_MARGIN_SECS.min(secs / 2)));
        let refresh = response.refresh_token().map(|token| token.secret().clone());
        Ok(Tokens { access, refresh: refresh.filter(|token| !token.is_empty()), renew_at })
    }

    fn explain(&self, error: RequestTokenError<NoAnswer, BasicErrorResponse>) -> LoginError {
        let refusal = match error {
            RequestTokenError::ServerResponse(refusal) => refusal,
            RequestTokenError::Request(NoAnswer(cause)) => return Step::Token.failed(cause),
            // The answer is not quoted, since it may hold a token that the mask does not know.
            _ => return Step::Token.failed("the answer held no `access_token`"),
        };
        let code = refusal.error().as_ref();
        let advice = match code {
            "invalid_client" | "unauthorized_client" => {
                " Check `oauth.client_id` and `oauth.client_secret`."
            }
            "invalid_scope" => " Set `oauth.scopes` to those that you may have.",
            "invalid_target" => " To leave `resource` out, set `oauth.parameters.resource = \"\"`.",
            _ => "",
        };
        let said = self.fetcher.mask.quote(refusal.to_string().as_bytes());
        let error = Step::Token.failed(format!("the provider said \"{said}\".{advice}"));
        LoginError {
            is_refusal: !matches!(code, "server_error" | "temporarily_unavailable"),
            ..error
        }
    }
}

/// The token endpoint gave neither tokens nor one of OAuth's errors.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NoAnswer(String);

impl<'c> AsyncHttpClient<'c> for Fetcher {
    type Error = NoAnswer;
    type Future = Pin<Box<dyn Future<Output = Result<HttpResponse, NoAnswer>> + Send + 'c>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async move {
            let (head, body) = request.into_parts();
            let fetched = self.send(head.method, &head.uri.to_string(), head.headers, body).await;
            let fetched = fetched.map_err(NoAnswer)?;
            let mut json: Value = serde_json::from_slice(&fetched.body).unwrap_or_default();
            let is_temporary = fetched.status.is_server_error() || fetched.status == 429;
            // GitHub sends its errors with the status 200.
            let status = if json["error"].is_string() && !is_temporary {
                reqwest::StatusCode::BAD_REQUEST
            } else if fetched.status.is_success() {
                forgive_slips(&mut json);
                reqwest::StatusCode::OK
            } else {
                return Err(NoAnswer(format!("the answer was {}", self.describe(&fetched))));
            };
            let mut response = HttpResponse::new(json.to_string().into());
            *response.status_mut() = status;
            Ok(response)
        })
    }
}

/// Providers depart from RFC 6749 in ways that do no harm, but that the library would refuse.
fn forgive_slips(json: &mut Value) {
    let Some(fields) = json.as_object_mut() else { return };
    fields.remove("scope");
    fields.insert("token_type".into(), "bearer".into());
    let life = fields.get("expires_in");
    let life_secs = life.and_then(|life| life.as_f64().or_else(|| life.as_str()?.parse().ok()));
    fields.insert("expires_in".into(), life_secs.map(|secs| secs as u64).into());
}
