//! Starts a daemon in the background.

use std::path::Path;
use std::process::Stdio;

use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::DaemonError;

const MAX_COMPLAINT_BYTES: usize = 4096;

/// sump's exit code for wrong usage or a broken config.
const USAGE_EXIT_CODE: i32 = 2;

/// Runs `sump serve --background`, which exits once the daemon listens or has failed.
///
/// A failure that may pass, such as losing a race with another starter, is `Failed`.
pub(super) async fn start(program: &Path, home: Option<&Path>) -> Result<(), DaemonError> {
    let mut command = Command::new(program);
    command.args(["serve", "--background"]).envs(home.map(|home| ("SUMP_HOME", home)));
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    let cannot_run =
        |error| DaemonError::Rejected(format!("cannot run {}: {error}", program.display()));
    let mut starter = command.spawn().map_err(cannot_run)?;
    let mut stderr = starter.stderr.take().expect("stderr is piped");
    let exit = starter.wait().await.map_err(|error| DaemonError::Failed(error.to_string()))?;
    if exit.success() {
        return Ok(());
    }
    let mut complaint = vec![0; MAX_COMPLAINT_BYTES];
    let read = stderr.read(&mut complaint).await.unwrap_or(0);
    let complaint = String::from_utf8_lossy(&complaint[..read]);
    let complaint = match complaint.trim().trim_start_matches("sump: ") {
        "" => format!("it said nothing ({exit})"),
        complaint => complaint.to_owned(),
    };
    Err(match exit.code() {
        Some(USAGE_EXIT_CODE) => DaemonError::Rejected(complaint),
        _ => DaemonError::Failed(complaint),
    })
}
