//! `POST /api/late/CONVERSATION`: takes the assistant's replies about calls that were left to run.
//!
//! It answers at once. A request that waited would hold one of a browser's six connections.

use std::sync::Arc;

use axum::extract::{Extension, Path, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde_json::Value;

use crate::front::http::peer::Peer;
use crate::front::http::reply::{self, Refusal};
use crate::front::http::state::Front;

pub async fn take(
    State(front): State<Arc<Front>>,
    Extension(peer): Extension<Peer>,
    Path(conversation): Path<String>,
) -> Result<Response, Refusal> {
    let replies = front.conversations.take_late_replies(&peer, conversation).await;
    let replies = replies.ok_or_else(|| reply::not_found("this conversation has ended"))?;
    Ok(reply::json(StatusCode::OK, Value::from(replies).to_string()))
}
