//! Answers the owner's questions about the history, for the socket and for HTTP.

use std::time::Duration;

use serde::Serialize;
use sump_core::limits::parse_duration;
use tokio::sync::Mutex;

use crate::store::history::HistoryError;
use crate::store::history::read::{Filter, Reader, Record};
use crate::store::home::Home;

const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 1000;
const READ_TIMEOUT: Duration = Duration::from_secs(10);

/// The reading thread holds it, so a stuck disk costs one thread however many ask.
static READING: Mutex<()> = Mutex::const_new(());

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error("{0}")]
    BadParameter(String),
    #[error("{0}")]
    Unreadable(String),
}

#[derive(Default, Serialize)]
pub struct Listing {
    /// Oldest first.
    calls: Vec<Record>,
    dropped: i64,
}

/// The last calls that pass the filter which these names and values give.
pub async fn list(
    home: &Home,
    parameters: impl IntoIterator<Item = (String, String)>,
) -> Result<Listing, QueryError> {
    let (filter, limit) = parse(parameters).map_err(QueryError::BadParameter)?;
    read(home, move |reader| {
        Ok(Listing {
            calls: reader.get(&reader.last(&filter, limit)?)?,
            dropped: reader.dropped()?,
        })
    })
    .await
}

pub async fn one(home: &Home, id: i64) -> Result<Option<Record>, QueryError> {
    read(home, move |reader| Ok(reader.get(&[id])?.pop())).await
}

fn parse(
    parameters: impl IntoIterator<Item = (String, String)>,
) -> Result<(Filter, usize), String> {
    let (mut filter, mut limit) = (Filter::default(), DEFAULT_LIMIT);
    // A form sends the fields that were left empty too.
    for (name, value) in parameters.into_iter().filter(|(_, value)| !value.is_empty()) {
        match name.as_str() {
            "server" => filter.server = Some(value),
            "tool" => filter.tool = Some(value),
            "client" => filter.client = Some(value),
            "since" => {
                filter.since = Some(parse_duration(&value).map_err(|bad| format!("since: {bad}"))?);
            }
            "failed" => filter.failed = value.parse().map_err(|_| "failed: give true or false")?,
            "limit" => {
                let given = value.parse().ok().filter(|limit| *limit <= MAX_LIMIT);
                limit = given.ok_or(format!("limit: give a whole number up to {MAX_LIMIT}"))?;
            }
            _ => {
                let (name, known) =
                    (sump_wire::text::cut(&name, 80), "since, server, tool, client, failed, limit");
                return Err(format!("there is no parameter {name:?}; there are: {known}"));
            }
        }
    }
    Ok((filter, limit))
}

async fn read<T: Default + Send + 'static>(
    home: &Home,
    query: impl FnOnce(&Reader) -> Result<T, HistoryError> + Send + 'static,
) -> Result<T, QueryError> {
    let (own_home, file) = (home.clone(), home.history_file());
    let reading = async {
        let lock = READING.lock().await;
        tokio::task::spawn_blocking(move || {
            let _lock = lock;
            Reader::open(&own_home)?.map_or_else(|| Ok(T::default()), |reader| query(&reader))
        })
        .await
    };
    match tokio::time::timeout(READ_TIMEOUT, reading).await {
        Ok(Ok(read)) => read.map_err(|error| QueryError::Unreadable(error.explain(&file))),
        _ => Err(QueryError::Unreadable(format!("{} could not be read in time", file.display()))),
    }
}
