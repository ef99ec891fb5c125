//! `sump restart`: replaces a server's process.

use std::io::{self, Write};

use sump_client::State;
use sump_wire::text::one_line;

use crate::daemon::{explain, handle, wait_for};
use crate::exit::Exit;

#[derive(clap::Args)]
pub struct Args {
    /// The server's name in the config
    server: String,
    /// Print the server's status as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(Args { server: name, json }: Args) -> anyhow::Result<Exit> {
    let server = crate::runtime::run(async move {
        handle()?.restart(&name).await.map_err(explain)?;
        wait_for(&name, |server| !matches!(server.state, State::Starting | State::Stopping)).await
    })?;
    let name = &server.name;
    if json {
        writeln!(io::stdout(), "{:#}", serde_json::to_value(&server)?)?;
    }
    let outcome = match (server.pid, &server.last_failure) {
        _ if server.state == State::NeedsLogin => {
            anyhow::bail!("{name} needs a login. Run `sump login {name}`.")
        }
        (Some(pid), _) => format!("{name} is ready, as pid {pid}"),
        (None, Some(cause)) => anyhow::bail!("{name}: {}. See: sump logs {name}", one_line(cause)),
        (None, None) => format!("{name} has no process; the next call starts one"),
    };
    if !json {
        writeln!(io::stdout(), "{outcome}")?;
    }
    Ok(Exit::Fine)
}
