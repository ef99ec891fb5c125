//! `sump-client` beside rmcp. They run in a program of their own, so that the soak builds neither.

use std::path::Path;

use anyhow::Result;

use super::bench::{Bench, ECHO};
use super::figure::{Figure, Target, Unit};
use crate::sandbox::{BENCH, build, output};

pub fn calls(bench: &Bench) -> Result<Vec<Figure>> {
    let (program, sandbox) = (build(Path::new(BENCH), "sump-bench-library")?, bench.sandbox()?);
    let compare = |(what, at_once, least)| {
        let [[sump], [rmcp]] = bench.medians(5, ["sump", "rmcp"], |library| {
            let words = format!("{library} {at_once} {} {ECHO}", bench.span().as_millis());
            Ok([output(sandbox.program(&program).args(words.split(' ')))?.trim().parse()?])
        })?;
        let figure = Figure::new(what, Unit::CallsASecond, sump);
        Ok(figure.beside("`rmcp`", rmcp).target(Target::AtLeast(least)))
    };
    let rows = [("library, one call at a time", 1, 1.5), ("library, 64 calls at once", 64, 5.0)];
    rows.into_iter().map(compare).collect()
}
