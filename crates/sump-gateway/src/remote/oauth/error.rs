//! Why a login failed.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Discovery,
    Registration,
    Authorization,
    Token,
    Store,
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Discovery => "finding out where to log in",
            Self::Registration => "registering sump as a client",
            Self::Authorization => "asking for your consent",
            Self::Token => "getting a token",
            Self::Store => "using the stored login",
        })
    }
}

impl Step {
    pub fn failed(self, problem: impl fmt::Display) -> LoginError {
        LoginError { step: self, problem: problem.to_string(), is_refusal: false }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{step} failed: {problem}")]
pub struct LoginError {
    pub step: Step,
    /// The cause, and what to set if that could help.
    pub problem: String,
    /// Whether the authorization server refused, so that the same request would fail again.
    pub is_refusal: bool,
}
