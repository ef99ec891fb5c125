//! The routes by which the owner reads the history.

use std::sync::Arc;

use axum::extract::{Path, State};
use axum::http::{StatusCode, Uri};
use axum::response::Response;

use super::reply::{self, Refusal};
use super::state::Front;
use crate::front::history::{self, QueryError};

/// `GET /api/history?since=1h&failed=true`
pub async fn list(State(front): State<Arc<Front>>, uri: Uri) -> Result<Response, Refusal> {
    let query = url::form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes());
    let parameters: Vec<_> = query.into_owned().collect();
    reply::serialized(&history::list(front.daemon.home(), parameters).await.map_err(refusal)?)
}

/// `GET /api/history/ID`
pub async fn one(
    State(front): State<Arc<Front>>,
    Path(id): Path<String>,
) -> Result<Response, Refusal> {
    let unknown = || reply::not_found(format!("the history has no call {id:?}"));
    let found = history::one(front.daemon.home(), id.parse().map_err(|_| unknown())?).await;
    reply::serialized(&found.map_err(refusal)?.ok_or_else(unknown)?)
}

fn refusal(error: QueryError) -> Refusal {
    let status = match error {
        QueryError::BadParameter(_) => StatusCode::BAD_REQUEST,
        QueryError::Unreadable(_) => StatusCode::INTERNAL_SERVER_ERROR,
    };
    Refusal::new(status, error.to_string())
}
