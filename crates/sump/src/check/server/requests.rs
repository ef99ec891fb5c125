//! Checks of how a server takes requests, plain and awkward.

use std::time::{Duration, Instant};

use serde_json::Value;
use sump_client::Limits;
use sump_wire::{Id, Message, raw};

use super::connection::{CheckError, Connection};
use super::facts::{ServerFacts, generous_limit};
use crate::check::output::quoted;
use crate::check::{Row, roughly};

/// A ping that waits this long behind a call was held up by it, not by chance.
const HELD_UP: Duration = Duration::from_secs(1);
const PINGS: usize = 7;

pub fn answers_call(connection: &mut Connection, facts: &ServerFacts) -> Result<Row, CheckError> {
    let Some(call) = &facts.call else {
        return Ok(Row::not_tested("tools act on the world, so none is called without --call"));
    };
    let began = Instant::now();
    let reply = connection.ask("tools/call", call).map_err(|error| error.when("on the call"))?;
    let took = began.elapsed();
    if reply.is_error() || reply.get(&["isError"]) == Some("true") {
        let error = quoted(reply.body().as_bytes());
        return Ok(Row::fail(format!("answered with an error: {error}")));
    }
    let result: Value = raw::decode(reply.body()).unwrap_or_default();
    if let Some(fault) = result.get("content").and_then(fault_in_content) {
        return Ok(Row::fail(format!("clients refuse its result: {fault}")));
    }
    let setting = (took * 4 > Limits::default().timeout).then(|| ("timeout", generous_limit(took)));
    Ok(Row { setting, ..Row::pass(format!("in {}", roughly(took))) })
}

/// What is wrong with the `content` of a tool's result.
fn fault_in_content(content: &Value) -> Option<String> {
    let Some(blocks) = content.as_array() else { return Some("`content` is no list".into()) };
    blocks.iter().find_map(|block| {
        let needed: &[&str] = match block["type"].as_str() {
            Some("text") => &["/text"],
            Some("image" | "audio") => &["/data", "/mimeType"],
            Some("resource_link") => &["/uri", "/name"],
            Some("resource") => &["/resource/uri"],
            _ => return Some("an item of `content` has no `type` that MCP knows".into()),
        };
        let lacked = needed.iter().find(|it| !block.pointer(it).is_some_and(Value::is_string))?;
        Some(format!("an item of the type {} needs `{}` as a string", block["type"], &lacked[1..]))
    })
}

pub fn overlapping(connection: &mut Connection, facts: &ServerFacts) -> Result<Row, CheckError> {
    let (method, params) = facts.work();
    let (work, began) = (connection.request(method, params), Instant::now());
    let pings: Vec<Id> = (0..PINGS).map(|_| connection.request_ping()).collect();
    let one_at_a_time = |row| Row { setting: Some(("max_in_flight", "1".into())), ..row };
    let times: Result<Vec<Instant>, CheckError> =
        [&work].into_iter().chain(&pings).map(|id| Ok(connection.reply(id)?.at)).collect();
    let sent = format!("{} requests sent at once", PINGS + 1);
    Ok(match times {
        Ok(at) if at[1] >= at[0] && at[1] - began > HELD_UP => one_at_a_time(Row::advice(format!(
            "serves one request at a time: a ping waited {} behind {method}",
            roughly(at[1] - began)
        ))),
        Ok(_) => Row::pass(format!("answered {sent}")),
        Err(CheckError::Server(what)) => {
            one_at_a_time(Row::fail(format!("{what} on one of {sent}")))
        }
        Err(own) => return Err(own),
    })
}

pub fn survives_cancellation(
    connection: &mut Connection,
    facts: &ServerFacts,
) -> Result<Row, CheckError> {
    let (method, params) = facts.work();
    let id = connection.request(method, params);
    connection.send(Message::cancellation(&id, "a check of cancellation"));
    connection.send(Message::cancellation(&Id::from_text("never sent"), "a check of cancellation"));
    // A server may fall over only once the cancelled work unwinds, after the first ping.
    for _ in 0..2 {
        connection.ping().map_err(|error| error.when("after a cancellation"))?;
        connection.wait(Duration::from_millis(200), Connection::is_gone)?;
    }
    Ok(Row::pass(format!("carried on after a cancelled {method}, and an unknown id")))
}

pub fn large(connection: &mut Connection, _: &ServerFacts) -> Result<Row, CheckError> {
    let params = format!(r#"{{"_meta":{{"padding":"{}"}}}}"#, "x".repeat(1 << 20));
    let on_it = |error: CheckError| error.when("on a request of 1 MiB");
    let reply = connection.ask("tools/list", &params).map_err(on_it)?;
    connection.ping().map_err(on_it)?;
    let took_it = if reply.is_error() { "refused" } else { "answered" };
    Ok(Row::pass(format!("{took_it} a request of 1 MiB, and carried on")))
}

pub fn survives_malformed_line(
    connection: &mut Connection,
    _: &ServerFacts,
) -> Result<Row, CheckError> {
    connection.send(r#"{"jsonrpc":"2.0","method":"#);
    connection.ping().map_err(|error| error.when("after a line that is not JSON"))?;
    Ok(Row::pass("carried on after a line that is not JSON"))
}
