//! Lets many callers share one transport, and polls it in a task.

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
use super::transport::Transport;
use super::{Error, RpcError, ServerRequest};
use crate::daemon::method;
use crate::{Failure, FailureKind};
use sump_core::supervisor::{CallOptions, Event, Greeting, Report, Settings};

pub(super) type Answer = Pin<Box<dyn Future<Output = Result<Value, RpcError>> + Send>>;
pub(super) type RequestHandler = Arc<dyn Fn(ServerRequest) -> Answer + Send + Sync>;
type Outcome = Result<Message, Box<Failure>>;

/// Keeps the room for calls within what a semaphore can count.
const MAX_CALLS: usize = 1 << 20;

/// If all callers had their answers at once, the server would be idle until the last had called
/// again. In groups, it works on one group's calls while the next group reads its answers.
const REPORTS_PER_TURN: usize = 32;

/// What the clones of a `Server` and their calls share. Dropping it stops the server.
pub(super) struct Handle(pub Arc<Dispatcher>);

impl Drop for Handle {
    fn drop(&mut self) {
        self.0.send(Event::Close);
    }
}

pub(super) struct Dispatcher {
    pub settings: Settings,
    /// Bounds both the number of calls and their bytes.
    pub room: Semaphore,
    permits: usize,
    permit_bytes: usize,
    request_handler: Option<RequestHandler>,
    state: Mutex<State>,
    /// Its sender is dropped when the task ends.
    ended: watch::Receiver<()>,
}

pub(super) struct State {
    pub transport: Transport,
    pub greeting: Option<Arc<Greeting>>,
    listeners: Vec<(Topic, Weak<Mailbox>)>,
    /// `None` while the task is running, or is due to.
    task: Option<Waker>,
    open: bool,
    last_id: u64,
    callers: FxHashMap<u64, Caller>,
    answering: BTreeMap<Id, AbortHandle>,
    on_ready: Option<oneshot::Sender<Result<(), Error>>>,
}

/// Which notifications a listener gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Topic {
    /// The daemon's, about calls that wait for a yes.
    Questions,
    Others,
}

struct Caller {
    outcome: oneshot::Sender<Outcome>,
    progress: Option<Arc<Mailbox>>,
}

impl Dispatcher {
    pub fn start(
        mut transport: Transport,
        request_handler: Option<RequestHandler>,
    ) -> (Arc<Self>, oneshot::Receiver<Result<(), Error>>) {
        transport.send(Event::Start);
        let settings = transport.supervisor().settings().clone();
        let permits = (settings.limits.queue_size + settings.limits.max_in_flight).min(MAX_CALLS);
        let ((on_ready, started), (running, ended)) = (oneshot::channel(), watch::channel(()));
        let state = Mutex::new(State {
            transport,
            greeting: None,
            listeners: Vec::new(),
            task: None,
            open: true,
            last_id: 0,
            callers: FxHashMap::default(),
            answering: BTreeMap::new(),
            on_ready: Some(on_ready),
        });
        let room = Semaphore::new(permits);
        let permit_bytes = settings.limits.max_buffered.div_ceil(2 * permits);
        let dispatcher =
            Arc::new(Self { settings, room, permits, permit_bytes, request_handler, state, ended });
        tokio::spawn(Task { dispatcher: dispatcher.clone(), _running: running });
        (dispatcher, started)
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// How much of `room` a request of this size takes: one permit, or more if it is large.
    pub fn permits_for(&self, bytes: usize) -> u32 {
        u32::try_from(bytes.div_ceil(self.permit_bytes).min(self.permits)).unwrap_or(u32::MAX)
    }

    pub fn send(&self, event: Event) {
        Self::send_and_unlock(self.state(), event);
    }

    fn send_and_unlock(mut state: MutexGuard<'_, State>, event: Event) {
        if state.open {
            state.transport.send(event);
        }
        let task = state.task.take();
        drop(state);
        if let Some(task) = task {
            task.wake();
        }
    }

    /// Sends a request under an id of its own, which is also its progress token.
    pub fn call(
        &self,
        request: Message,
        options: CallOptions,
        progress: Option<Arc<Mailbox>>,
    ) -> (u64, oneshot::Receiver<Outcome>) {
        let (outcome, receiver) = oneshot::channel();
        let mut state = self.state();
        state.last_id += 1;
        let id = state.last_id;
        let request = match progress {
            Some(_) => request.with(&["_meta", "progressToken"], &id.to_string()),
            None => request,
        };
        if state.open {
            state.callers.insert(id, Caller { outcome, progress });
        } else {
            let _ = outcome.send(Err(Box::new(self.shut_down())));
        }
        Self::send_and_unlock(state, Event::FromClient(request.with_id(id), options));
        (id, receiver)
    }

    pub fn cancel(&self, id: u64) {
        let mut state = self.state();
        if state.callers.remove(&id).is_some() {
            let cancellation = Message::cancellation(&id.into(), "the caller has gone");
            Self::send_and_unlock(state, Event::FromClient(cancellation, CallOptions::default()));
        }
    }

    /// A mailbox that gets the notifications of `topic` from now on.
    pub fn listen(&self, topic: Topic) -> Arc<Mailbox> {
        let (mailbox, mut state) = (Arc::<Mailbox>::default(), self.state());
        state.listeners.retain(|(_, listener)| listener.strong_count() > 0);
        if state.open {
            state.listeners.push((topic, Arc::downgrade(&mailbox)));
        } else {
            mailbox.close();
        }
        mailbox
    }

    pub fn answer(&self, request: ServerRequest) -> Answer {
        match &self.request_handler {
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

    fn take_report(self: &Arc<Self>, state: &mut State, report: Report) {
        let mut settle = |id: Option<&Id>, outcome| {
            if let Some(caller) = id.and_then(|id| state.callers.remove(&id.number()?)) {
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
            Report::Message(ask) if ask.kind() == Kind::Request => self.answer_in_task(state, ask),
            Report::Message(notification) => state.take_notification(notification),
            Report::Ready(greeting) => {
                state.greeting = greeting;
                if let Some(on_ready) = state.on_ready.take() {
                    let _ = on_ready.send(Ok(()));
                }
            }
            Report::Unavailable(failure) => {
                if let Some(on_ready) = state.on_ready.take() {
                    let _ = on_ready.send(Err(state.transport.start_error(*failure)));
                }
            }
            Report::LateReply | Report::Down => {}
            Report::Closed => state.open = false,
        }
    }

    fn answer_in_task(self: &Arc<Self>, state: &mut State, ask: Message) {
        let Some(id) = ask.id().cloned() else { return };
        let (dispatcher, key) = (self.clone(), id.clone());
        let task = tokio::spawn(async move {
            let mut answering = PendingAnswer { dispatcher, id, answer: None };
            let params = raw::decode(ask.body()).unwrap_or_default();
            let request = ServerRequest { method: ask.method().to_owned(), params };
            answering.answer = Some(answering.dispatcher.answer(request).await);
        });
        state.answering.insert(key, task.abort_handle());
    }
}

/// Answers the server when it is dropped, so that even a panic leaves nobody waiting.
struct PendingAnswer {
    dispatcher: Arc<Dispatcher>,
    id: Id,
    answer: Option<Result<Value, RpcError>>,
}

impl Drop for PendingAnswer {
    fn drop(&mut self) {
        let gave_up = || Err(RpcError::new(code::INTERNAL_ERROR, "the client gave no answer"));
        let reply = match self.answer.take().unwrap_or_else(gave_up) {
            Ok(result) => Message::result(&self.id, &result.to_string()),
            Err(RpcError { code, message, data }) => {
                let data = data.map(|data| data.to_string());
                Message::error(Some(&self.id), code, &message, data.as_deref())
            }
        };
        let mut state = self.dispatcher.state();
        state.answering.remove(&self.id);
        Dispatcher::send_and_unlock(state, Event::FromClient(reply, CallOptions::default()));
    }
}

impl State {
    fn take_notification(&mut self, notification: Message) {
        let caller = notification.progress_token().and_then(|id| self.callers.get(&id.number()?));
        if let Some(progress) = caller.and_then(|caller| caller.progress.as_ref()) {
            return progress.put(notification);
        }
        if let Some(id) = notification.cancels() {
            if let Some(task) = self.answering.remove(&id) {
                task.abort();
            }
            return;
        }
        // A server of this program's own could pose as the daemon.
        let is_question = matches!(self.transport, Transport::Daemon(_))
            && matches!(notification.method(), method::QUESTION | method::QUESTION_ENDED);
        let topic = if is_question { Topic::Questions } else { Topic::Others };
        for (_, listener) in self.listeners.iter().filter(|(wanted, _)| *wanted == topic) {
            if let Some(mailbox) = listener.upgrade() {
                mailbox.put(notification.clone());
            }
        }
    }
}

struct Task {
    dispatcher: Arc<Dispatcher>,
    _running: watch::Sender<()>,
}

impl Future for Task {
    type Output = ();

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        let state = &mut *self.dispatcher.state();
        let behind = state.transport.has_reports();
        state.transport.poll(cx);
        for _ in 0..REPORTS_PER_TURN {
            let Some(report) = state.transport.next_report() else { break };
            self.dispatcher.take_report(state, report);
        }
        if behind || state.transport.has_reports() {
            cx.waker().wake_by_ref();
        }
        state.task = Some(cx.waker().clone());
        if state.open { Poll::Pending } else { Poll::Ready(()) }
    }
}

/// The runtime may drop the task while handles live on. They must not wait for it.
impl Drop for Task {
    fn drop(&mut self) {
        let mut state = self.dispatcher.state();
        state.open = false;
        state.transport.kill();
        state.callers.clear();
        state.on_ready = None;
        state.listeners.drain(..).filter_map(|(_, it)| it.upgrade()).for_each(|it| it.close());
    }
}
