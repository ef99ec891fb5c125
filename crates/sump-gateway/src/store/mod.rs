//! The files that sump keeps.

pub mod arguments;
pub mod history;
pub mod home;
pub mod lock;
pub mod log;
pub mod status;
pub mod tokens;
pub mod wraps;
