//! The ways to name the processes that the doctor examines.

/// What to examine.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// Every process of this user; for root, every process.
    Mine,
    Pid(u32),
    /// The processes that listen on this Unix socket.
    Socket(std::path::PathBuf),
    /// The processes whose program or script has this name.
    Name(String),
}
