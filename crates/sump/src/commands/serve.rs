//! `sump serve`: runs the daemon.

use std::path::PathBuf;

use sump_gateway::daemon::{Plan, Serving};
use sump_gateway::home::Home;
use sump_gateway::socket::dial::load_config;

use crate::exit::{Exit, usage};

/// Run the daemon, which shares one process of each server among many clients
#[derive(clap::Args)]
pub struct Args {
    /// The config: TOML, or a client's JSON with mcpServers [default: your sump.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Leave the session and the working directory of the client that needs a daemon
    #[arg(long, hide = true)]
    background: bool,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let home = Home::from_env().map_err(usage)?;
    let config = load_config(&home, args.config.as_deref()).map_err(usage)?;
    let config_file = std::path::absolute(args.config.unwrap_or_else(|| home.config_file()))?;
    if args.background {
        rustix::process::setsid()?;
        std::env::set_current_dir(
            std::env::home_dir().filter(|it| it.is_dir()).unwrap_or("/".into()),
        )?;
    }
    crate::runtime::run(async move {
        Serving::start(Plan { home, config_file, config })?.run().await;
        Ok(Exit::Fine)
    })
}
