//! Tells the system's service manager what to do, through its own command.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

use super::launchd::{LABEL, plist};
use super::spec::{MARK, ServiceSpec};
use super::systemd::{UNIT, unit};

/// A little longer than launchd is told to wait for the daemon's exit.
const UNLOAD_TIMEOUT: Duration = Duration::from_secs(35);

#[derive(Clone, Copy, PartialEq)]
pub enum Manager {
    Systemd,
    Launchd,
}

/// Whether sump wrote this text of a service's file.
pub fn is_ours(text: &str) -> bool {
    text.contains(MARK)
}

impl Manager {
    pub fn native() -> Self {
        if cfg!(target_os = "macos") { Self::Launchd } else { Self::Systemd }
    }

    pub fn file(self, user_home: &Path) -> PathBuf {
        match self {
            Self::Systemd => {
                let config = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
                let config = config.filter(|folder| folder.is_absolute());
                config.unwrap_or(user_home.join(".config")).join("systemd/user").join(UNIT)
            }
            Self::Launchd => user_home.join(format!("Library/LaunchAgents/{LABEL}.plist")),
        }
    }

    pub fn text(self, spec: &ServiceSpec) -> String {
        match self {
            Self::Systemd => unit(spec),
            Self::Launchd => plist(spec),
        }
    }

    /// Starts the service in `file`, now and at each login, in place of an earlier version of it.
    pub fn enable(self, file: &Path) -> anyhow::Result<()> {
        match self {
            Self::Systemd => {
                systemctl(&["daemon-reload"])?;
                systemctl(&["enable", UNIT])?;
                self.restart()
            }
            Self::Launchd => {
                self.disable()?;
                run("launchctl", &["bootstrap", &launchd_domain(), &file.to_string_lossy()])
            }
        }
    }

    /// Lets the service's daemon finish its calls, and starts a new one.
    pub fn restart(self) -> anyhow::Result<()> {
        match self {
            Self::Systemd => systemctl(&["restart", UNIT]),
            Self::Launchd => run("launchctl", &["kickstart", "-k", &launchd_target()]),
        }
    }

    /// Stops the service. It comes before its file is removed.
    pub fn disable(self) -> anyhow::Result<()> {
        if self == Self::Systemd {
            return systemctl(&["disable", "--now", UNIT]);
        }
        let is_loaded = || run("launchctl", &["print", &launchd_target()]).is_ok();
        if is_loaded() {
            run("launchctl", &["bootout", &launchd_target()])?;
        }
        // `bootout` returns before the daemon has exited, and until then it cannot be loaded again.
        let started = Instant::now();
        while is_loaded() {
            ensure!(started.elapsed() < UNLOAD_TIMEOUT, "launchd has not stopped {LABEL}");
            std::thread::sleep(Duration::from_millis(100));
        }
        Ok(())
    }

    /// Has the manager forget a service whose file was removed.
    pub fn forget(self) -> anyhow::Result<()> {
        match self {
            Self::Systemd => systemctl(&["daemon-reload"]),
            Self::Launchd => Ok(()),
        }
    }
}

fn launchd_domain() -> String {
    format!("gui/{}", rustix::process::getuid().as_raw())
}

fn launchd_target() -> String {
    format!("{}/{LABEL}", launchd_domain())
}

fn systemctl(args: &[&str]) -> anyhow::Result<()> {
    run("systemctl", &[&["--user"], args].concat())
}

fn run(program: &str, args: &[&str]) -> anyhow::Result<()> {
    let line = format!("{program} {}", args.join(" "));
    let output = Command::new(program).args(args).stdin(Stdio::null()).output();
    let output = output.with_context(|| format!("`{line}` cannot be run"))?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`{line}` failed: {}", said.trim());
    Ok(())
}
