//! A runtime on a thread of its own, so that a test can block while the library works.

use std::sync::mpsc::{Receiver, sync_channel};

use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::task::AbortHandle;

use super::process::PATIENCE;

/// Dropping it drops the runtime, which kills the servers that run on it.
pub struct Background {
    handle: Handle,
    _stop: oneshot::Sender<()>,
}

impl Background {
    pub fn new() -> Self {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let (handle, (stop, stopped)) = (runtime.handle().clone(), oneshot::channel());
        std::thread::spawn(move || runtime.block_on(stopped));
        Self { handle, _stop: stop }
    }

    pub fn begin<T: Send + 'static>(
        &self,
        work: impl IntoFuture<Output = T, IntoFuture: Send + 'static>,
    ) -> Pending<T> {
        let (work, (sender, outcome)) = (work.into_future(), sync_channel(1));
        let task = self.handle.spawn(async move { sender.send(work.await).is_ok() });
        Pending { outcome, task: task.abort_handle() }
    }

    #[track_caller]
    pub fn run<T: Send + 'static>(
        &self,
        work: impl IntoFuture<Output = T, IntoFuture: Send + 'static>,
    ) -> T {
        self.begin(work).wait()
    }
}

pub struct Pending<T> {
    outcome: Receiver<T>,
    task: AbortHandle,
}

impl<T> Pending<T> {
    #[track_caller]
    pub fn wait(self) -> T {
        self.outcome.recv_timeout(PATIENCE).expect("the future ends")
    }

    /// Drops the future, and waits until that has happened.
    pub fn drop_future(self) {
        self.task.abort();
        assert!(self.outcome.recv_timeout(PATIENCE).is_err(), "it had already ended");
    }
}
