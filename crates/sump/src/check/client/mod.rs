//! Runs somebody's client once against each fault.

mod explanations;
mod trial;
mod verdict;

use clap::ValueEnum;

use self::explanations::explanation;
use super::runner::Runner;
use super::{Job, Row, Verdict};
use crate::fault::Fault;

pub fn names() -> Vec<String> {
    Fault::value_variants().iter().map(|fault| fault.name()).collect()
}

pub fn check(job: &Job) -> anyhow::Result<Vec<Row>> {
    let wanted = |fault: &Fault| *fault != Fault::None && job.wants(&fault.name());
    let faults: Vec<Fault> = Fault::value_variants().iter().copied().filter(wanted).collect();
    let runner = Runner::new(job.jobs, faults.len() + 1)?;

    // What the program does with a healthy server is the measure for the rest.
    let mut healthy = trial::Observed::default();
    let first = runner.one("none", || {
        healthy = trial::run(job, Fault::None, None)?;
        Ok(verdict::healthy(&healthy, job.timeout).of("none", explanation(Fault::None)))
    })?;
    let works_when_healthy = first.verdict == Verdict::Pass;
    let mut rows = runner.all(
        &faults,
        |fault| fault.name(),
        |&fault, permit| {
            let row = match works_when_healthy {
                true => verdict::of(
                    fault,
                    &trial::run(job, fault, Some(permit))?,
                    &healthy,
                    job.timeout,
                ),
                false => Row::not_tested("the program must first work with a healthy server"),
            };
            Ok(row.of(&fault.name(), explanation(fault)))
        },
    )?;
    if job.wants("none") || !works_when_healthy {
        rows.insert(0, first);
    }
    Ok(rows)
}
