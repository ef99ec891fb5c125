//! `POST /api/ask`: a sentence for the assistant.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Extension, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;
use sump_language::MAX_SENTENCE;

use super::caller::Caller;
use super::peer::Peer;
use super::reply::{self, Refusal};
use super::request_body;
use super::state::Front;

const MAX_NAME_BYTES: usize = 128;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Ask {
    text: String,
    conversation: Option<String>,
}

pub async fn ask(
    State(front): State<Arc<Front>>,
    Extension(peer): Extension<Peer>,
    body: Body,
) -> Result<Response, Refusal> {
    let bad = |problem: String| Refusal::new(StatusCode::BAD_REQUEST, problem);
    let caller = Caller::new(&front.daemon, &peer, None)?;
    let Ask { text, conversation } =
        serde_json::from_slice(&request_body::read(&caller, body).await?).map_err(|error| {
            bad(format!(r#"the body must be {{"text": …, "conversation": …}}: {error}"#))
        })?;
    if text.chars().nth(MAX_SENTENCE).is_some() {
        return Err(bad(format!("`text` is longer than {MAX_SENTENCE} characters")));
    }
    if conversation.as_ref().is_some_and(|name| name.len() > MAX_NAME_BYTES) {
        return Err(bad(format!("`conversation` is longer than {MAX_NAME_BYTES} bytes")));
    }
    let answer = front.conversations.say(&peer, conversation, text).await?;
    Ok(reply::json(StatusCode::OK, answer.to_string()))
}
