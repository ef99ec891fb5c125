//! Tries somebody's server, with a fresh process for each check.

mod checks;
mod ending;
mod opening;
mod requests;
mod streams;
mod talk;

use std::time::Duration;

use sump_wire::era::Era;

use self::checks::{CHECKS, Check, READY, Stage};
use self::talk::{Talk, Trouble};
use super::runner::{Runner, Turn};
use super::{Job, Row, Verdict};

/// Makes the params of the one tool call that the user allowed, from the server's tools.
pub type CallMaker<'a> = &'a dyn Fn(&[serde_json::Value]) -> anyhow::Result<String>;

/// What the first process showed, and every later check builds on.
struct Known {
    era: Era,
    ready_in: Duration,
    /// The params of the tool call.
    call: Option<String>,
}

impl Known {
    /// The method and params of a request that makes the server do something.
    fn work(&self) -> (&str, &str) {
        self.call.as_ref().map_or(("tools/list", "{}"), |call| ("tools/call", call))
    }
}

pub fn names() -> Vec<String> {
    ["ready"].into_iter().chain(CHECKS.iter().map(|check| check.name)).map(Into::into).collect()
}

pub fn check(job: &Job, call: Option<CallMaker>) -> anyhow::Result<Vec<Row>> {
    let checks: Vec<&Check> = CHECKS.iter().filter(|check| job.wants(check.name)).collect();
    let runner = Runner::new(job.jobs, checks.len() + 1)?;
    let mut known = None;
    let first = runner.one("ready", || {
        let row;
        (row, known) = opening::ready(job, call)?;
        Ok(row.of("ready", READY))
    })?;
    let mut rows = runner.all(
        &checks,
        |check| check.name.to_owned(),
        |check, turn| {
            let row = match &known {
                Some(known) => run(job, check, known, turn)?,
                None => Row::not_tested("the server must first get ready"),
            };
            Ok(row.of(check.name, check.lesson))
        },
    )?;
    if job.wants("ready") || known.is_none() {
        rows.insert(0, first);
    }
    Ok(rows)
}

fn run(job: &Job, check: &Check, known: &Known, turn: Turn) -> anyhow::Result<Row> {
    let mut talk = Talk::start(job, known.era)?;
    let opened = if check.after == Stage::Started { Ok(()) } else { talk.open() };
    drop(turn);
    let hint = "when started again; if only one copy can run at a time, pass --jobs 1";
    let mut prepared = opened.map_err(|trouble| trouble.when(hint));
    if check.after == Stage::Worked && prepared.is_ok() {
        let (method, params) = known.work();
        let worked = talk.ask(method, params).map(drop);
        prepared = worked.map_err(|trouble| trouble.when(&format!("on a plain {method}")));
    }
    let row = match prepared.map(|()| (check.run)(&mut talk, known)) {
        Ok(Ok(row)) => row,
        Ok(Err(Trouble::Server(what))) => Row::fail(what),
        Err(Trouble::Server(what)) => return Ok(Row::not_tested(what)),
        Ok(Err(Trouble::Own(error))) | Err(Trouble::Own(error)) => return Err(error),
    };
    Ok(if row.verdict == Verdict::Fail { talk.explain(row) } else { row })
}

/// A limit with room to spare for something that was measured to take `took`.
fn ample(took: Duration) -> String {
    format!("{}s", (took * 4).as_secs() + 1)
}
