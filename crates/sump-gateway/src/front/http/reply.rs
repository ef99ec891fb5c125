//! Refusals, and the other small responses that the front makes by itself.

use axum::body::Body;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use sump_client::{Failure, FailureKind};
use sump_wire::{Id, Message, code};

use crate::streamable::JSON;

/// A request that goes no further. Its body is a JSON-RPC error on every route.
pub struct Refusal(StatusCode, Message);

impl Refusal {
    pub fn new(status: StatusCode, problem: impl AsRef<str>) -> Self {
        Self::of(status, Message::error(None, code::INVALID_REQUEST, problem.as_ref(), None))
    }

    pub fn of(status: StatusCode, error: Message) -> Self {
        Self(status, error)
    }

    pub fn bad(error: Message) -> Self {
        Self::of(StatusCode::BAD_REQUEST, error)
    }

    pub fn busy(cause: &str) -> Self {
        Self::of(StatusCode::SERVICE_UNAVAILABLE, busy(cause).reply(None))
    }

    /// The same refusal as the answer to this request, if it is one.
    pub fn with_id(self, id: Option<&Id>) -> Self {
        Self::of(self.0, Message::error(id, 0, "", None).with_body(self.1.body()))
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        json(self.0, self.1.to_string())
    }
}

pub fn busy(cause: &str) -> Failure {
    Failure::new(FailureKind::Busy, &"sump".into(), cause).advise("Try again later.")
}

/// For a call whose link or session has ended.
pub fn cut_off() -> Failure {
    let cause = "the session was ended, its token was revoked, or the daemon is shutting down";
    Failure::new(FailureKind::Stopped, &"sump".into(), cause).maybe_delivered()
}

pub fn not_found(problem: impl ToString) -> Refusal {
    Refusal::new(StatusCode::NOT_FOUND, problem.to_string())
}

/// A success. Unlike `serde_json::json!`, it keeps every digit of the JSON that `value` holds.
pub fn serialized(value: &impl serde::Serialize) -> Result<Response, Refusal> {
    let failed = |error: serde_json::Error| {
        Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
    };
    Ok(json(StatusCode::OK, serde_json::to_string(value).map_err(failed)?))
}

pub fn json(status: StatusCode, body: impl Into<Body>) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, const { HeaderValue::from_static(JSON) });
    if status == StatusCode::SERVICE_UNAVAILABLE {
        response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
    }
    response
}
