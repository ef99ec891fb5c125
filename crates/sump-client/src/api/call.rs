//! One request, from its params to its typed result.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use serde::de::DeserializeOwned;
use sump_wire::{Message, raw};
use tokio::sync::SemaphorePermit;

use super::dispatcher::{Dispatcher, Handle};
use super::mailbox::Mailbox;
use super::{Error, Progress, ServerRequest};
use crate::{Failure, Limits, Phase};
use sump_core::supervisor::CallOptions;

/// A stateless server asks for input by answering `input_required`, and could do so for ever.
const MAX_ROUNDS: usize = 16;

/// A request that is sent when it is awaited. Dropping its future cancels it.
#[must_use = "a call is sent only when it is awaited"]
pub struct Call<T> {
    server: Arc<Handle>,
    request: Result<Message, Error>,
    options: CallOptions,
    on_progress: Option<Box<dyn FnMut(Progress) + Send>>,
    result: PhantomData<fn() -> T>,
}

impl<T: DeserializeOwned> Call<T> {
    pub(super) fn new(server: Arc<Handle>, request: Result<Message, Error>) -> Self {
        Self {
            server,
            request,
            options: CallOptions::default(),
            on_progress: None,
            result: PhantomData,
        }
    }

    /// Asks the server for progress, each report of which renews the call's `timeout`. `show` runs
    /// in the task that awaits the call.
    pub fn on_progress(self, show: impl FnMut(Progress) + Send + 'static) -> Self {
        Self { on_progress: Some(Box::new(show)), ..self }
    }

    /// Gives this call its own [`Limits::timeout`].
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.timeout = Some(timeout);
        self
    }

    /// Gives this call its own [`Limits::max_timeout`].
    pub fn max_timeout(mut self, max_timeout: Duration) -> Self {
        self.options.max_timeout = Some(max_timeout);
        self
    }

    /// The rare waits are boxed. Otherwise every call would allocate and copy their state.
    async fn run(self) -> Result<T, Error> {
        let Self { server, request, options, mut on_progress, .. } = self;
        let (dispatcher, first) = (&*server.0, request?);
        let Limits { timeout, max_timeout, .. } = dispatcher.settings.limits;
        let max_timeout = options.max_timeout.unwrap_or(max_timeout);
        if options.timeout.or(options.max_timeout).is_some() {
            let mut own = Limits::default();
            own.timeout = options.timeout.unwrap_or(timeout);
            own.max_timeout = max_timeout;
            own.check()?;
        }
        let deadline = tokio::time::Instant::now() + max_timeout;
        let permits = dispatcher.permits_for(first.size());
        let _room = match dispatcher.room.try_acquire_many(permits) {
            Ok(room) => room,
            Err(_) => Box::pin(wait_for_room(dispatcher, permits, max_timeout)).await?,
        };
        let bad_reply = |problem: &dyn std::fmt::Display| {
            let (name, method) = (&dispatcher.settings.name, first.method());
            Error::BadReply(format!("{name}: its reply to {method} is of no use: {problem}"))
        };
        let mut request = first.clone();
        for _ in 0..MAX_ROUNDS {
            let reply = exchange(dispatcher, request, options.clone(), &mut on_progress).await?;
            if reply.is_error() {
                return Err(raw::decode(reply.body()).map_or_else(|e| bad_reply(&e), Error::Rpc));
            }
            let asks = reply.may_mention("input_required")
                && reply.get_str(&["resultType"]).is_some_and(|kind| kind == "input_required");
            if !asks {
                return raw::decode(reply.body()).map_err(|error| bad_reply(&error));
            }
            let asks = raw::decode(reply.get(&["inputRequests"]).unwrap_or("{}"));
            let asks = asks.map_err(|error| bad_reply(&error))?;
            request = Box::pin(next_round(dispatcher, &first, asks, deadline)).await?;
            if let Some(state) = reply.get(&["requestState"]) {
                request = request.with(&["requestState"], state);
            }
        }
        Err(bad_reply(&format_args!("it still asks for input after {MAX_ROUNDS} rounds")))
    }
}

impl<T: DeserializeOwned + 'static> IntoFuture for Call<T> {
    type Output = Result<T, Error>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}

/// Callers that outrun the server wait here, first come first served.
async fn wait_for_room(
    dispatcher: &Dispatcher,
    permits: u32,
    max_timeout: Duration,
) -> Result<SemaphorePermit<'_>, Failure> {
    let room = tokio::time::timeout(max_timeout, dispatcher.room.acquire_many(permits)).await;
    room.ok().and_then(Result::ok).ok_or_else(|| {
        let span = humantime::format_duration(max_timeout);
        let cause = format!("had no room for the call within {span}");
        Failure::timeout(Phase::Queue, &dispatcher.settings.name, cause)
            .advise("Send fewer calls, or raise max_timeout.")
    })
}

async fn exchange(
    dispatcher: &Dispatcher,
    request: Message,
    options: CallOptions,
    on_progress: &mut Option<Box<dyn FnMut(Progress) + Send>>,
) -> Result<Message, Error> {
    struct CancelOnDrop<'a>(&'a Dispatcher, u64);

    impl Drop for CancelOnDrop<'_> {
        fn drop(&mut self) {
            self.0.cancel(self.1);
        }
    }

    let (name, max_message) = (&dispatcher.settings.name, dispatcher.settings.limits.max_message);
    if request.size() > max_message {
        return Err(Failure::too_large(name, "the request", max_message).into());
    }
    let progress = on_progress.as_ref().map(|_| Arc::<Mailbox>::default());
    let (id, outcome) = dispatcher.call(request, options, progress.clone());
    let pending = CancelOnDrop(dispatcher, id);
    let outcome = match progress.zip(on_progress.as_mut()) {
        None => outcome.await,
        Some((mailbox, show)) => Box::pin(show_progress_until(outcome, &mailbox, show)).await,
    };
    std::mem::forget(pending);
    Ok(outcome.map_err(|_| dispatcher.shut_down().maybe_delivered())??)
}

async fn show_progress_until<T>(
    mut outcome: impl Future<Output = T> + Unpin,
    mailbox: &Mailbox,
    on_progress: &mut (dyn FnMut(Progress) + Send),
) -> T {
    let mut show = |message: Message| {
        if let Ok(progress) = raw::decode(message.body()) {
            on_progress(progress);
        }
    };
    loop {
        tokio::select! {
            outcome = &mut outcome => {
                std::iter::from_fn(|| mailbox.take()).for_each(show);
                return outcome;
            }
            Some(message) = mailbox.next() => show(message),
        }
    }
}

fn unanswered(dispatcher: &Dispatcher) -> Failure {
    let cause = "asked for input, and got none within max_timeout";
    let failure = Failure::timeout(Phase::Reply, &dispatcher.settings.name, cause);
    failure.maybe_delivered().advise("Answer sooner, or raise max_timeout.")
}

async fn next_round(
    dispatcher: &Dispatcher,
    request: &Message,
    asks: BTreeMap<String, ServerRequest>,
    deadline: tokio::time::Instant,
) -> Result<Message, Error> {
    // Between rounds the supervisor knows nothing of the call, so its wait must end here.
    tokio::select! {
        request = with_answers(dispatcher, request, asks) => request,
        () = dispatcher.ended() => Err(dispatcher.shut_down().maybe_delivered().into()),
        () = tokio::time::sleep_until(deadline) => Err(unanswered(dispatcher).into()),
    }
}

async fn with_answers(
    dispatcher: &Dispatcher,
    request: &Message,
    asks: BTreeMap<String, ServerRequest>,
) -> Result<Message, Error> {
    let mut params = request.body().to_owned();
    for (key, ask) in asks {
        let answer = dispatcher.answer(ask).await?;
        params = raw::set(&params, &["inputResponses", &key], &answer.to_string());
    }
    Ok(request.with_body(&params))
}
