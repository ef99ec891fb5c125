//! What is wrong with a line that is not a message.

use crate::Id;

/// Why a line is no message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem}")]
pub struct Invalid {
    pub code: i64,
    pub problem: String,
    /// The id of the request that it may have been meant as.
    pub id: Option<Id>,
    /// The line itself, for a log.
    pub line: Vec<u8>,
}

impl Invalid {
    pub(crate) fn new(code: i64, problem: impl Into<String>, id: Option<Id>) -> Self {
        Self { code, problem: problem.into(), id, line: Vec::new() }
    }
}
