//! Why the history cannot be read or written.

use rusqlite::ErrorCode;

/// It displays as what follows the file's name in a sentence.
#[derive(Debug, thiserror::Error)]
pub enum HistoryError {
    #[error("is of version {0}, from a newer sump, and is left as it is; upgrade sump")]
    Newer(u32),
    #[error("is corrupt ({0})")]
    Corrupt(rusqlite::Error),
    #[error("cannot be used: {0}")]
    Sqlite(rusqlite::Error),
    #[error("cannot be used: {0}")]
    Io(std::io::Error),
}

impl HistoryError {
    /// The whole sentence, for somebody who wanted to read `file`.
    pub fn explain(&self, file: &std::path::Path) -> String {
        let next = match self {
            Self::Corrupt(_) => ". Move it away, and the next call begins a new one.",
            _ => "",
        };
        format!("{} {self}{next}", file.display())
    }
}

impl From<rusqlite::Error> for HistoryError {
    fn from(error: rusqlite::Error) -> Self {
        match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) => Self::Corrupt(error),
            _ => Self::Sqlite(error),
        }
    }
}

impl From<std::io::Error> for HistoryError {
    fn from(error: std::io::Error) -> Self {
        Self::Io(error)
    }
}
