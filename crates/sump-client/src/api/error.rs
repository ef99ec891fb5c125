//! Why a call has no result.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sump_wire::code;

use crate::{DaemonError, Failure, FailureKind, LimitError};

/// Why a call has no result. A tool that ran and failed is no error here: see
/// [`ToolResult::is_error`](crate::ToolResult::is_error).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The server gave no answer.
    #[error(transparent)]
    Failed(#[from] Box<Failure>),
    /// The server answered with an error.
    #[error(transparent)]
    Rpc(#[from] RpcError),
    /// The server's answer is not what the protocol, or the type that was asked for, allows.
    #[error("{0}")]
    BadReply(String),
    /// The params cannot be sent.
    #[error("{0}")]
    BadParams(String),
    /// A limit is zero or absurd.
    #[error(transparent)]
    Limit(#[from] LimitError),
    /// The daemon could not be reached, or did not take the connection.
    #[error(transparent)]
    Daemon(#[from] DaemonError),
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Failed(Box::new(failure))
    }
}

/// A JSON-RPC error.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{} (error {code})", sump_wire::text::printable(message))]
#[non_exhaustive]
pub struct RpcError {
    /// The error's code.
    pub code: i64,
    /// What went wrong, in the sender's words.
    #[serde(default)]
    pub message: String,
    /// Whatever else the sender added.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub data: Option<Value>,
}

impl RpcError {
    /// An error to answer one of the server's requests with.
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    /// Whether it is one of sump's own errors, from the daemon or from a server that is `sump wrap`.
    /// Its `data` then has the members of a [`Failure`].
    pub fn is_sumps(&self) -> bool {
        FailureKind::ALL.iter().any(|kind| kind.code() == self.code)
    }

    /// The answer to a request that this client does not serve.
    pub fn method_not_found(method: &str) -> Self {
        Self::new(code::METHOD_NOT_FOUND, format!("this client does not serve {method}"))
    }
}
