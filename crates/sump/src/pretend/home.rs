//! Starts and stops the pretend home's daemon, in a temporary folder.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail};
use sump_client::Daemon;
use sump_gateway::store::home::{Home, own_program};
use tempfile::TempDir;
use tokio::process::{Child, Command};

pub const TOUR: &str = "\
This is a pretend home, and nothing real is touched. Try these, and end with Ctrl-D:
  movie time                   a scene
  dim the lights               it asks back
  turn it off                  it remembers
  turn off the attic lights    it does not guess
  delete the sandbox vm        it wants a yes
  run a backup                 a long call, which you can leave or cancel
  what can you do?";

const START_TIMEOUT: Duration = Duration::from_secs(30);
const STOP_TIMEOUT: Duration = Duration::from_secs(15);

pub struct PretendHome {
    daemon: Child,
    folder: TempDir,
}

impl PretendHome {
    pub async fn start() -> anyhow::Result<Self> {
        let folder = tempfile::Builder::new()
            .prefix("sump-")
            .tempdir()
            .context("cannot make a temporary folder")?;
        std::fs::write(Home::at(folder.path()).config_file(), include_str!("home.toml"))?;
        let mut command = Command::new(own_program());
        command.arg("serve").env("SUMP_HOME", folder.path()).env("SUMP_PROGRAM", own_program());
        command
            .env_remove("NOTIFY_SOCKET")
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null());
        // In the terminal's own group it would get the Ctrl-C that cancels a call.
        let mut home =
            Self { daemon: command.process_group(0).kill_on_drop(true).spawn()?, folder };
        let deadline = tokio::time::Instant::now() + START_TIMEOUT;
        while home.daemon().status::<serde_json::Value>().await.is_err() {
            if home.daemon.try_wait()?.is_some() || tokio::time::Instant::now() > deadline {
                bail!(
                    "the pretend home's daemon did not start in {}",
                    home.folder.path().display()
                );
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        Ok(home)
    }

    pub fn daemon(&self) -> Daemon {
        Daemon::at(self.folder.path()).program(own_program())
    }

    pub fn config_file(&self) -> PathBuf {
        Home::at(self.folder.path()).config_file()
    }

    pub async fn stop(mut self) {
        if self.daemon().stop().await.is_ok() {
            let _ = tokio::time::timeout(STOP_TIMEOUT, self.daemon.wait()).await;
        }
    }
}
