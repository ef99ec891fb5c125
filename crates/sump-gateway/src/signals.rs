//! The signals that ask sump to stop.

use std::io;
use std::task::{Context, Poll};

use tokio::signal::unix::{Signal, SignalKind, signal};

/// SIGTERM, SIGINT and SIGHUP. The first stops servers in order, and a second kills them.
pub struct StopSignals([Signal; 3]);

impl StopSignals {
    pub fn listen() -> io::Result<Self> {
        let [term, int, hup] =
            [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()];
        Ok(Self([signal(term)?, signal(int)?, signal(hup)?]))
    }

    pub async fn next(&mut self) {
        let poll = |cx: &mut Context<'_>| match self
            .0
            .iter_mut()
            .any(|signal| signal.poll_recv(cx).is_ready())
        {
            true => Poll::Ready(()),
            false => Poll::Pending,
        };
        std::future::poll_fn(poll).await;
    }
}
