//! The signals that ask sump to stop.

use std::io;
use std::task::{Context, Poll};

use tokio::signal::unix::{Signal, SignalKind, signal};

/// SIGTERM, SIGINT and SIGHUP. The first stops servers in order, and a second kills them.
pub struct StopSignals(Vec<Signal>);

impl StopSignals {
    pub fn listen() -> io::Result<Self> {
        let mut signals = Self::without_hangup()?;
        signals.0.push(signal(SignalKind::hangup())?);
        Ok(signals)
    }

    pub fn without_hangup() -> io::Result<Self> {
        Ok(Self(vec![signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    pub async fn next(&mut self) {
        let poll = |cx: &mut Context<'_>| {
            let has_come = self.0.iter_mut().any(|signal| signal.poll_recv(cx).is_ready());
            if has_come { Poll::Ready(()) } else { Poll::Pending }
        };
        std::future::poll_fn(poll).await;
    }
}
