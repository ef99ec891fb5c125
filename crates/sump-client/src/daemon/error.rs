//! Why the daemon did not do what it was asked.

/// Why the daemon could not be reached, or did not do what it was asked.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DaemonError {
    /// Nothing listens on the socket.
    #[error("no daemon is running")]
    NotRunning,
    /// The request or the config is wrong, as when it names no server that the daemon has.
    #[error("{0}")]
    Rejected(String),
    /// The daemon has as many connections as it allows.
    #[error("{0}")]
    Busy(String),
    /// The daemon is of an earlier release, which lacks the feature that is named here.
    #[error("the running daemon is too old for {0}. Replace it with: sump serve --replace")]
    TooOld(String),
    /// The daemon did not start or did not answer, or its socket is of no use.
    #[error("{0}")]
    Failed(String),
}
