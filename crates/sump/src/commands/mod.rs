//! The list of commands.

mod fault;

use crate::exit::Exit;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Run a small MCP server that misbehaves on purpose
    Fault(fault::Args),
}

impl Command {
    pub fn run(self) -> anyhow::Result<Exit> {
        match self {
            Self::Fault(args) => fault::run(args),
        }
    }
}
