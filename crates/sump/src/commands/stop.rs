//! `sump stop`: stops one server, or the daemon.

use std::io::{self, Write};
use std::time::Duration;

use serde_json::json;
use sump_client::{DaemonError, State};
use sump_gateway::store::home::Home;

use crate::daemon::{explain, handle, status, wait_for};
use crate::exit::{Exit, usage};
use crate::serving::record::Record;

#[derive(clap::Args)]
pub struct Args {
    /// The server's name in the config
    server: Option<String>,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let home = Home::from_env().map_err(usage)?;
    let server = args.server.clone();
    let stopped = crate::runtime::run(async move { stop(&home, server.as_deref()).await })?;
    let outcome = match (args.server, stopped) {
        (server, _) if args.json => json!({"server": server, "stopped": stopped}).to_string(),
        (_, false) => DaemonError::NotRunning.to_string(),
        (None, true) => "the daemon has stopped".into(),
        (Some(name), true) => format!("{name} is stopped, until: sump restart {name}"),
    };
    writeln!(io::stdout(), "{outcome}")?;
    Ok(Exit::Fine)
}

/// Says whether there was anything to stop.
async fn stop(home: &Home, server: Option<&str>) -> anyhow::Result<bool> {
    let daemon = handle()?;
    if let Some(name) = server {
        daemon.stop_server(name).await.map_err(explain)?;
        wait_for(name, |server| server.state != State::Stopping).await?;
        return Ok(true);
    }
    let pid = status(home).await?.pid;
    // A client may start the next daemon at once, and that must not keep this one's flags.
    Record::forget(home);
    match daemon.stop().await {
        Err(DaemonError::NotRunning) => return Ok(false),
        stopped => stopped.map_err(explain)?,
    }
    // A client may start the next daemon at any moment, so the pid tells whether this one has gone.
    while pid.is_some() && status(home).await?.pid == pid {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(true)
}
