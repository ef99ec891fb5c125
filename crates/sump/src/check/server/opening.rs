//! Checks of how a server opens a conversation.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use sump_client::Limits;
use sump_wire::era::Era;

use super::talk::{Talk, Trouble};
use super::{CallMaker, Known, ample};
use crate::check::{Job, Row, roughly};

const SLOW_START: Duration = Duration::from_secs(10);
const MOST_PAGES: usize = 1000;

fn name(era: Era) -> &'static str {
    match era {
        Era::Handshake => "handshake",
        Era::Stateless => "stateless",
    }
}

/// Finds an era that the server speaks. `initialize` goes first, since discovery kills some.
pub fn ready(job: &Job, call: Option<CallMaker>) -> anyhow::Result<(Row, Option<Known>)> {
    let mut failure = None;
    for era in [Era::Handshake, Era::Stateless] {
        let (mut talk, began) = (Talk::start(job, era)?, Instant::now());
        match talk.open() {
            Ok(()) => return opened(talk, began.elapsed(), call),
            Err(Trouble::Own(error)) => return Err(error),
            Err(Trouble::Server(what)) => {
                failure.get_or_insert_with(|| {
                    talk.explain(Row::fail(format!("{what} while starting")))
                });
            }
        }
    }
    Ok((failure.expect("both eras failed"), None))
}

fn opened(
    mut talk: Talk,
    ready_in: Duration,
    call: Option<CallMaker>,
) -> anyhow::Result<(Row, Option<Known>)> {
    let call = match list_tools(&mut talk) {
        Ok(tools) => call.map(|make| make(&tools)).transpose()?,
        Err(Trouble::Own(error)) => return Err(error),
        Err(Trouble::Server(what)) => {
            return Ok((
                talk.explain(Row::fail(format!("opened, then {what} on tools/list"))),
                None,
            ));
        }
    };
    // A server that holds a lock file or a port gets to release it for the next process.
    talk.close_input();
    talk.exits(Limits::default().stop_timeout)?;

    let detail = format!("in {}, in the {} era", roughly(ready_in), name(talk.era));
    let mut row = if ready_in > SLOW_START { Row::advice(detail) } else { Row::pass(detail) };
    if ready_in * 4 > Limits::default().start_timeout {
        row.setting = Some(("start_timeout", ample(ready_in)));
    }
    Ok((row, Some(Known { era: talk.era, ready_in, call })))
}

/// A server that answers with an error has no tools, which is no fault.
fn list_tools(talk: &mut Talk) -> Result<Vec<Value>, Trouble> {
    let (mut tools, mut params, mut bytes) = (Vec::new(), "{}".to_owned(), 0);
    for _ in 0..MOST_PAGES {
        let page = talk.ask("tools/list", &params)?;
        bytes += page.size();
        if bytes > Limits::default().max_message {
            break;
        }
        let listed =
            page.get(&["tools"]).and_then(|list| serde_json::from_str::<Vec<_>>(list).ok());
        tools.extend(listed.into_iter().flatten());
        match page.get_str(&["nextCursor"]).filter(|cursor| !cursor.is_empty()) {
            Some(cursor) => params = json!({"cursor": cursor}).to_string(),
            None => return Ok(tools),
        }
    }
    Err(Trouble::Server("gave page after page without end".into()))
}

pub fn survives_probe(talk: &mut Talk, known: &Known) -> Result<Row, Trouble> {
    let (other, probe) = match known.era {
        Era::Handshake => (Era::Stateless, "server/discover"),
        Era::Stateless => (Era::Handshake, "initialize"),
    };
    let after = format!("after a probe with {probe}");
    let id = talk.request_opening(other);
    let patience = (known.ready_in * 2 + talk.timeout / 5).min(talk.timeout);
    let mut opened = None;
    if !talk.wait(patience, |talk| talk.has_reply(&id) || talk.is_gone())? {
        // A slow start looks like silence, but then the probe is still answered first.
        opened = Some(talk.open());
    }
    let answer = if talk.has_reply(&id) { Some(talk.reply(&id)?.message) } else { None };
    if answer.as_ref().is_some_and(|answer| answer.get(&["supportedVersions"]).is_some()) {
        return Ok(Row::pass("speaks both eras"));
    }
    opened.unwrap_or_else(|| talk.open()).map_err(|trouble| trouble.when(&after))?;
    let only = format!("speaks only the {} era", name(known.era));
    Ok(match answer.map(|answer| answer.error_code()) {
        Some(Some(code)) => Row::pass(format!("{only}, and refuses {probe} with {code}")),
        Some(None) => Row::advice(format!("{only}, yet answers {probe} with a result")),
        None => Row::advice(format!("{only}, and ignores {probe}, so a client must wait it out")),
    })
}
