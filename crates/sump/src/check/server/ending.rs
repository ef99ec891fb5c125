//! Checks of how a server ends.

use std::time::{Duration, Instant};

use sump_client::Limits;

use super::connection::{CheckError, Connection};
use super::facts::{ServerFacts, generous_limit};
use crate::check::{Row, roughly};
use crate::sys::process::Signal;

/// A prompt exit needs far less time than a start or a call.
fn time_limit(connection: &Connection) -> Duration {
    connection.timeout / 3
}

pub fn exits_on_eof(connection: &mut Connection, _: &ServerFacts) -> Result<Row, CheckError> {
    exits(connection, "its stdin ended", Connection::close_input)
}

pub fn exits_on_sigterm(connection: &mut Connection, _: &ServerFacts) -> Result<Row, CheckError> {
    exits(connection, "SIGTERM", |connection| connection.program.signal_group(Signal::TERM))
}

fn exits(
    connection: &mut Connection,
    cause: &str,
    stop: impl FnOnce(&mut Connection),
) -> Result<Row, CheckError> {
    if let Some(ending) = connection.program.ending() {
        return Ok(Row::not_tested(format!("{ending} before {cause}")));
    }
    stop(connection);
    let began = Instant::now();
    if !connection.exits(time_limit(connection))? {
        return Ok(Row::fail(format!(
            "still running {} after {cause}",
            roughly(time_limit(connection))
        )));
    }
    let took = began.elapsed();
    let detail = format!("{} after {cause}", roughly(took));
    Ok(match took > Limits::default().stop_timeout {
        true => Row {
            setting: Some(("stop_timeout", generous_limit(took))),
            ..Row::advice(format!("{detail}; many clients wait only 2 s"))
        },
        false => Row::pass(detail),
    })
}

pub fn leaves_nothing(connection: &mut Connection, _: &ServerFacts) -> Result<Row, CheckError> {
    connection.close_input();
    if !connection.exits(time_limit(connection))? {
        return Ok(Row::not_tested("the server must first exit when its stdin ends"));
    }
    let is_empty =
        |connection: &Connection| connection.program.group().is_none_or(|group| group.is_empty());
    connection.wait(time_limit(connection), is_empty)?;
    Ok(match connection.program.group().as_deref() {
        None => Row::not_tested("processes cannot be listed without /proc"),
        Some([]) => Row::pass("its process group ended with it"),
        Some(left) => {
            let names: Vec<_> = left.iter().map(|(_, name)| name.as_str()).collect();
            Row::fail(format!("exited, and left running: {}", names.join(", ")))
        }
    })
}
