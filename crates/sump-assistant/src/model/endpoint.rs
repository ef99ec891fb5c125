//! One request to the model's endpoint, within a deadline and a size.

use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, Url};
use serde_json::Value;
use sump_core::assistant::ModelConfig;
use sump_wire::secrets::Secrets;

use super::prompt::{self, Proposal};
use crate::catalog::Catalog;

/// An answer of 200 tokens is a few kilobytes.
const MAX_ANSWER_BYTES: usize = 256 << 10;
const QUOTED_BYTES: usize = 200;

/// Makes the client for an address, with the program's own rules for TLS, proxies and redirects.
pub type ClientFor = fn(&Url) -> Result<Client, String>;

/// What the model proposes for the sentence, or why it is of no use.
pub async fn consult(
    client_for: ClientFor,
    model: &ModelConfig,
    catalog: &Catalog,
    sentence: &str,
    tools: &[usize],
) -> Result<Option<Proposal>, String> {
    let request = prompt::request(catalog, &model.name, sentence, tools);
    let answer = tokio::time::timeout(model.timeout, post(client_for, model, &request)).await;
    let limit = humantime::format_duration(model.timeout);
    let body = answer.map_err(|_| format!("it gave no answer within {limit}"))??;
    Ok(prompt::proposal(catalog, tools, &body)?)
}

/// No error quotes the address, which may hold a key.
async fn post(
    client_for: ClientFor,
    model: &ModelConfig,
    request: &Value,
) -> Result<Vec<u8>, String> {
    let mut url =
        Url::parse(&model.url).map_err(|error| format!("its url is not valid: {error}"))?;
    let base = url.path().trim_end_matches('/').trim_end_matches("/chat/completions");
    url.set_path(&format!("{base}/chat/completions"));
    let mut post = client_for(&url)?.post(url).header(CONTENT_TYPE, "application/json");
    if let Some(key) = &model.api_key {
        post = post.bearer_auth(key);
    }
    let mut response = post.body(request.to_string()).send().await.map_err(cause)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(cause)? {
        body.extend_from_slice(&chunk);
        if body.len() > MAX_ANSWER_BYTES {
            return Err(format!("its answer is larger than {} KiB", MAX_ANSWER_BYTES >> 10));
        }
    }
    if response.status().is_success() {
        return Ok(body);
    }
    let error: Value = serde_json::from_slice(&body).unwrap_or_default();
    let said = error["error"]["message"].as_str().or(error["error"].as_str()).unwrap_or_default();
    let secrets =
        Secrets::new(model.api_key.iter().cloned().chain(sump_wire::secrets::in_url(&model.url)));
    let problem =
        format!("it answered {}: {}", response.status(), secrets.excerpt(said, QUOTED_BYTES));
    Err(problem.trim_end_matches([':', ' ']).into())
}

fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let chain = std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
    chain.last().map(ToString::to_string).unwrap_or_default()
}
