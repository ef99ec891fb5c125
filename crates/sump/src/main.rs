//! The command line: one module per command.

mod adopt;
mod approval;
mod browser;
mod check;
mod commands;
mod content;
mod daemon;
mod demo;
mod exit;
mod fault;
mod help;
mod history_view;
mod limit_flags;
mod parameters;
mod pretend;
mod question;
mod runtime;
mod sample_call;
mod service;
mod serving;
mod sys;
mod talk;
mod terminal;
mod voice;
mod with_server;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// Runs stdio MCP servers so that none can freeze its client, and explains a freeze that
/// happened without it.
#[derive(Parser)]
#[command(name = "sump", version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| {
        // The grouped help is laid out only when it may be shown, so that `wrap` starts no later.
        help::grouped(Cli::command()).try_get_matches().err().unwrap_or(error).exit()
    });
    exit::report(cli.command.run())
}
