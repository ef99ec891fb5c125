//! `sump demo`: the incident, the diagnosis and the cure.

use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Context;

use crate::exit::Exit;
use crate::{demo, runtime, sys};

#[derive(clap::Args)]
pub struct Args {
    /// Print only the figures and the doctor's findings, as JSON
    #[arg(long)]
    json: bool,
    /// Run as one of the daemons that the demo starts
    #[arg(long, hide = true)]
    part: Option<Part>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Part {
    Naive,
    Serve,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    if let Some(part) = args.part {
        return run_part(part).map(|()| Exit::Fine);
    }
    let figures = runtime::run(demo::run(args.json))?
        .context("the demo was interrupted, and has cleaned up")?;
    if args.json {
        writeln!(io::stdout(), "{figures:#}")?;
    }
    Ok(Exit::Fine)
}

fn run_part(part: Part) -> anyhow::Result<()> {
    // Even a demo that is killed outright must leave no daemon.
    sys::process::end_with_parent()?;
    match part {
        Part::Naive => demo::naive::serve(),
        Part::Serve => Err(Command::new("./sump").arg("serve").exec().into()),
    }
}
