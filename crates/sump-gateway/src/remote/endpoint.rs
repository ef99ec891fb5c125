//! Sends one HTTP request to the remote server, with its headers and credentials.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use reqwest::{Client, Method, Response, StatusCode};
use sump_client::FailureKind;
use sump_wire::Message;
use url::Url;

use super::error::RemoteError;
use super::headers::Headers;
use super::http;
use super::mask::Mask;
use super::oauth::{Bearer, Challenge, Credentials, Store};
use super::settings::Settings;
use crate::store::home::Home;
use crate::streamable::{EVENT_STREAM, JSON, has_type};

const MAX_ERROR_BYTES: usize = 64 * 1024;
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Endpoint {
    client: Client,
    url: Url,
    headers: Headers,
    /// `None` if the headers hold an `Authorization`.
    credentials: Option<Arc<Credentials>>,
    mask: Arc<Mask>,
}

impl Endpoint {
    pub fn new(settings: &Settings, home: &Home, mask: Arc<Mask>) -> Result<Self, String> {
        let credentials = || Credentials::new(settings, Store::of(home, settings), mask.clone());
        Ok(Self {
            client: http::client_for(&settings.url)?,
            url: settings.url.clone(),
            headers: Headers::new(settings, home, mask.clone())?,
            credentials: settings.may_use_oauth().then(credentials),
            mask,
        })
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Posts a message to `url`, which must be of the server's own origin.
    pub async fn post(
        &self,
        url: &Url,
        mut headers: HeaderMap,
        message: &Message,
    ) -> Result<Response, RemoteError> {
        headers.insert(ACCEPT, HeaderValue::from_static("application/json, text/event-stream"));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
        let (body, is_call) = (message.to_string().into(), message.method() == "tools/call");
        self.send(&Request { method: Method::POST, url, headers, body, is_call }).await
    }

    /// Asks for a stream of events, from after `last_event_id` if there is one.
    pub async fn get_stream(
        &self,
        mut headers: HeaderMap,
        last_event_id: Option<&Bytes>,
    ) -> Result<Response, RemoteError> {
        headers.insert(ACCEPT, HeaderValue::from_static(EVENT_STREAM));
        if let Some(id) = last_event_id.and_then(|id| HeaderValue::from_bytes(id).ok()) {
            headers.insert("last-event-id", id);
        }
        let response = self.send(&self.without_body(Method::GET, headers)).await?;
        if !response.status().is_success() {
            return Err(self.read_refusal(response).await.0);
        }
        if !has_type(response.headers(), EVENT_STREAM) {
            let problem = "answered with no stream of events. Check `url`.";
            let error = RemoteError::not_run(FailureKind::StartFailed, problem);
            return Err(RemoteError { status: Some(response.status()), ..error });
        }
        Ok(response)
    }

    /// Ends a session. That is not worth a login, so a refusal is ignored.
    pub async fn delete(&self, headers: HeaderMap) {
        let token = match &self.credentials {
            Some(credentials) => credentials.bearer().await.unwrap_or_default().token,
            None => None,
        };
        let request = self.without_body(Method::DELETE, headers);
        let _ = self.send_once(&request, &self.headers.current(), token.as_deref()).await;
    }

    /// Waits for work that must not be cut off by the relay's exit.
    pub async fn finish(&self) {
        if let Some(credentials) = &self.credentials {
            credentials.finish_renewal().await;
        }
    }

    /// The error for a response whose status is no success, and the JSON-RPC error in its body.
    pub async fn read_refusal(&self, response: Response) -> (RemoteError, Option<Message>) {
        let (status, headers) = (response.status(), response.headers().clone());
        let body = http::read_body(response, MAX_ERROR_BYTES);
        let body = tokio::time::timeout(ERROR_BODY_TIMEOUT, body).await;
        let body = body.ok().and_then(Result::ok).unwrap_or_default();
        let error = RemoteError::of_response(status, &headers, &body, &self.mask);
        (error, Message::parse(body).ok().filter(Message::is_error))
    }

    fn without_body(&self, method: Method, headers: HeaderMap) -> Request<'_> {
        Request { method, url: &self.url, headers, body: Bytes::new(), is_call: false }
    }

    /// A 401 means that the request has not run. It is sent once more if there is a new token, or
    /// a new value for a header.
    async fn send(&self, request: &Request<'_>) -> Result<Response, RemoteError> {
        let configured = self.headers.current();
        let bearer = match &self.credentials {
            Some(credentials) => credentials.bearer().await?,
            None => Bearer::default(),
        };
        let mut token = bearer.token;
        let mut response = self.send_once(request, &configured, token.as_deref()).await?;
        if response.status() == StatusCode::UNAUTHORIZED {
            let challenge = Challenge::of(response.headers()).unwrap_or_default();
            if let Some(credentials) = &self.credentials
                && let Some(renewed) = credentials.renew(token.clone(), challenge).await?
            {
                response = self.send_once(request, &configured, Some(&renewed)).await?;
                token = Some(renewed);
            } else if let Some(renewed) = self.headers.renew(&configured).await? {
                response = self.send_once(request, &renewed, token.as_deref()).await?;
            }
        }
        let Some(credentials) = &self.credentials else { return Ok(response) };
        if let Some(challenge) = self.login_challenge(&response, token.is_some()) {
            return Err(credentials.refused(token.as_deref(), &challenge).await);
        }
        // Some servers let anyone open them and list their tools, so that alone proves nothing.
        let proves_access = response.status().is_success() && (token.is_some() || request.is_call);
        if bearer.needs_login && proves_access {
            credentials.accepted().await;
        }
        Ok(response)
    }

    /// What the server asks for, if a login could satisfy it.
    fn login_challenge(&self, response: &Response, had_token: bool) -> Option<Challenge> {
        match (response.status(), Challenge::of(response.headers())) {
            // With a key in its headers and no word of OAuth, the key is the likelier cause.
            (StatusCode::UNAUTHORIZED, None)
                if !had_token && !self.headers.current().is_empty() =>
            {
                None
            }
            (StatusCode::UNAUTHORIZED, challenge) => Some(challenge.unwrap_or_default()),
            (StatusCode::FORBIDDEN, challenge) => challenge.filter(|it| it.lacks_scope),
            _ => None,
        }
    }

    async fn send_once(
        &self,
        request: &Request<'_>,
        configured: &HeaderMap,
        token: Option<&str>,
    ) -> Result<Response, RemoteError> {
        let mut builder = self.client.request(request.method.clone(), request.url.clone());
        builder = builder.headers(configured.clone()).headers(request.headers.clone());
        if let Some(token) = token {
            builder = builder.bearer_auth(token);
        }
        builder.body(request.body.clone()).send().await.map_err(failed)
    }
}

/// A request without its credentials, which may differ when it is sent again.
struct Request<'a> {
    method: Method,
    url: &'a Url,
    headers: HeaderMap,
    body: Bytes,
    /// Whether it calls a tool.
    is_call: bool,
}

/// Only a request that never had a connection is known not to have run.
fn failed(error: reqwest::Error) -> RemoteError {
    if error.is_connect() {
        let problem = format!("cannot be reached: {}.", http::explain(error));
        RemoteError::not_run(FailureKind::StartFailed, problem)
    } else {
        RemoteError::unanswered(format!("gave no answer: {}.", http::explain(error)))
    }
}
