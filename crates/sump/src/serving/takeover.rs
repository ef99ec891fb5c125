//! Lets a new daemon take the place of a running one, with no third slipping in between.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use anyhow::Context;
use sump_client::DaemonError;
use sump_gateway::store::home::Home;
use sump_gateway::store::lock::FileLock;

use super::record::{Flags, Record};
use crate::daemon::{explain, handle, status};

/// A daemon gives its calls 10 s, and then stops its servers in three steps of `stop_timeout`.
const STOP_TIMEOUT: Duration = Duration::from_secs(60);

/// Every `sump serve` holds this lock until it has the socket. So the daemon that a waiting client
/// starts during a takeover comes second, and gives way.
pub fn wait_for_turn(home: &Home) -> io::Result<Option<FileLock>> {
    match FileLock::acquire(&home.socket().with_file_name("start.lock"), STOP_TIMEOUT) {
        Err(error) if error.kind() == io::ErrorKind::TimedOut => Err(error),
        // Whatever else is wrong with that folder is better explained when the socket is claimed.
        lock => Ok(lock.ok()),
    }
}

/// The daemon that runs now.
pub struct Running {
    pub pid: u32,
    pub is_service: bool,
    pub flags: Flags,
    /// Where it serves HTTP, by its flags or by its config.
    pub http: Option<SocketAddr>,
}

impl Running {
    pub fn find(home: &Home) -> anyhow::Result<Option<Self>> {
        let asked = home.clone();
        let overview = crate::runtime::run(async move { status(&asked).await })?;
        let Some(pid) = overview.pid else { return Ok(None) };
        let record = Record::read(home).filter(|record| record.pid == pid);
        Ok(Some(Self {
            pid,
            is_service: record.as_ref().is_some_and(|record| record.service),
            flags: record.map_or_else(|| Flags::of_process(pid), |record| record.flags),
            http: overview.http,
        }))
    }

    /// Waits until it has finished its calls, ended its servers and given up the socket.
    pub fn stop(self, home: &Home) -> anyhow::Result<()> {
        crate::runtime::run(async {
            match handle()?.stop().await {
                Ok(()) | Err(DaemonError::NotRunning) => Ok(()),
                Err(error) => Err(explain(error)),
            }
        })?;
        FileLock::acquire(&home.socket().with_extension("lock"), STOP_TIMEOUT)
            .map(drop)
            .with_context(|| format!("the running daemon, pid {}, has not stopped", self.pid))?;
        // If the new daemon now fails to start, the next one is like the one that was stopped.
        let _ = Record::of_this_process(self.flags, false).write(home);
        Ok(())
    }
}
