//! What the commands that talk to the daemon share.

use std::time::Duration;

use sump_client::{Daemon, DaemonError};
use sump_core::config::ServerConfig;
use sump_core::overview::{Overview, ServerStatus};
use sump_core::tally::Tally;
use sump_gateway::config::load_for_user;
use sump_gateway::store::home::{Home, own_program};

use crate::exit::usage;
use crate::serving::record::kept_flags;

/// The user's daemon. If it has to be started, it runs this same program.
pub fn handle() -> anyhow::Result<Daemon> {
    Ok(Daemon::from_env().map_err(explain)?.program(own_program()))
}

/// Gives the error its exit code.
pub fn explain(error: DaemonError) -> anyhow::Error {
    match error {
        DaemonError::Rejected(problem) => usage(problem),
        error => error.into(),
    }
}

/// The daemon's status, or with no daemon that of the configured and the wrapped servers.
pub async fn status(home: &Home) -> anyhow::Result<Overview> {
    match handle()?.status().await {
        Ok(overview) => Ok(overview),
        Err(DaemonError::NotRunning) => {
            let mut overview = Overview::default();
            match load_for_user(home, kept_flags(home).config.as_deref()) {
                Ok(config) => {
                    overview.servers.extend(config.servers.iter().map(idle));
                    overview.warnings = config.warnings;
                }
                Err(error) => overview.config_error = Some(error.to_string()),
            }
            sump_gateway::store::status::complete(&mut overview, home);
            Ok(overview)
        }
        Err(error) => Err(explain(error)),
    }
}

fn idle(server: &ServerConfig) -> ServerStatus {
    ServerStatus {
        lane: server.lane.clone(),
        scope: Some(server.scope),
        ..ServerStatus::new(&server.name, &Tally::default())
    }
}

/// Waits until one of the daemon's servers has `settled`. Its supervisor's deadlines bound that.
pub async fn wait_for(
    name: &str,
    settled: impl Fn(&ServerStatus) -> bool,
) -> anyhow::Result<ServerStatus> {
    loop {
        let overview: Overview = handle()?.status().await.map_err(explain)?;
        let mut servers = overview.servers.into_iter();
        match servers.find(|server| server.name == name && server.wrap_pid.is_none()) {
            Some(server) if settled(&server) => return Ok(server),
            Some(_) => tokio::time::sleep(Duration::from_millis(20)).await,
            None => anyhow::bail!("the daemon no longer has {name}"),
        }
    }
}
