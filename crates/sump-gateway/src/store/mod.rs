//! The files that sump keeps.

pub mod home;
pub mod log;
pub mod status;
pub mod wraps;
