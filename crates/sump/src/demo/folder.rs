//! The demo's temporary folder, and the one daemon that runs in it at a time.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, bail};
use tokio::process::{Child, Command};
use tokio::time::timeout;

use super::clients::{STEP_TIMEOUT, connect};
use super::naive::{NAIVE_DAEMON, SERVER, SERVER_ARGUMENTS};
use crate::sys::process::{Signal, signal_group};

pub struct Folder {
    folder: tempfile::TempDir,
    daemon: Option<Child>,
}

impl Folder {
    pub fn new() -> anyhow::Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("sump-demo-")
            .tempdir()
            .context("cannot make a temporary folder")?;
        let this = Self { folder, daemon: None };
        // All processes run this binary, and a link gives each its own name in the doctor's report.
        for name in [NAIVE_DAEMON, SERVER, "sump"] {
            std::os::unix::fs::symlink(std::env::current_exe()?, this.path(name))?;
        }
        // A JSON string or list is also a TOML one.
        let command = serde_json::to_string(&this.path(SERVER))?;
        let arguments = serde_json::to_string(&SERVER_ARGUMENTS)?;
        let config = format!(
            "[daemon]\nmax_connections = 2048\n\n[servers.hue]\ncommand = {command}\nargs = {arguments}\nqueue_size = 2048\n"
        );
        std::fs::write(this.path("sump.toml"), config)?;
        Ok(this)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    /// Starts the link called `program` in one of the demo's parts, and gives its process id once
    /// it listens on `socket`.
    pub async fn start(&mut self, program: &str, part: &str, socket: &Path) -> anyhow::Result<u32> {
        let mut command = Command::new(self.path(program));
        command.args(["demo", "--part", part]).current_dir(self.folder.path());
        command.env("SUMP_HOME", self.folder.path()).env_remove("NOTIFY_SOCKET");
        command
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(std::fs::File::create(self.path("stderr"))?);
        let daemon = self.daemon.insert(command.process_group(0).spawn()?);
        tokio::select! {
            status = daemon.wait() => bail!("{program} ended while it started: {}", status?),
            listening = connect(socket, STEP_TIMEOUT) => listening?,
        };
        daemon.id().context("the daemon has ended")
    }

    /// What the daemon printed, for when it fails.
    pub fn daemon_stderr(&self) -> String {
        std::fs::read_to_string(self.path("stderr")).unwrap_or_default()
    }

    /// Ends the daemon and its server.
    pub async fn stop(&mut self) {
        let Some(daemon) = &mut self.daemon else { return };
        for signal in [Signal::TERM, Signal::KILL] {
            // It has no id once it is reaped, when the number may be somebody else's.
            let Some(group) = daemon.id() else { break };
            signal_group(group, signal);
            let _ = timeout(STEP_TIMEOUT, daemon.wait()).await;
        }
    }
}
