//! What the commands that talk to the daemon share.

use std::time::Duration;

use sump_core::overview::{Overview, ServerStatus};
use sump_gateway::front::socket::dial::{self, DialError};
use sump_gateway::front::socket::method;
use sump_gateway::store::home::Home;

use crate::exit::usage;

/// Gives the error its exit code.
pub fn explain(error: DialError) -> anyhow::Error {
    match error {
        DialError::Wrong(problem) => usage(problem),
        error => error.into(),
    }
}

/// The daemon's status, or with no daemon that of the wrapped servers alone.
pub async fn status(home: &Home) -> anyhow::Result<Overview> {
    match dial::ask(home, method::STATUS, "{}").await {
        Ok(dialed) => Ok(serde_json::from_str(dialed.reply.body())?),
        Err(DialError::NoDaemon) => {
            let mut overview = Overview::default();
            sump_gateway::store::status::complete(&mut overview, home);
            Ok(overview)
        }
        Err(error) => Err(explain(error)),
    }
}

/// Waits until one of the daemon's servers has `settled`. Its supervisor's deadlines bound that.
pub async fn wait_for(
    home: &Home,
    name: &str,
    settled: impl Fn(&ServerStatus) -> bool,
) -> anyhow::Result<ServerStatus> {
    loop {
        let mut servers = status(home).await?.servers.into_iter();
        match servers.find(|server| server.name == name && server.wrap_pid.is_none()) {
            Some(server) if settled(&server) => return Ok(server),
            Some(_) => tokio::time::sleep(Duration::from_millis(20)).await,
            None => anyhow::bail!("the daemon no longer has {name}"),
        }
    }
}
