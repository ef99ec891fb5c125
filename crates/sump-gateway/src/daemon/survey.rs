//! The full status. Reading /proc and the wraps' files blocks, so one thread does it for all who ask.

use std::sync::Arc;
use std::sync::mpsc::Receiver;

use sump_core::overview::Overview;
use tokio::sync::oneshot;

pub(super) const MAX_WAITING: usize = 1024;

pub(super) type Request = oneshot::Sender<Arc<Overview>>;

/// All who wait when a survey begins share it.
pub(super) fn run(requests: &Receiver<Request>, survey: impl Fn() -> Overview) {
    for first in requests {
        let waiting: Vec<Request> =
            [first].into_iter().chain(requests.try_iter().take(MAX_WAITING)).collect();
        let overview = Arc::new(survey());
        for request in waiting {
            let _ = request.send(overview.clone());
        }
    }
}
