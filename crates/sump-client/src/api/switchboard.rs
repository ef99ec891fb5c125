//! Lets many callers share one driver, and runs it in a task.

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::{Context, Poll, Waker};

use rustc_hash::FxHashMap;
use serde_json::Value;
use sump_wire::{Id, Kind, Message, code, raw};
use tokio::sync::{Semaphore, oneshot, watch};
use tokio::task::AbortHandle;

use super::mailbox::Mailbox;
use super::{RpcError, ServerRequest};
use crate::driver::Driver;
use crate::{Failure, FailureKind};
use sump_core::supervisor::{CallOptions, Event, Greeting, Report, Settings};

pub(super) type Answer = Pin<Box<dyn Future<Output = Result<Value, RpcError>> + Send>>;
pub(super) type Answerer = Arc<dyn Fn(ServerRequest) -> Answer + Send + Sync>;
type Outcome<T> = Result<T, Box<Failure>>;

/// Keeps the room for calls within what a semaphore can count.
const MOST_CALLS: usize = 1 << 20;

/// If all callers had their answers at once, the server would be idle until the last had called
/// again. In groups, it works on one group's calls while the next group reads its answers.
const REPORTS_PER_TURN: usize = 32;

pub(super) struct Switchboard {
    pub settings: Settings,
    /// Bounds both the number of calls and their bytes.
    pub room: Semaphore,
    places: usize,
    place_bytes: usize,
    answerer: Option<Answerer>,
    lines: Mutex<Lines>,
    /// Its sender is dropped when the task ends.
    ended: watch::Receiver<()>,
}

pub(super) struct Lines {
    pub driver: Driver,
    pub greeting: Option<Arc<Greeting>>,
    pub listeners: Vec<Weak<Mailbox>>,
    /// `None` while the task is running, or is due to.
    task: Option<Waker>,
    pub open: bool,
    last_id: u64,
    callers: FxHashMap<u64, Caller>,
    answering: BTreeMap<Id, AbortHandle>,
    starter: Option<oneshot::Sender<Outcome<()>>>,
}

struct Caller {
    outcome: oneshot::Sender<Outcome<Message>>,
    progress: Option<Arc<Mailbox>>,
}

impl Switchboard {
    pub fn start(
        mut driver: Driver,
        answerer: Option<Answerer>,
    ) -> (Arc<Self>, oneshot::Receiver<Outcome<()>>) {
        driver.send(Event::Start);
        let settings = driver.supervisor().settings().clone();
        let places = (settings.limits.queue_size + settings.limits.max_in_flight).min(MOST_CALLS);
        let ((starter, started), (running, ended)) = (oneshot::channel(), watch::channel(()));
        let lines = Mutex::new(Lines {
            driver,
            greeting: None,
            listeners: Vec::new(),
            task: None,
            open: true,
            last_id: 0,
            callers: FxHashMap::default(),
            answering: BTreeMap::new(),
            starter: Some(starter),
        });
        let room = Semaphore::new(places);
        let place_bytes = settings.limits.max_buffered.div_ceil(2 * places);
        let switchboard =
            Arc::new(Self { settings, room, places, place_bytes, answerer, lines, ended });
        tokio::spawn(Task { switchboard: switchboard.clone(), _running: running });
        (switchboard, started)
    }

    pub fn lines(&self) -> MutexGuard<'_, Lines> {
        self.lines.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How much of `room` a request of this size takes: one place, or more if it is large.
    pub fn places_for(&self, bytes: usize) -> u32 {
        u32::try_from(bytes.div_ceil(self.place_bytes).min(self.places)).unwrap_or(u32::MAX)
    }

    pub fn send(&self, event: Event) {
        Self::send_and_unlock(self.lines(), event);
    }

    fn send_and_unlock(mut lines: MutexGuard<'_, Lines>, event: Event) {
        if lines.open {
            lines.driver.send(event);
        }
        let task = lines.task.take();
        drop(lines);
        task.into_iter().for_each(Waker::wake);
    }

    /// Sends a request under an id of its own, which is also its progress token.
    pub fn call(
        &self,
        request: Message,
        options: CallOptions,
        progress: Option<Arc<Mailbox>>,
    ) -> (u64, oneshot::Receiver<Outcome<Message>>) {
        let (outcome, receiver) = oneshot::channel();
        let mut lines = self.lines();
        lines.last_id += 1;
        let id = lines.last_id;
        let request = match progress {
            Some(_) => request.with(&["_meta", "progressToken"], &id.to_string()),
            None => request,
        };
        if lines.open {
            lines.callers.insert(id, Caller { outcome, progress });
        } else {
            let _ = outcome.send(Err(Box::new(self.shut_down())));
        }
        Self::send_and_unlock(lines, Event::FromClient(request.with_id(id), options));
        (id, receiver)
    }

    pub fn cancel(&self, id: u64) {
        let mut lines = self.lines();
        if lines.callers.remove(&id).is_some() {
            let cancellation = Message::cancellation(&id.into(), "the caller has gone");
            Self::send_and_unlock(lines, Event::FromClient(cancellation, CallOptions::default()));
        }
    }

    pub fn answer(&self, request: ServerRequest) -> Answer {
        match &self.answerer {
            Some(answer) => answer(request),
            None => Box::pin(async move { Err(RpcError::method_not_found(&request.method)) }),
        }
    }

    pub async fn ended(&self) {
        let _ = self.ended.clone().changed().await;
    }

    pub fn shut_down(&self) -> Failure {
        Failure::new(FailureKind::Stopped, &self.settings.name, "was shut down")
    }

    fn take_report(self: &Arc<Self>, lines: &mut Lines, report: Report) {
        let mut settle = |id: Option<&Id>, outcome| {
            if let Some(caller) = id.and_then(|id| lines.callers.remove(&id.number()?)) {
                let _ = caller.outcome.send(outcome);
            }
        };
        match report {
            Report::Answer { reply, .. } => settle(reply.id().cloned().as_ref(), Ok(reply)),
            Report::Failed(id, failure) => settle(Some(&id), Err(failure)),
            Report::Released(id) => {
                let cause = "ended the subscription";
                let ended = Failure::new(FailureKind::Stopped, &self.settings.name, cause);
                settle(Some(&id), Err(Box::new(ended)));
            }
            Report::Message(ask) if ask.kind() == Kind::Request => self.take_ask(lines, ask),
            Report::Message(notification) => lines.take_notification(notification),
            Report::Ready(greeting) => {
                lines.greeting = greeting;
                lines.starter.take().map(|starter| starter.send(Ok(())));
            }
            Report::Unavailable(mut failure) => {
                // After a failed start there is no handle to call again.
                if failure.exit.is_some() {
                    *failure = failure.clone().advise_only("Run its command by hand to see more.");
                }
                lines.starter.take().map(|starter| starter.send(Err(failure)));
            }
            Report::Down => {}
            Report::Closed => lines.open = false,
        }
    }

    fn take_ask(self: &Arc<Self>, lines: &mut Lines, ask: Message) {
        let Some(id) = ask.id().cloned() else { return };
        let (switchboard, key) = (self.clone(), id.clone());
        let task = tokio::spawn(async move {
            let mut answering = Answering { switchboard, id, answer: None };
            let params = raw::decode(ask.body()).unwrap_or_default();
            let request = ServerRequest { method: ask.method().to_owned(), params };
            answering.answer = Some(answering.switchboard.answer(request).await);
        });
        lines.answering.insert(key, task.abort_handle());
    }
}

/// Answers the server when it is dropped, so that even a panic leaves nobody waiting.
struct Answering {
    switchboard: Arc<Switchboard>,
    id: Id,
    answer: Option<Result<Value, RpcError>>,
}

impl Drop for Answering {
    fn drop(&mut self) {
        let gave_up = || Err(RpcError::new(code::INTERNAL_ERROR, "the client gave no answer"));
        let reply = match self.answer.take().unwrap_or_else(gave_up) {
            Ok(result) => Message::result(&self.id, &result.to_string()),
            Err(RpcError { code, message, data }) => {
                let data = data.map(|data| data.to_string());
                Message::error(Some(&self.id), code, &message, data.as_deref())
            }
        };
        let mut lines = self.switchboard.lines();
        lines.answering.remove(&self.id);
        Switchboard::send_and_unlock(lines, Event::FromClient(reply, CallOptions::default()));
    }
}

impl Lines {
    fn take_notification(&mut self, notification: Message) {
        let caller = notification.progress_token().and_then(|id| self.callers.get(&id.number()?));
        if let Some(progress) = caller.and_then(|caller| caller.progress.as_ref()) {
            return progress.put(notification);
        }
        if let Some(id) = notification.cancels() {
            return self.answering.remove(&id).iter().for_each(AbortHandle::abort);
        }
        let deliver = |mailbox: Arc<Mailbox>| mailbox.put(notification.clone());
        self.listeners.retain(|listener| listener.upgrade().map(deliver).is_some());
    }
}

struct Task {
    switchboard: Arc<Switchboard>,
    _running: watch::Sender<()>,
}

impl Future for Task {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let lines = &mut *self.switchboard.lines();
        // Reading waits for the reports, so that a flood cannot pile them up.
        let behind = lines.driver.has_reports();
        if behind {
            lines.driver.flush(cx)
        } else {
            lines.driver.poll(cx)
        }
        for _ in 0..REPORTS_PER_TURN {
            let Some(report) = lines.driver.next_report() else { break };
            self.switchboard.take_report(lines, report);
        }
        if behind || lines.driver.has_reports() {
            cx.waker().wake_by_ref();
        }
        lines.task = Some(cx.waker().clone());
        if lines.open { Poll::Pending } else { Poll::Ready(()) }
    }
}

/// The runtime may drop the task while handles live on. They must not wait for it.
impl Drop for Task {
    fn drop(&mut self) {
        let mut lines = self.switchboard.lines();
        lines.open = false;
        lines.driver.kill();
        lines.callers.clear();
        lines.starter = None;
        lines.listeners.drain(..).filter_map(|it| it.upgrade()).for_each(|it| it.close());
    }
}
