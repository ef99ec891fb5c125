//! Why a speech service, the recorder or the player failed.

use std::time::Duration;
use std::{fmt, io};

use humantime::format_duration;
use sump_client::Exit;
use sump_wire::text::{cut, one_line};

use super::wav::{Audio, WavError};
use super::wyoming::EventError;

const QUOTED_BYTES: usize = 400;

#[derive(Debug, thiserror::Error)]
pub enum Problem {
    /// The text says why, as it does for a server.
    #[error("{0}")]
    CannotStart(String),
    #[error("took no connection within {}. To wait longer, raise `start_timeout`", format_duration(*.0))]
    NotListening(Duration),
    #[error("cannot be reached: {0}. Start the service, or correct [assistant.voice]")]
    Unreachable(io::Error),
    #[error("{}", .0.map_or("ended".into(), |exit| exit.to_string()))]
    Ended(Option<Exit>),
    #[error("closed the connection")]
    Closed,
    #[error("did not finish within {}. To wait longer, raise `timeout`", format_duration(*.0))]
    TimedOut(Duration),
    #[error("gave no sound for {}", format_duration(*.0))]
    Stalled(Duration),
    #[error(transparent)]
    Event(#[from] EventError),
    #[error("sent `{0}` without the fields that it needs")]
    Incomplete(String),
    #[error("reported an error: {}", one_line(&cut(.0, QUOTED_BYTES)))]
    Reported(String),
    #[error("has no wake word {word:?}. It has: {}", one_line(&cut(&.known.join(", "), QUOTED_BYTES)))]
    UnknownWord { word: String, known: Vec<String> },
    #[error("gave sound that {0}")]
    Sound(#[from] WavError),
    #[error("gave more than {} MiB", Audio::MAX_BYTES >> 20)]
    TooMuch,
}

/// Gives up `work` after `limit`.
pub async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, Problem>>,
) -> Result<T, Problem> {
    tokio::time::timeout(limit, work).await.unwrap_or(Err(Problem::TimedOut(limit)))
}

#[derive(Debug)]
pub struct SpeechError {
    /// The key of `[assistant.voice]` and what it names, as in `listen (tcp://pi:10300)`.
    pub(super) name: String,
    pub(super) problem: Problem,
    pub(super) last_output: Vec<String>,
}

impl SpeechError {
    /// Whether another try is of no use until somebody has changed the config or the machine.
    pub fn is_lasting(&self) -> bool {
        matches!(self.problem, Problem::CannotStart(_) | Problem::UnknownWord { .. })
    }

    pub(super) fn new(name: &str, problem: Problem) -> Self {
        Self { name: name.into(), problem, last_output: vec![] }
    }
}

impl fmt::Display for SpeechError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.name, self.problem)?;
        if !self.last_output.is_empty() {
            write!(f, ". Last output: \"{}\"", self.last_output.join(" | "))?;
        }
        Ok(())
    }
}

impl std::error::Error for SpeechError {}
