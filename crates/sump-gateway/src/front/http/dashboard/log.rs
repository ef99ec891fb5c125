//! `GET /api/servers/SERVER/log?after=PLACE&find=TEXT`: the lines since the last request. The daemon
//! keeps nothing between requests, so a page that is left open or stops reading costs it nothing.

use std::collections::VecDeque;
use std::io;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::{StatusCode, Uri};
use axum::response::Response;
use percent_encoding::percent_decode_str;
use serde_json::json;
use sump_wire::text::one_line;
use tokio::sync::oneshot;

use crate::config::is_valid_name;
use crate::front::http::reply::{self, Refusal};
use crate::front::http::state::Front;
use crate::store::log::{LogFiles, Place, Reached, split_line};

/// More than anybody reads in the second between two requests.
const MAX_BYTES: usize = 64 * 1024;
const MAX_WAITING: usize = 256;
const READ_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Query {
    after: Place,
    /// In lower case. If there is any, the whole stored log is searched for it.
    find: String,
}

type Job = (LogFiles, Query, oneshot::Sender<io::Result<(String, Place)>>);

/// A disk may be stuck, so one thread reads for all who ask. It starts with the first of them.
static READER: LazyLock<SyncSender<Job>> = LazyLock::new(|| {
    let (reader, jobs) = sync_channel::<Job>(MAX_WAITING);
    let work = move || {
        for (files, query, asker) in jobs.iter().filter(|(.., asker)| !asker.is_closed()) {
            let _ = asker.send(excerpt(&files, &query));
        }
    };
    // Without the thread nobody receives, and each request is refused as busy.
    let _ = std::thread::Builder::new().name("sump-log-reader".into()).spawn(work);
    reader
});

impl Query {
    fn parse(query: &str) -> Option<Self> {
        let mut parsed = Self::default();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=')? {
                ("after", place) => parsed.after = Place::parse(place)?,
                ("find", text) => {
                    let text = text.replace('+', " ");
                    parsed.find = percent_decode_str(&text).decode_utf8().ok()?.to_lowercase();
                }
                _ => return None,
            }
        }
        Some(parsed)
    }
}

/// The JSON of the last lines that the query wants, and the place after them.
fn excerpt(files: &LogFiles, Query { after, find }: &Query) -> io::Result<(String, Place)> {
    let (mut kept, mut kept_bytes, mut has_dropped) = (VecDeque::<String>::new(), 0, false);
    let bytes_to_read = if find.is_empty() { MAX_BYTES as u64 } else { u64::MAX };
    let Reached { next, skipped } = files.read(*after, bytes_to_read, |line| {
        if split_line(line).1.to_lowercase().contains(find) {
            kept_bytes += line.len();
            kept.push_back(line.to_owned());
        }
        while kept_bytes > MAX_BYTES && kept.len() > 1 {
            kept_bytes -= kept.pop_front().map_or(0, |oldest| oldest.len());
            has_dropped = true;
        }
        Ok(())
    })?;
    let lines = kept.iter().map(|line| split_line(line));
    let lines: Vec<_> =
        lines.map(|(time, text)| json!({"time": time, "text": one_line(text)})).collect();
    let json = json!({"lines": lines, "next": next.to_string(), "skipped": skipped || has_dropped});
    Ok((json.to_string(), next))
}

pub async fn serve(
    State(front): State<Arc<Front>>,
    Path(server): Path<String>,
    uri: Uri,
) -> Result<Response, Refusal> {
    let unknown = || reply::not_found(format!("there is no log of {server:?}"));
    // The name becomes part of a path.
    if !is_valid_name(&server) {
        return Err(unknown());
    }
    let query = Query::parse(uri.query().unwrap_or_default()).ok_or_else(|| {
        let problem = "the query may have `find`, and `after` with the `next` of an earlier answer";
        Refusal::new(StatusCode::BAD_REQUEST, problem)
    })?;
    let (asker, answer) = oneshot::channel();
    let _ = READER.try_send((LogFiles::of(front.daemon.home(), &server), query, asker));
    let answer = tokio::time::timeout(READ_TIMEOUT, answer).await.ok().and_then(Result::ok);
    let answer = answer.ok_or_else(|| Refusal::busy("the log could not be read in time"))?;
    let (excerpt, next) = answer.map_err(|error| {
        Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, format!("cannot read the log: {error}"))
    })?;
    let has_no_files = next == Place::default();
    if has_no_files && front.daemon.status().await.servers.iter().all(|it| it.name != server) {
        return Err(unknown());
    }
    Ok(reply::json(StatusCode::OK, excerpt))
}
