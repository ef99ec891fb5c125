//! `sump connect`: stands in on stdio for the daemon's servers.

use sump_gateway::store::home::Home;

use crate::daemon::explain;
use crate::exit::{Exit, usage};

#[derive(clap::Args)]
pub struct Args {
    /// The server. Without one, tools and prompts are named SERVER__NAME
    server: Option<String>,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let home = Home::from_env().map_err(usage)?;
    crate::runtime::run(async move {
        let healthy =
            sump_gateway::front::stdio::connect::run(home, args.server).await.map_err(explain)?;
        Ok(if healthy { Exit::Fine } else { Exit::Failed })
    })
}
