//! The benchmark: it runs each row several times, and gives the medians and ranges.

mod assistant;
mod bench;
mod daemon;
mod figure;
mod floor;
mod growth;
mod history;
mod http;
mod library;
mod load;
mod neighbours;
mod page;
mod polls;
mod wrap;

use std::num::NonZeroUsize;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};
use clap::ValueEnum;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use bench::Bench;
use figure::{Figure, TABLE_HEAD};

#[derive(clap::Args)]
pub struct Args {
    /// The rows to measure [default: all]
    rows: Vec<Row>,
    /// How often to run each row
    #[arg(long, default_value = "5")]
    runs: NonZeroUsize,
    /// Take few and short turns, once: enough to see that all works, not to quote
    #[arg(long, conflicts_with = "runs")]
    quick: bool,
    /// In the row `neighbours`, take only those whose names hold this text
    #[arg(long, value_name = "TEXT")]
    beside: Option<String>,
    /// Write the table and the plot to docs/
    #[arg(long, conflicts_with_all = ["rows", "quick", "beside"])]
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
    Neighbours,
    History,
    HistoryQuery,
    Polls,
    Assistant,
    Idle,
    Million,
    Growth,
}

impl Row {
    /// These are too slow to repeat.
    fn runs_once(self) -> bool {
        matches!(self, Self::Million | Self::HistoryQuery | Self::Polls)
    }

    fn measure(self, bench: &Bench, args: &Args) -> Result<Vec<Figure>> {
        match self {
            Self::RoundTrip => wrap::round_trip(bench),
            Self::Pipelined => wrap::pipelined(bench),
            Self::LargeReply => wrap::large_reply(bench),
            Self::Logging => wrap::logging(bench),
            Self::Start => wrap::start(bench),
            Self::Library => library::calls(bench),
            Self::Socket => daemon::socket(bench),
            Self::Http => http::calls(bench),
            Self::Neighbours => neighbours::healthy_calls(bench, args.beside.as_deref()),
            Self::History => history::steady_load(bench),
            Self::HistoryQuery => history::query(bench),
            Self::Polls => polls::dashboard(bench),
            Self::Assistant => assistant::sentences(bench),
            Self::Idle => daemon::idle(bench),
            Self::Million => daemon::million(bench),
            Self::Growth => growth::tenfold(bench),
        }
    }
}

/// Says whether every target was met. A wrong reply ends its row, and counts as a miss.
pub fn run(sump: &Path, args: &Args) -> Result<bool> {
    let limit = getrlimit(Resource::Nofile);
    let enough = limit.maximum.unwrap_or(u64::MAX).min(8192);
    setrlimit(Resource::Nofile, Rlimit { current: Some(enough), ..limit })?;

    let (bench, machine) = (Bench { sump: sump.into(), quick: args.quick }, page::machine()?);
    let (mut figures, mut failures) = (Vec::new(), Vec::new());
    println!("{machine}\n\n{TABLE_HEAD}");
    for &row in if args.rows.is_empty() { Row::value_variants() } else { &args.rows } {
        let began = Instant::now();
        let runs = if args.quick || row.runs_once() { 1 } else { args.runs.get() };
        let measured = (0..runs).map(|_| row.measure(&bench, args)).collect::<Result<_>>();
        match measured.with_context(|| format!("The row {row:?} failed")) {
            Ok(runs) => {
                for figure in Figure::of_runs(runs) {
                    println!("{}", figure.table_row());
                    figures.push(figure);
                }
                eprintln!("{row:?} took {:.0?}.", began.elapsed());
            }
            Err(error) => {
                eprintln!("{error:#}");
                failures.push(format!("{error}, and is missing from the table.\n\n"));
            }
        }
    }
    if args.write {
        page::write(&figures, &(failures.concat() + &machine))?;
    }
    Ok(failures.is_empty() && !figures.iter().any(Figure::is_missed))
}
