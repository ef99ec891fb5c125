//! The files that sump keeps.

pub mod arguments;
pub mod history;
pub mod home;
pub mod lock;
pub mod log;
pub(crate) mod program;
pub mod status;
pub mod tokens;
pub mod wraps;
