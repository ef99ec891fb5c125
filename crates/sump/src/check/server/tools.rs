//! Checks of the tools that a server lists, and of a result against its tool's schema.

use std::collections::HashSet;

use serde_json::Value;
use sump_core::router::{Fitness, fitness, is_allowed_in_name};
use sump_wire::era::Era;

use super::connection::{CheckError, Connection};
use super::facts::ServerFacts;
use super::schema;
use crate::check::Row;
use crate::check::output::quoted;

/// The protocol's own rule for a name also allows dots.
const LONGEST_VALID_NAME: usize = 128;
/// The limit of the APIs of Anthropic and OpenAI.
const LONGEST_PORTABLE_NAME: usize = 64;
const SHOWN_PROBLEMS: usize = 3;

/// Fails with the faults if there are any, and otherwise advises on the rest.
fn verdict(faults: &[String], awkward: &[String], passed: &str) -> Row {
    let listed = |problems: &[String]| {
        let shown = problems.iter().take(SHOWN_PROBLEMS).map(|it| quoted(it.as_bytes()));
        let hidden = problems.len().saturating_sub(SHOWN_PROBLEMS);
        let more = (hidden > 0).then(|| format!("and {hidden} more"));
        shown.chain(more).collect::<Vec<_>>().join("; ")
    };
    match (faults, awkward) {
        ([], []) => Row::pass(passed),
        ([], _) => Row::advice(listed(awkward)),
        _ => Row::fail(listed(faults)),
    }
}

pub fn names(facts: &ServerFacts) -> Row {
    let (mut faults, mut awkward, mut earlier) = (Vec::new(), Vec::new(), HashSet::new());
    for (number, tool) in (1..).zip(&facts.tools) {
        let Some(name) = tool["name"].as_str().filter(|name| !name.is_empty()) else {
            faults.push(format!("tool number {number} has no name"));
            continue;
        };
        if !earlier.insert(name) {
            faults.push(format!("`{name}` is listed more than once"));
        } else if let Some(character) = name.chars().find(|c| !is_allowed_in_name(*c)) {
            faults.push(format!("{character:?} is not allowed in `{name}`"));
        } else if name.len() > LONGEST_VALID_NAME {
            faults.push(format!("more than {LONGEST_VALID_NAME} characters are in `{name}`"));
        } else if name.len() > LONGEST_PORTABLE_NAME {
            awkward.push(format!("some clients refuse the {} characters of `{name}`", name.len()));
        } else if name.contains('.') {
            awkward.push(format!("some clients refuse the dot in `{name}`"));
        }
    }
    verdict(
        &faults,
        &awkward,
        &format!("{} listed, with no name repeated or refused", earlier.len()),
    )
}

pub fn schemas(facts: &ServerFacts) -> Row {
    let (mut faults, mut awkward) = (Vec::new(), Vec::new());
    for tool in &facts.tools {
        let name = tool["name"].as_str().unwrap_or_default();
        let about = |member: &str, problem: String| format!("the {member} of `{name}` {problem}");
        let input = &tool["inputSchema"];
        faults.extend(schema::fault(input, true).map(|it| about("inputSchema", it)));
        awkward.extend(schema::awkwardness(input).map(|it| about("inputSchema", it)));
        let wrong_type = "has a value of the wrong type, for which clients refuse the whole list";
        faults.extend(mistyped_members(tool).map(|member| about(member, wrong_type.into())));
        if let Some(output) = tool.get("outputSchema") {
            // Only the stateless era lets a result be anything but an object.
            let fault = schema::fault(output, facts.era == Era::Handshake);
            faults.extend(fault.map(|it| about("outputSchema", it)));
        }
    }
    verdict(&faults, &awkward, "every schema is valid")
}

/// The members beside its schemas that the daemon would have to mend, such as a `null` description.
fn mistyped_members(tool: &Value) -> impl Iterator<Item = &str> {
    let mended = match fitness(&tool.to_string()) {
        Fitness::Mended(json) => serde_json::from_str::<Value>(&json).ok(),
        Fitness::Fit | Fitness::Unfit(_) => None,
    };
    let members = tool.as_object().into_iter().flatten();
    members
        .filter(|(key, _)| !key.ends_with("Schema"))
        .filter(move |(key, value)| mended.as_ref().is_some_and(|it| it.get(key) != Some(value)))
        .map(|(key, _)| key.as_str())
}

pub fn output(connection: &mut Connection, facts: &ServerFacts) -> Result<Row, CheckError> {
    if facts.tools.iter().all(|tool| tool["outputSchema"].is_null()) {
        return Ok(Row::pass("no tool has an outputSchema to keep to"));
    }
    let Some(call) = &facts.call else {
        return Ok(Row::not_tested("name a tool that has an outputSchema with --call"));
    };
    let params: Value = serde_json::from_str(call).map_err(anyhow::Error::from)?;
    let called = facts.tools.iter().find(|tool| tool["name"] == params["name"]);
    let Some(schema) = called.map(|tool| &tool["outputSchema"]).filter(|it| !it.is_null()) else {
        return Ok(Row::not_tested("the tool of --call has no outputSchema, though others do"));
    };
    let reply = connection.ask("tools/call", call).map_err(|error| error.when("on the call"))?;
    let asks_for_input = reply.get_str(&["resultType"]).is_some_and(|kind| kind != "complete");
    if reply.is_error() || reply.get(&["isError"]) == Some("true") || asks_for_input {
        return Ok(Row::not_tested("the call must first give a result"));
    }
    let Some(content) = reply.get(&["structuredContent"]) else {
        return Ok(Row::fail("the tool has an outputSchema, and its result no structuredContent"));
    };
    let Ok(content) = serde_json::from_str(content) else {
        return Ok(Row::not_tested("the structuredContent is nested too deeply to read"));
    };
    Ok(match schema::mismatch(schema, &content) {
        Ok(None) => match schema::format_mismatch(schema, &content) {
            None => Row::pass("the result fits its outputSchema"),
            Some(mismatch) => Row::advice(format!(
                "the TypeScript SDK checks `format`, and refuses the result: {}",
                quoted(mismatch.as_bytes())
            )),
        },
        Ok(Some(mismatch)) => {
            Row::fail(format!("the result does not fit: {}", quoted(mismatch.as_bytes())))
        }
        Err(_) => Row::not_tested("the outputSchema must first be valid"),
    })
}
