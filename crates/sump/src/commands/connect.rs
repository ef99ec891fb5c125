//! `sump connect`: stands in on stdio for the daemon's servers.

use sump_client::Attach;
use sump_client::internal::DaemonDriver;

use crate::daemon::{explain, handle};
use crate::exit::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// The servers [default: all]. Unless there is just one, tools and prompts are named SERVER__NAME
    #[arg(value_name = "SERVER")]
    servers: Vec<String>,
    /// Offer only what this profile of the config allows
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,
}

pub fn run(Args { servers, profile }: Args) -> anyhow::Result<Exit> {
    let mut attach = Attach::new().servers(servers);
    if let Some(profile) = profile {
        attach = attach.profile(profile);
    }
    crate::runtime::run(async move {
        let driver = DaemonDriver::for_proxy(handle()?, attach).await.map_err(explain)?;
        let healthy = sump_gateway::front::stdio::connect::run(driver).await?;
        Ok(if healthy { Exit::Fine } else { Exit::Failed })
    })
}
