//! Starts the daemon apart from the client that needs it.
//!
//! The daemon outlives that client and serves others, so it must keep nothing of it: not its
//! session, its directory, its project's variables or its descriptors.

use std::io::{self, Read, Write};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::Context;
use sump_core::config::{Config, PROJECT_VARIABLES};
use sump_gateway::store::home::own_program;
use sump_gateway::sys::{descriptors, systemd};

use crate::exit::Exit;

/// Runs `sump serve --detached` with `flags`, and waits until it listens or has failed. What it says
/// until then is copied to stderr.
///
/// This process then exits, so the daemon is no descendant of a client that kills its whole tree.
pub fn start(config: &Config, flags: &[std::ffi::OsString]) -> anyhow::Result<Exit> {
    let mut command = Command::new(own_program());
    command.args(["serve", "--detached"]).args(flags);
    let passed = config.servers.iter().flat_map(|server| &server.pass_env).map(String::as_str);
    // The daemon cannot find its own files or any server without these.
    let needed = |name: &&str| ["HOME", "PATH", "SUMP_HOME"].contains(name);
    for name in PROJECT_VARIABLES.into_iter().chain(passed).filter(|name| !needed(name)) {
        command.env_remove(name);
    }
    // A client may itself run under systemd, whose variables are then not meant for the daemon.
    for name in systemd::VARIABLES {
        command.env_remove(name);
    }
    // A relative path would mean another folder once the directory has changed.
    if let Some(Ok(home)) = std::env::var_os("SUMP_HOME").map(std::path::absolute) {
        command.env("SUMP_HOME", home);
    }
    let home = std::env::home_dir().filter(|home| home.is_dir());
    command.current_dir(home.as_deref().unwrap_or(Path::new("/")));
    descriptors::close_on_exec();
    let daemon = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn();
    let mut daemon = daemon.context("cannot start the daemon")?;
    // If the daemon had this process's stderr, whoever reads that to its end would wait for ever.
    let mut complaints = daemon.stderr.take().expect("stderr is piped");
    let copier = std::thread::spawn(move || io::copy(&mut complaints, &mut io::stderr()));
    if daemon.stdout.take().expect("stdout is piped").read_exact(&mut [0]).is_ok() {
        return Ok(Exit::Fine);
    }
    let _ = copier.join();
    Ok(match daemon.wait()?.code() {
        // It has had a service restart its daemon instead.
        Some(0) => Exit::Fine,
        Some(code) if code == Exit::Usage as i32 => Exit::Usage,
        _ => Exit::Failed,
    })
}

/// In the daemon, tells the process that waits in [`start`] that it listens.
pub fn report_listening() {
    let _ = writeln!(io::stdout());
}
