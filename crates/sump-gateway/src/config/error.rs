//! A problem in a config, with its place.

use std::fmt;
use std::path::{Path, PathBuf};

/// Never quotes the line, which may hold a secret.
#[derive(Clone, Debug, PartialEq)]
pub struct ConfigError {
    /// The file to mend: the config, or one of its env files.
    pub file: PathBuf,
    pub line: Option<usize>,
    pub problem: String,
    /// The config itself does not exist.
    pub missing: bool,
    /// Every file that was tried so far. An edit to any of them may mend the problem.
    pub files: Vec<PathBuf>,
}

impl ConfigError {
    pub(super) fn new(file: &Path, line: Option<usize>, problem: impl ToString) -> Self {
        let problem = problem.to_string();
        Self { file: file.into(), line, problem, missing: false, files: vec![file.into()] }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.file.display())?;
        if let Some(line) = self.line {
            write!(f, ":{line}")?;
        }
        write!(f, ": {}", self.problem)
    }
}

impl std::error::Error for ConfigError {}
