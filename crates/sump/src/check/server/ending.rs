//! Checks of how a server ends.

use std::time::{Duration, Instant};

use rustix::process::Signal;
use sump_client::Limits;

use super::talk::{Talk, Trouble};
use super::{Known, ample};
use crate::check::{Row, roughly};

/// A prompt exit needs far less time than a start or a call.
fn patience(talk: &Talk) -> Duration {
    talk.timeout / 3
}

pub fn exits_on_eof(talk: &mut Talk, _: &Known) -> Result<Row, Trouble> {
    exits(talk, "its stdin ended", Talk::close_input)
}

pub fn exits_on_sigterm(talk: &mut Talk, _: &Known) -> Result<Row, Trouble> {
    exits(talk, "SIGTERM", |talk| talk.program.signal_group(Signal::TERM))
}

fn exits(talk: &mut Talk, cause: &str, stop: impl FnOnce(&mut Talk)) -> Result<Row, Trouble> {
    if let Some(ending) = talk.program.ending() {
        return Ok(Row::not_tested(format!("{ending} before {cause}")));
    }
    stop(talk);
    let began = Instant::now();
    if !talk.exits(patience(talk))? {
        return Ok(Row::fail(format!("still running {} after {cause}", roughly(patience(talk)))));
    }
    let took = began.elapsed();
    let detail = format!("{} after {cause}", roughly(took));
    Ok(match took > Limits::default().stop_timeout {
        true => Row {
            setting: Some(("stop_timeout", ample(took))),
            ..Row::advice(format!("{detail}; many clients wait only 2 s"))
        },
        false => Row::pass(detail),
    })
}

pub fn leaves_nothing(talk: &mut Talk, _: &Known) -> Result<Row, Trouble> {
    talk.close_input();
    if !talk.exits(patience(talk))? {
        return Ok(Row::not_tested("the server must first exit when its stdin ends"));
    }
    let is_empty = |talk: &Talk| talk.program.group().is_none_or(|group| group.is_empty());
    talk.wait(patience(talk), is_empty)?;
    Ok(match talk.program.group().as_deref() {
        None => Row::not_tested("processes cannot be listed without /proc"),
        Some([]) => Row::pass("its process group ended with it"),
        Some(left) => {
            let names: Vec<_> = left.iter().map(|(_, name)| name.as_str()).collect();
            Row::fail(format!("exited, and left running: {}", names.join(", ")))
        }
    })
}
