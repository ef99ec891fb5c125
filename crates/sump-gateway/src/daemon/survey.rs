//! The full status. Reading /proc and the wraps' files blocks, so one thread does it for all who ask.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender};
use std::time::Duration;

use tokio::sync::oneshot;

use super::Daemon;
use sump_core::overview::Overview;

pub(super) const MOST_WAITING: usize = 1024;

/// With a stuck disk the status still comes, without what the survey adds.
const PATIENCE: Duration = Duration::from_secs(2);

type Asker = oneshot::Sender<Arc<Overview>>;
pub(super) type Requests = SyncSender<Asker>;

impl Daemon {
    pub async fn status(&self) -> Arc<Overview> {
        let (asker, surveyed) = oneshot::channel();
        let _ = self.0.surveys.try_send(asker);
        let surveyed = tokio::time::timeout(PATIENCE, surveyed).await.ok().and_then(Result::ok);
        surveyed.unwrap_or_else(|| Arc::new(self.snapshot()))
    }

    pub(super) fn survey(&self) -> Overview {
        let mut overview = self.snapshot();
        crate::store::status::complete(&mut overview, self.home());
        overview
    }

    pub(super) fn answer_surveys(&self, requests: &Receiver<Asker>) {
        for first in requests {
            let askers: Vec<Asker> =
                [first].into_iter().chain(requests.try_iter().take(MOST_WAITING)).collect();
            let overview = Arc::new(self.survey());
            askers.into_iter().for_each(|asker| drop(asker.send(overview.clone())));
        }
    }
}
