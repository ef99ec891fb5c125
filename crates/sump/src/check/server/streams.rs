//! Checks of what a server writes besides its replies.

use std::time::Duration;

use bytesize::ByteSize;
use sump_client::Limits;

use super::connection::{CheckError, Connection};
use super::facts::ServerFacts;
use crate::check::{Row, roughly};

const PIPE_BYTES: u64 = 64 << 10;
const REQUESTS: u64 = 3;
/// For lines that are logged just after a reply.
const SETTLING: Duration = Duration::from_millis(300);
const IDLE: Duration = Duration::from_secs(2);

pub fn clean_stdout(connection: &mut Connection, _: &ServerFacts) -> Result<Row, CheckError> {
    // A buffered `print` comes out only at the exit.
    connection.close_input();
    connection.exits(Limits::default().stop_timeout)?;
    Ok(match &connection.stray {
        None => Row::pass("wrote only JSON-RPC"),
        Some((1, line)) => Row::fail(format!("wrote a line that is not JSON-RPC: {line}")),
        Some((count, line)) => {
            Row::fail(format!("wrote {count} lines that are not JSON-RPC, first: {line}"))
        }
    })
}

pub fn quiet_stderr(connection: &mut Connection, facts: &ServerFacts) -> Result<Row, CheckError> {
    let (method, params) = facts.work();
    let logged_after = |connection: &mut Connection, pause| {
        connection.wait(pause, Connection::is_gone).map(|_| connection.log.total_bytes)
    };
    let at_start = logged_after(connection, SETTLING)?;
    for _ in 0..REQUESTS {
        connection
            .ask(method, params)
            .map_err(|error| error.when(&format!("on a repeated {method}")))?;
    }
    let after_work = logged_after(connection, SETTLING)?;
    let idle = logged_after(connection, IDLE)? - after_work;
    Ok(forecast(at_start, (after_work - at_start).div_ceil(REQUESTS), idle, method))
}

/// How soon a log of these sizes fills a pipe that nobody reads.
fn forecast(at_start: u64, each_request: u64, idle: u64, method: &str) -> Row {
    let room = PIPE_BYTES.saturating_sub(at_start);
    let freezes = "a client that does not drain stderr freezes it";
    let start = ByteSize(at_start);
    if room == 0 {
        Row::advice(format!("logs {start} up to its first {method}: {freezes} at once"))
    } else if idle > 0 {
        let (rate, left) = (ByteSize(idle.div_ceil(IDLE.as_secs())), IDLE * room as u32);
        let left = roughly(left.div_f64(idle as f64));
        Row::advice(format!("logs {rate} a second while idle: {freezes} in about {left}"))
    } else if each_request > 0 {
        let (size, left) = (ByteSize(each_request), room.div_ceil(each_request));
        Row::advice(format!("logs {size} for each {method}: {freezes} after about {left} more"))
    } else {
        Row::pass(format!("logs {start} at its start, and nothing for {method} or while idle"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_forecast_divides_the_room_in_a_pipe_by_the_rate() {
        assert!(forecast(0, 0, 4, "m").detail.ends_with("in about 9 hours"));
        assert!(forecast(1536, 100, 0, "m").detail.ends_with("after about 640 more"));
        assert!(forecast(PIPE_BYTES, 0, 0, "m").detail.ends_with("at once"));
    }
}
