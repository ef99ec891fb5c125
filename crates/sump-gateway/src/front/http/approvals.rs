//! The routes by which the owner sees and answers the calls that wait for a yes.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::Response;

use super::reply::{self, Refusal};
use super::state::Front;
use crate::daemon::Answer;

/// `GET /api/pending`
pub async fn list(State(front): State<Arc<Front>>) -> Result<Response, Refusal> {
    #[derive(serde::Serialize)]
    struct Listing<T> {
        pending: T,
    }

    reply::serialized(&Listing { pending: front.daemon.pending() })
}

/// `POST /api/pending/ID/approve`
pub async fn approve(front: State<Arc<Front>>, id: Path<String>) -> Result<Response, Refusal> {
    answer(&front, &id, Answer::Yes)
}

/// `POST /api/pending/ID/refuse`
pub async fn refuse(front: State<Arc<Front>>, id: Path<String>) -> Result<Response, Refusal> {
    answer(&front, &id, Answer::No)
}

fn answer(front: &Front, id: &str, answer: Answer) -> Result<Response, Refusal> {
    front.daemon.answer(id, answer).map_err(reply::not_found)?;
    Ok(reply::json(StatusCode::OK, "{}"))
}
