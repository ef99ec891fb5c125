//! What a server logged during a call, which often says more than the tool's own error.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use sump_client::Server;
use sump_gateway::store::home::Home;
use sump_gateway::store::log::{LogFiles, Place, split_line};

use super::Target;

/// Enough for the end of a traceback.
const MAX_LINES: usize = 20;

/// The daemon writes its logs on another thread, so they reach the disk a moment after an answer.
const LOG_DELAY: Duration = Duration::from_millis(100);

/// A point in a server's log.
pub enum LogMark {
    /// The tail of a process of this command's own.
    Tail(Vec<String>),
    /// The time, as the daemon's log spells it.
    Time(String),
}

impl LogMark {
    pub fn now(server: &Server, target: &Target) -> Self {
        match target {
            Target::Command | Target::Url(_) => Self::Tail(server.tail()),
            Target::Daemon(_) => {
                Self::Time(humantime::format_rfc3339_millis(SystemTime::now()).to_string())
            }
        }
    }

    /// The last lines that the server has logged since.
    pub async fn lines_since(self, server: &Server) -> Vec<String> {
        let mut lines = match self {
            Self::Tail(before) => {
                let mut now = server.tail();
                // The tail drops its oldest lines, so it begins with some end of the earlier one.
                let overlap = (0..=before.len())
                    .rev()
                    .find(|overlap| now.starts_with(&before[before.len() - overlap..]));
                now.split_off(overlap.unwrap_or(0))
            }
            Self::Time(since) => {
                tokio::time::sleep(LOG_DELAY).await;
                read_log(server.name(), &since).unwrap_or_default()
            }
        };
        lines.split_off(lines.len().saturating_sub(MAX_LINES))
    }
}

fn read_log(server: &str, since: &str) -> std::io::Result<Vec<String>> {
    let mut lines = VecDeque::new();
    LogFiles::of(&Home::from_env()?, server).read(Place::default(), u64::MAX, |line| {
        let (time, text) = split_line(line);
        if time >= since && !text.starts_with("sump: ") {
            lines.push_back(text.to_owned());
            lines.drain(..lines.len().saturating_sub(MAX_LINES));
        }
        Ok(())
    })?;
    Ok(lines.into())
}
