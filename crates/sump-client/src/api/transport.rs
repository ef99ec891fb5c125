//! What a `Server` talks to: a process of its own, or the daemon.

use std::task::Context;
use std::time::Instant;

use sump_core::supervisor::{Event, Report, Supervisor};
use sump_wire::raw;

use super::{Error, RpcError};
use crate::daemon::DaemonDriver;
use crate::driver::Driver;
use crate::{Failure, Status};

pub(super) enum Transport {
    Process(Driver),
    Daemon(DaemonDriver),
}

impl Transport {
    pub fn supervisor(&self) -> &Supervisor {
        match self {
            Self::Process(driver) => driver.supervisor(),
            Self::Daemon(driver) => driver.supervisor(),
        }
    }

    pub fn send(&mut self, event: Event) {
        match self {
            Self::Process(driver) => driver.send(event),
            Self::Daemon(driver) => driver.send(event),
        }
    }

    /// Reads nothing while reports wait, so that a flood cannot pile them up.
    pub fn poll(&mut self, cx: &mut Context<'_>) {
        let behind = self.has_reports();
        match self {
            Self::Process(driver) if behind => driver.flush(cx),
            Self::Process(driver) => driver.poll(cx),
            Self::Daemon(driver) => driver.poll(cx, behind),
        }
    }

    pub fn has_reports(&self) -> bool {
        match self {
            Self::Process(driver) => driver.has_reports(),
            Self::Daemon(driver) => driver.has_reports(),
        }
    }

    pub fn next_report(&mut self) -> Option<Report> {
        match self {
            Self::Process(driver) => driver.next_report(),
            Self::Daemon(driver) => driver.next_report(),
        }
    }

    pub fn status(&self) -> Status {
        match self {
            Self::Process(driver) => driver.status(),
            Self::Daemon(driver) => driver.supervisor().status(Instant::now()),
        }
    }

    pub fn tail(&self) -> Vec<String> {
        match self {
            Self::Process(driver) => driver.tail(),
            Self::Daemon(_) => Vec::new(),
        }
    }

    /// Ends the process or the connection at once, for when it will not be polled again.
    pub fn kill(&mut self) {
        match self {
            Self::Process(driver) => driver.kill(),
            Self::Daemon(driver) => driver.disconnect(),
        }
    }

    /// The error of a first start that failed, in the words of whoever knows the cause best.
    pub fn start_error(&self, failure: Failure) -> Error {
        if let Self::Daemon(driver) = self
            && let Some(error) = driver.error()
        {
            return Error::Daemon(error.clone());
        }
        let refusal = failure.refusal.as_deref().and_then(|json| raw::decode(json).ok());
        match refusal.filter(RpcError::is_sumps) {
            // Another sump, in front of the server, has already explained it.
            Some(refusal) => Error::Rpc(refusal),
            // The usual advice is to call again, but the caller gets no handle to call with.
            None if failure.exit.is_some() => {
                failure.advise_only("Run its command by hand to see more.").into()
            }
            None => failure.into(),
        }
    }
}
