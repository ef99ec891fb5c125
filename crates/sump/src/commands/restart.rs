//! `sump restart`: replaces a server's process.

use std::io::{self, Write};

use sump_client::State;
use sump_core::config::Scope;
use sump_core::overview::ServerStatus;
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
        wait_for(&name, is_settled).await
    })?;
    let name = &server.name;
    if json {
        writeln!(io::stdout(), "{:#}", serde_json::to_value(&server)?)?;
    }
    let outcome = match (new_pid(&server), &server.last_failure) {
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

fn is_settled(server: &ServerStatus) -> bool {
    let mut states = server.processes.iter().map(|process| process.state).chain([server.state]);
    !states.any(|state| matches!(state, State::Starting | State::Stopping))
}

/// A server with a process for each directory may work in others, and still fail in this one.
fn new_pid(server: &ServerStatus) -> Option<u32> {
    if server.scope != Some(Scope::Directory) {
        return server.pid;
    }
    let here = std::env::current_dir().ok()?.display().to_string();
    let processes = server.processes.iter();
    processes.filter(|process| process.directory.as_ref() == Some(&here)).find_map(|it| it.pid)
}
