//! Finds out on another thread what a process is doing, so that a timeout's error can say it.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::sync::oneshot;

/// Says what a process is doing, as in "is stopped (SIGSTOP)". It may block.
pub type Examine = fn(u32) -> Option<String>;

pub struct Examiner {
    examine: Option<Examine>,
    finding: Option<oneshot::Receiver<Option<String>>>,
}

impl Examiner {
    pub fn new(examine: Option<Examine>) -> Self {
        Self { examine, finding: None }
    }

    /// Does nothing while an earlier look goes on.
    pub fn start(&mut self, pid: u32) {
        let (Some(examine), None) = (self.examine, &self.finding) else { return };
        let (sender, receiver) = oneshot::channel();
        let thread = std::thread::Builder::new().name("sump-examine".into());
        self.finding = thread.spawn(move || sender.send(examine(pid))).ok().map(|_| receiver);
    }

    pub fn cancel(&mut self) {
        self.finding = None;
    }

    /// Is ready once for each look.
    pub fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Option<String>> {
        let Some(finding) = &mut self.finding else { return Poll::Pending };
        let finding = ready!(Pin::new(finding).poll(cx));
        self.finding = None;
        Poll::Ready(finding.ok().flatten())
    }
}
