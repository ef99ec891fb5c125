//! Sends one HTTP request to the remote server, with its headers and credentials.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Method, Response};
use sump_client::FailureKind;
use sump_wire::Message;
use url::Url;

use super::error::RemoteError;
use super::http;
use super::mask::Mask;
use super::settings::Settings;
use crate::streamable::{EVENT_STREAM, JSON, has_type};

const MAX_ERROR_BYTES: usize = 64 * 1024;
const ERROR_BODY_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Endpoint {
    client: Client,
    url: Url,
    headers: HeaderMap,
    mask: Arc<Mask>,
}

impl Endpoint {
    pub fn new(settings: &Settings, mask: Arc<Mask>) -> Result<Self, String> {
        let mut headers = HeaderMap::new();
        for (name, value) in &settings.headers {
            let bad = |part| format!("the header {name:?} has a {part} that HTTP does not allow");
            let name: HeaderName = name.parse().map_err(|_| bad("name"))?;
            headers.insert(name, value.trim().parse().map_err(|_| bad("value"))?);
        }
        let url = settings.url.clone();
        Ok(Self { client: http::client_for(&url)?, url, headers, mask })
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
        self.send(Method::POST, url, &headers, message.to_string().into()).await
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
        let response = self.send(Method::GET, &self.url, &headers, Bytes::new()).await?;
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

    pub async fn delete(&self, headers: HeaderMap) -> Result<Response, RemoteError> {
        self.send(Method::DELETE, &self.url, &headers, Bytes::new()).await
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

    async fn send(
        &self,
        method: Method,
        url: &Url,
        headers: &HeaderMap,
        body: Bytes,
    ) -> Result<Response, RemoteError> {
        let request = self.client.request(method, url.clone()).body(body);
        request.headers(self.headers.clone()).headers(headers.clone()).send().await.map_err(failed)
    }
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
