//! Why the doctor could not make a report.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the doctor reads Linux's /proc; here it can only explain a snapshot (--load FILE)")]
    Unsupported,
    #[error("{0}")]
    NotFound(String),
    #[error("process {0} exists, but /proc hides it from this user (hidepid); try sudo")]
    Hidden(u32),
    #[error("{0}")]
    BadSnapshot(String),
    #[error("cannot read /proc: {0}")]
    Proc(std::io::Error),
}
