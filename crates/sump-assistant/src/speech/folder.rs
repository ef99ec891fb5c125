//! A temporary folder for programs that pass sound through files.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;

use tempfile::TempDir;
use tokio::process::Child;

use super::command::Command;
use super::error::{Problem, SpeechError};

/// Its stdin ends only when sump has died without removing the folder.
const REMOVER: &str = r#"trap '' HUP INT TERM; read -r _; exec rm -rf -- "$1""#;

/// Only the user can reach it. It is removed when this is dropped, or when sump is killed.
pub struct PrivateFolder {
    folder: TempDir,
    _remover: Child,
}

impl PrivateFolder {
    pub fn new(user: &Command) -> Result<Self, SpeechError> {
        Self::create().map_err(|error| {
            let cause = format!("could not start: it has no temporary folder: {error}");
            SpeechError::new(&user.name, Problem::CannotStart(cause))
        })
    }

    fn create() -> std::io::Result<Self> {
        let private = PermissionsExt::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix("sump-").permissions(private).tempdir()?;
        let mut remover = tokio::process::Command::new("/bin/sh");
        remover.args(["-c", REMOVER, "sump-remover"]).arg(folder.path());
        remover.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // In a group of its own it outlives a SIGKILL of sump's whole group.
        Ok(Self { _remover: remover.process_group(0).kill_on_drop(true).spawn()?, folder })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}
