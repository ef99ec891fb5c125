//! Measures sump beside its peers, and soaks it in faults. Linux only: it reads /proc.

mod crowd;
mod line;
mod measure;
mod sandbox;
mod server;
mod soak;
mod usage;
mod wait;
mod web;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
struct Cli {
    /// The binary to try [default: a release build of this tree]
    #[arg(long, global = true, value_name = "FILE")]
    sump: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Measure sump beside its peers; fails if a target is missed
    Measure(measure::Args),
    /// Kill, stop and flood servers under load, and count the broken promises
    Soak(soak::Args),
    #[command(hide = true)]
    Server(server::Args),
}

fn main() -> anyhow::Result<ExitCode> {
    let cli = Cli::parse();
    let held = match cli.command {
        Command::Measure(args) => measure::run(&sandbox::find_sump(cli.sump)?, &args)?,
        Command::Soak(args) => soak::run(&sandbox::find_sump(cli.sump)?, &args)?,
        Command::Server(args) => server::run(&args).map(|()| true)?,
    };
    Ok(if held { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
