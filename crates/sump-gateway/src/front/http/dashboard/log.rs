//! `GET /api/servers/SERVER/log?after=PLACE`: the lines since the last request. The daemon keeps
//! nothing between requests, so a page that is left open or stops reading costs it nothing.

use std::io;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::extract::{Path, State};
use axum::http::{StatusCode, Uri};
use axum::response::Response;
use serde_json::json;
use sump_wire::text::one_line;
use tokio::sync::oneshot;

use crate::config::is_valid_name;
use crate::front::http::reply::{self, Refusal};
use crate::front::http::state::Front;
use crate::store::log::{LogFiles, Place, Reached, split_line};

/// More than anybody reads in the second between two requests.
const MAX_BYTES: u64 = 64 * 1024;
const MAX_WAITING: usize = 256;
const READ_TIMEOUT: Duration = Duration::from_secs(5);

type Job = (LogFiles, Place, oneshot::Sender<io::Result<(String, Place)>>);

/// A disk may be stuck, so one thread reads for all who ask. It starts with the first of them.
static READER: LazyLock<SyncSender<Job>> = LazyLock::new(|| {
    let (reader, jobs) = sync_channel::<Job>(MAX_WAITING);
    let work = move || {
        for (files, place, asker) in jobs.iter().filter(|(.., asker)| !asker.is_closed()) {
            let _ = asker.send(excerpt(&files, place));
        }
    };
    // Without the thread nobody receives, and each request is refused as busy.
    let _ = std::thread::Builder::new().name("sump-log-reader".into()).spawn(work);
    reader
});

fn excerpt(files: &LogFiles, place: Place) -> io::Result<(String, Place)> {
    let mut lines = Vec::new();
    let Reached { next, skipped } = files.read(place, MAX_BYTES, |line| {
        let (time, text) = split_line(line);
        lines.push(json!({"time": time, "text": one_line(text)}));
        Ok(())
    })?;
    Ok((json!({"lines": lines, "next": next.to_string(), "skipped": skipped}).to_string(), next))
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
    let after = |query: &str| Place::parse(query.strip_prefix("after=")?);
    let place = uri.query().map_or(Some(Place::default()), after).ok_or_else(|| {
        Refusal::new(StatusCode::BAD_REQUEST, "`after` must be the `next` of an earlier answer")
    })?;
    let (asker, answer) = oneshot::channel();
    let _ = READER.try_send((LogFiles::of(front.daemon.home(), &server), place, asker));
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
