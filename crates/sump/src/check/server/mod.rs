//! Tries somebody's server, with a fresh process for each check.

mod checks;
mod connection;
mod ending;
mod facts;
mod opening;
mod requests;
mod schema;
mod streams;
mod tools;

use self::checks::{CHECKS, Check, Method, READY, Stage};
use self::connection::{CheckError, Connection};
use self::facts::ServerFacts;
use self::opening::CallMaker;
use super::runner::{Permit, Runner};
use super::{Job, Row, Verdict};

pub fn names() -> Vec<String> {
    ["ready"].into_iter().chain(CHECKS.iter().map(|check| check.name)).map(Into::into).collect()
}

pub fn check(job: &Job, call: Option<CallMaker>) -> anyhow::Result<Vec<Row>> {
    let checks: Vec<&Check> = CHECKS.iter().filter(|check| job.wants(check.name)).collect();
    let runner = Runner::new(job.jobs, checks.len() + 1)?;
    let mut facts = None;
    let first = runner.one("ready", || {
        let row;
        (row, facts) = opening::ready(job, call)?;
        Ok(row.of("ready", READY))
    })?;
    let mut rows = runner.all(
        &checks,
        |check| check.name.to_owned(),
        |check, permit| {
            let row = match &facts {
                Some(facts) => run(job, check, facts, permit)?,
                None => Row::not_tested("the server must first get ready"),
            };
            Ok(row.of(check.name, check.explanation))
        },
    )?;
    if job.wants("ready") || facts.is_none() {
        rows.insert(0, first);
    }
    Ok(rows)
}

fn run(job: &Job, check: &Check, facts: &ServerFacts, permit: Permit) -> anyhow::Result<Row> {
    let (after, run) = match check.method {
        Method::ReadList(run) => return Ok(run(facts)),
        Method::Converse { after, run } => (after, run),
    };
    let mut connection = Connection::start(job, facts.era)?;
    let opened = if after == Stage::Started { Ok(()) } else { connection.open() };
    drop(permit);
    let hint = "when started again; if only one copy can run at a time, pass --jobs 1";
    let mut prepared = opened.map_err(|error| error.when(hint));
    if after == Stage::Worked && prepared.is_ok() {
        let (method, params) = facts.work();
        let worked = connection.ask(method, params).map(drop);
        prepared = worked.map_err(|error| error.when(&format!("on a plain {method}")));
    }
    let row = match prepared.map(|()| run(&mut connection, facts)) {
        Ok(Ok(row)) => row,
        Ok(Err(CheckError::Server(what))) => Row::fail(what),
        Err(CheckError::Server(what)) => return Ok(Row::not_tested(what)),
        Ok(Err(CheckError::Own(error))) | Err(CheckError::Own(error)) => return Err(error),
    };
    Ok(if row.verdict == Verdict::Fail { connection.explain(row) } else { row })
}
