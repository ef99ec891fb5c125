//! `sump completions`

use std::io::{self, Write};

use clap::CommandFactory;

use crate::Cli;
use crate::exit::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    // Given stdout itself, the generator would panic on a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "sump", &mut script);
    io::stdout().write_all(&script)?;
    Ok(Exit::Fine)
}
