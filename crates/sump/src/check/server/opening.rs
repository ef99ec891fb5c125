//! Checks of how a server opens a conversation.

use std::time::{Duration, Instant};

use serde_json::Value;
use sump_client::Limits;
use sump_wire::era::Era;
use sump_wire::paging::{Next, Pager};

use super::connection::{CheckError, Connection};
use super::facts::{ServerFacts, generous_limit};
use crate::check::{Job, Row, roughly};

const SLOW_START: Duration = Duration::from_secs(10);

/// Makes the params of the one tool call that the user allowed, from the server's tools.
pub type CallMaker<'a> = &'a dyn Fn(&[Value]) -> anyhow::Result<String>;

fn name(era: Era) -> &'static str {
    match era {
        Era::Handshake => "handshake",
        Era::Stateless => "stateless",
    }
}

/// Finds an era that the server speaks. `initialize` goes first, since discovery kills some.
pub fn ready(job: &Job, call: Option<CallMaker>) -> anyhow::Result<(Row, Option<ServerFacts>)> {
    let mut failure = None;
    for era in [Era::Handshake, Era::Stateless] {
        let (mut connection, began) = (Connection::start(job, era)?, Instant::now());
        match connection.open() {
            Ok(()) => return opened(connection, began.elapsed(), call),
            Err(CheckError::Own(error)) => return Err(error),
            Err(CheckError::Server(what)) => {
                failure.get_or_insert_with(|| {
                    connection.explain(Row::fail(format!("{what} while starting")))
                });
            }
        }
    }
    Ok((failure.expect("both eras failed"), None))
}

fn opened(
    mut connection: Connection,
    ready_in: Duration,
    call: Option<CallMaker>,
) -> anyhow::Result<(Row, Option<ServerFacts>)> {
    let tools = match list_tools(&mut connection) {
        Ok(tools) => tools,
        Err(CheckError::Own(error)) => return Err(error),
        Err(CheckError::Server(what)) => {
            return Ok((
                connection.explain(Row::fail(format!("opened, then {what} on tools/list"))),
                None,
            ));
        }
    };
    let call = call.map(|make| make(&tools)).transpose()?;
    // A server that holds a lock file or a port gets to release it for the next process.
    connection.close_input();
    connection.exits(Limits::default().stop_timeout)?;

    let detail = format!("in {}, in the {} era", roughly(ready_in), name(connection.era));
    let mut row = if ready_in > SLOW_START { Row::advice(detail) } else { Row::pass(detail) };
    if ready_in * 4 > Limits::default().start_timeout {
        row.setting = Some(("start_timeout", generous_limit(ready_in)));
    }
    Ok((row, Some(ServerFacts { era: connection.era, tools, ready_in, call })))
}

/// A server that answers with an error has no tools, which is no fault.
fn list_tools(connection: &mut Connection) -> Result<Vec<Value>, CheckError> {
    let mut pager = Pager::new(Limits::default().max_message);
    let (mut tools, mut params) = (Vec::new(), "{}".to_owned());
    loop {
        let page = connection.ask("tools/list", &params)?;
        let Some((items, next)) = pager.take_page(page.body(), "tools") else { return Ok(tools) };
        // A tool that is nested too deeply to read becomes `null`, which has no name and no schema.
        tools.extend(items.into_iter().map(|tool| serde_json::from_str(tool).unwrap_or_default()));
        match next {
            Next::Done => return Ok(tools),
            Next::Ask(next_page) => params = next_page,
            Next::TooLong => {
                return Err(CheckError::Server("gave page after page without end".into()));
            }
        }
    }
}

pub fn survives_probe(connection: &mut Connection, facts: &ServerFacts) -> Result<Row, CheckError> {
    let (other, probe) = match facts.era {
        Era::Handshake => (Era::Stateless, "server/discover"),
        Era::Stateless => (Era::Handshake, "initialize"),
    };
    let after = format!("after a probe with {probe}");
    let id = connection.request_opening(other);
    let time_limit = (facts.ready_in * 2 + connection.timeout / 5).min(connection.timeout);
    let mut opened = None;
    if !connection
        .wait(time_limit, |connection| connection.has_reply(&id) || connection.is_gone())?
    {
        // A slow start looks like silence, but then the probe is still answered first.
        opened = Some(connection.open());
    }
    let answer =
        if connection.has_reply(&id) { Some(connection.reply(&id)?.message) } else { None };
    if answer.as_ref().is_some_and(|answer| answer.get(&["supportedVersions"]).is_some()) {
        return Ok(Row::pass("speaks both eras"));
    }
    opened.unwrap_or_else(|| connection.open()).map_err(|error| error.when(&after))?;
    let only = format!("speaks only the {} era", name(facts.era));
    Ok(match answer.map(|answer| answer.error_code()) {
        Some(Some(code)) => Row::pass(format!("{only}, and refuses {probe} with {code}")),
        Some(None) => Row::advice(format!("{only}, yet answers {probe} with a result")),
        None => Row::advice(format!("{only}, and ignores {probe}, so a client must wait it out")),
    })
}
