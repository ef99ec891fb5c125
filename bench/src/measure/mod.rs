//! The benchmark: each row takes turns between sump and its peers, and keeps the medians.

mod daemon;
mod figure;
mod floor;
mod growth;
mod http;
mod library;
mod load;
mod page;
mod wrap;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::ValueEnum;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::stage::Stage;
use figure::{Figure, TABLE_HEAD};

#[derive(clap::Args)]
pub struct Args {
    /// The rows to measure [default: all]
    rows: Vec<Row>,
    /// Take few and short turns: enough to see that all works, not to quote
    #[arg(long)]
    quick: bool,
    /// Write the table and the plot to docs/
    #[arg(long, conflicts_with_all = ["rows", "quick"])]
    write: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum Row {
    RoundTrip,
    Pipelined,
    LargeReply,
    Logging,
    Start,
    Library,
    Socket,
    Http,
    Idle,
    Million,
    Growth,
}

/// It speaks one era, so that every path carries the same bytes.
const ECHO: &str = "./sump fault none --era handshake";

struct Bench {
    sump: PathBuf,
    quick: bool,
}

impl Bench {
    fn stage(&self) -> Result<Stage> {
        Stage::new(&self.sump)
    }

    /// How long one turn lasts.
    fn span(&self) -> Duration {
        Duration::from_millis(if self.quick { 100 } else { 250 })
    }

    /// Gives each subject `turns` turns, in rotation. Each figure's median is taken by itself.
    fn medians<T, const SUBJECTS: usize, const FIGURES: usize>(
        &self,
        turns: usize,
        subjects: [T; SUBJECTS],
        mut measure: impl FnMut(&T) -> Result<[f64; FIGURES]>,
    ) -> Result<[[f64; FIGURES]; SUBJECTS]> {
        let mut taken = [(); SUBJECTS].map(|()| Vec::new());
        for _ in 0..if self.quick { turns.div_ceil(4) } else { turns } {
            for (subject, taken) in subjects.iter().zip(&mut taken) {
                taken.push(measure(subject)?);
            }
        }
        let median_of =
            |turns: &[[f64; FIGURES]], at| median(turns.iter().map(|it| it[at]).collect());
        Ok(taken.map(|turns| std::array::from_fn(|at| median_of(&turns, at))))
    }

    fn measure(&self, row: Row) -> Result<Vec<Figure>> {
        match row {
            Row::RoundTrip => wrap::round_trip(self),
            Row::Pipelined => wrap::pipelined(self),
            Row::LargeReply => wrap::large_reply(self),
            Row::Logging => wrap::logging(self),
            Row::Start => wrap::start(self),
            Row::Library => library::calls(self),
            Row::Socket => daemon::socket(self),
            Row::Http => http::calls(self),
            Row::Idle => daemon::idle(self),
            Row::Million => daemon::million(self),
            Row::Growth => growth::tenfold(self),
        }
    }
}

fn median(mut numbers: Vec<f64>) -> f64 {
    numbers.sort_by(f64::total_cmp);
    numbers[numbers.len() / 2]
}

/// Says whether every target was met. A wrong reply is an error.
pub fn run(sump: &Path, args: &Args) -> Result<bool> {
    let limit = getrlimit(Resource::Nofile);
    let enough = limit.maximum.unwrap_or(u64::MAX).min(8192);
    setrlimit(Resource::Nofile, Rlimit { current: Some(enough), ..limit })?;

    let (bench, machine) = (Bench { sump: sump.into(), quick: args.quick }, page::machine()?);
    let mut figures = Vec::new();
    println!("{machine}\n\n{TABLE_HEAD}");
    for &row in if args.rows.is_empty() { Row::value_variants() } else { &args.rows } {
        for figure in bench.measure(row).with_context(|| format!("in the row {row:?}"))? {
            println!("{}", figure.table_row());
            figures.push(figure);
        }
    }
    if args.write {
        page::write(&figures, &machine)?;
    }
    Ok(!figures.iter().any(Figure::is_missed))
}
