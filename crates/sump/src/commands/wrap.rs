//! `sump wrap`: stands in for a server's command.

use std::ffi::OsString;

use sump_client::internal::Launch;
use sump_gateway::config::make_valid_name;
use sump_gateway::front::stdio::wrap::{self, Plan};
use sump_gateway::store::home::Home;

use crate::exit::{Exit, usage};
use crate::limit_flags::LimitFlags;

#[derive(clap::Args)]
pub struct Args {
    /// What errors, logs and status call the server [default: taken from the command]
    #[arg(long)]
    name: Option<String>,
    /// Once the server has failed, fail calls instead of starting a new process
    #[arg(long)]
    no_restart: bool,
    /// Log every message too
    #[arg(long)]
    trace: bool,
    /// The server's command and its arguments
    #[arg(value_name = "CMD", last = true, required = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    limits: LimitFlags,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let mut words = args.command.into_iter();
    let program = words.next().unwrap_or_default();
    let launch = Launch { program, args: words.collect(), ..Launch::default() };
    let name = make_valid_name(&args.name.unwrap_or_else(|| launch.default_name()));
    let (restart, trace) = (!args.no_restart, args.trace);
    let plan = Plan { name, launch, limits: args.limits.0, restart, trace };
    let home = Home::from_env().map_err(usage)?;
    let healthy = crate::runtime::run(async move { Ok(wrap::run(&home, plan).await?) })?;
    Ok(if healthy { Exit::Fine } else { Exit::Failed })
}
