//! An MCP client for stdio servers that no server can freeze.

#![warn(missing_docs)]

mod limits;

pub use limits::{LimitError, Limits};

/// What the other sump crates build on. Not part of the stable API.
#[doc(hidden)]
pub mod internal {
    pub use crate::limits::{LIMIT_KEYS, LimitKey};
}
