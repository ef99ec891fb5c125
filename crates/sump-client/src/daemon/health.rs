//! Notices a frozen daemon. The deadlines of calls are the daemon's, so they would never end.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::{Duration, Instant};

use serde_json::json;

use super::{Daemon, DaemonError, method};
use crate::alarm::Alarm;

/// While calls wait, the daemon must answer on a second connection this often.
const INTERVAL: Duration = Duration::from_secs(15);

type Probe = Pin<Box<dyn Future<Output = Option<DaemonError>> + Send>>;

#[derive(Default)]
pub(super) struct HealthCheck {
    alarm: Alarm,
    next_probe_at: Option<Instant>,
    probe: Option<Probe>,
}

impl HealthCheck {
    pub fn on_written(&mut self) {
        self.next_probe_at.get_or_insert_with(|| Instant::now() + INTERVAL);
    }

    /// A daemon that sends anything is not frozen.
    pub fn on_read(&mut self) {
        self.probe = None;
    }

    /// It is ready once the daemon has failed to answer.
    pub fn poll(
        &mut self,
        cx: &mut Context<'_>,
        daemon: &Daemon,
        calls_wait: impl Fn() -> bool,
    ) -> Poll<DaemonError> {
        while self.alarm.poll(cx, self.next_probe_at) {
            let daemon = daemon.clone();
            let probe = async move { daemon.ask(method::ATTACH, json!({})).await.err() };
            self.next_probe_at = calls_wait().then(|| Instant::now() + INTERVAL);
            self.probe = self.next_probe_at.map(|_| Box::pin(probe) as Probe);
        }
        let Some(probe) = &mut self.probe else { return Poll::Pending };
        let error = ready!(probe.as_mut().poll(cx));
        self.probe = None;
        match error {
            Some(frozen @ DaemonError::Failed(_)) => Poll::Ready(frozen),
            _ => Poll::Pending,
        }
    }
}
