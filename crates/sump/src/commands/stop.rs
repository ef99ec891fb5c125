//! `sump stop`: stops one server, or the daemon.

use std::io::{self, Write};
use std::time::Duration;

use serde_json::json;
use sump_client::State;
use sump_gateway::front::socket::dial::{self, DialError};
use sump_gateway::front::socket::method;
use sump_gateway::store::home::Home;

use crate::daemon::{explain, status, wait_for};
use crate::exit::{Exit, usage};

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
        (_, false) => DialError::NoDaemon.to_string(),
        (None, true) => "the daemon has stopped".into(),
        (Some(name), true) => format!("{name} is stopped, until: sump restart {name}"),
    };
    writeln!(io::stdout(), "{outcome}")?;
    Ok(Exit::Fine)
}

/// Says whether there was anything to stop.
async fn stop(home: &Home, server: Option<&str>) -> anyhow::Result<bool> {
    let daemon = status(home).await?.pid;
    match (dial::ask(home, method::STOP, &json!({"server": server}).to_string()).await, server) {
        (Err(DialError::NoDaemon), None) => return Ok(false),
        (Err(error), _) => return Err(explain(error)),
        (Ok(_), Some(name)) => drop(wait_for(home, name, |it| it.state != State::Stopping).await?),
        // A client may start the next daemon at any moment.
        (Ok(_), None) => {
            while daemon.is_some() && status(home).await?.pid == daemon {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
    }
    Ok(true)
}
