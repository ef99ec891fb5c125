//! The command line: one module per command.

mod adopt;
mod approval;
mod background;
mod check;
mod commands;
mod content;
mod daemon;
mod demo;
mod exit;
mod fault;
mod history_view;
mod limit_flags;
mod parameters;
mod question;
mod runtime;
mod sample_call;
mod service;
mod sys;
mod terminal;
mod with_server;

use std::process::ExitCode;

use clap::Parser;

/// Runs stdio MCP servers so that none can freeze its client, and explains a freeze that
/// happened without it.
#[derive(Parser)]
#[command(name = "sump", version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    exit::report(Cli::parse().command.run())
}
