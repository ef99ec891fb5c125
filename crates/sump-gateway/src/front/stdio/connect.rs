//! `sump connect`: the stdio proxy, with the daemon behind it.

use std::io;
use std::task::Context;
use std::time::Instant;

use sump_client::internal::DaemonDriver;
use sump_core::supervisor::{Event, Report, Supervisor};

use super::proxy::{self, Upstream};
use crate::sys::signals::StopSignals;

/// Serves the client on stdio until it is done. Says whether the daemon was still there.
pub async fn run(mut driver: DaemonDriver) -> io::Result<bool> {
    proxy::run(&mut driver, StopSignals::listen()?).await
}

impl Upstream for DaemonDriver {
    fn supervisor(&self) -> &Supervisor {
        self.supervisor()
    }

    fn send(&mut self, _: Instant, event: Event) {
        self.send(event);
    }

    fn poll(&mut self, cx: &mut Context<'_>, paused: bool) {
        self.poll(cx, paused);
    }

    fn next_report(&mut self, _: Instant) -> Option<Report> {
        self.next_report()
    }
}
