//! `sump relay`: reads the supervisor's messages from stdin, and runs a task for each.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use sump_client::FailureKind;
use sump_wire::era::Era;
use sump_wire::{Frame, Framer, Id, Kind, Message, code};
use tokio::io::AsyncReadExt;
use tokio::sync::{Mutex, mpsc};
use tokio::task::{AbortHandle, JoinSet};

use super::dispatch::{Dispatcher, PROBE};
use super::endpoint::Endpoint;
use super::error::RemoteError;
use super::exchange::Link;
use super::output::Output;
use super::pause::Pause;
use super::session::INITIALIZED;
use super::settings::Settings;
use super::stateless::LISTEN;
use crate::front::stream::READ_BYTES;
use crate::store::home::Home;
use crate::streamable::body::Budget;

/// Each costs a connection. The supervisor's `max_in_flight` is normally reached long before.
const MAX_TASKS: usize = 4096;
/// The supervisor sends `initialize` when its probe has had no answer for half a second. Over a
/// network that is too soon to give up on the probe, so `initialize` waits this much longer.
const PROBE_GRACE: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum RelayError {
    #[error("{0}")]
    Settings(String),
    /// The server could not be opened, or its session cannot go on.
    #[error("{0}")]
    Server(String),
    #[error(transparent)]
    Stdio(#[from] io::Error),
}

/// Relays between stdio and the server that the environment names, until stdin ends.
pub async fn run() -> Result<(), RelayError> {
    let settings = Settings::from_env().map_err(RelayError::Settings)?;
    let home = Home::from_env()?;
    let mask = settings.mask();
    let endpoint = Endpoint::new(&settings, &home, mask.clone()).map_err(RelayError::Settings)?;
    let (output, writer) = Output::new(&settings, mask);
    let budget = Budget::new(settings.limits.max_message, settings.limits.max_buffered);
    let link = Arc::new(Link { endpoint, output, budget });
    let (fatal, mut fatal_errors) = mpsc::channel(1);
    let pause = Pause::of(&home, &settings);
    let dispatcher = Arc::new(Dispatcher::new(link.clone(), &settings, pause, fatal));
    let input = Input::new(link.clone(), dispatcher.clone());
    let serve = async {
        let ended = tokio::select! {
            biased;
            Some(error) = fatal_errors.recv() => Err(error),
            ended = input.read(settings.limits.max_message) => {
                ended?;
                fatal_errors.try_recv().map_or(Ok(()), Err)
            }
            () = dispatcher.session().listen() => Ok(()),
        };
        dispatcher.session().close().await;
        link.output.flush().await;
        link.endpoint.finish().await;
        ended.map_err(|error| RelayError::Server(link.output.sentence(&error.problem)))
    };
    tokio::select! {
        ended = serve => ended,
        failed = writer => Ok(failed?),
    }
}

/// The messages that have been read and are not yet answered.
struct Input {
    link: Arc<Link>,
    dispatcher: Arc<Dispatcher>,
    tasks: JoinSet<()>,
    requests: HashMap<Id, Request>,
    /// Locked while a probe is unanswered.
    probing: Arc<Mutex<()>>,
    /// The era of the latest request.
    era: Era,
}

struct Request {
    task: AbortHandle,
    /// Whether it may never be answered, so that the end of the input must not wait for it.
    may_hang: bool,
}

impl Input {
    fn new(link: Arc<Link>, dispatcher: Arc<Dispatcher>) -> Self {
        Self {
            link,
            dispatcher,
            tasks: JoinSet::new(),
            requests: HashMap::new(),
            probing: Arc::default(),
            era: Era::Handshake,
        }
    }

    async fn read(mut self, max_message: usize) -> io::Result<()> {
        // The supervisor has checked the size, before it added `_meta`.
        let mut framer = Framer::new(2 * max_message + 4096);
        let (mut stdin, mut chunk) = (tokio::io::stdin(), vec![0; READ_BYTES]);
        loop {
            tokio::select! {
                biased;
                Some(_) = self.tasks.join_next() => {
                    self.requests.retain(|_, request| !request.task.is_finished());
                }
                read = stdin.read(&mut chunk) => {
                    let mut rest = &chunk[..read?];
                    if rest.is_empty() {
                        break;
                    }
                    while let Some(frame) = framer.next(&mut rest) {
                        self.take_frame(frame).await;
                    }
                }
            }
        }
        self.wait_for_probe().await;
        for request in self.requests.values().filter(|request| request.may_hang) {
            request.task.abort();
        }
        while self.tasks.join_next().await.is_some() {}
        Ok(())
    }

    async fn take_frame(&mut self, frame: Frame) {
        match frame {
            Frame::Line(line) => match Message::parse(line) {
                Ok(message) => self.take_message(message).await,
                Err(invalid) => self.link.output.send(invalid.reply()).await,
            },
            Frame::TooLarge(envelope) => {
                let problem = "takes nothing past max_message.";
                let error = RemoteError::not_run(FailureKind::TooLarge, problem);
                self.link.output.fail(envelope.request_id().as_ref(), &error).await;
            }
        }
    }

    async fn take_message(&mut self, message: Message) {
        if let Some(request) = message.cancels().and_then(|id| self.requests.remove(&id)) {
            request.task.abort();
        }
        let id = message.id().filter(|_| message.kind() == Kind::Request).cloned();
        let is_full = self.tasks.len() >= MAX_TASKS;
        if id.is_some() && is_full {
            let error = RemoteError::not_run(FailureKind::Busy, "has too many calls already.");
            return self.link.output.fail(id.as_ref(), &error).await;
        }
        if message.method() == "initialize" {
            return self.initialize(message).await;
        }
        if id.is_some() {
            self.era = Era::of_request(&message);
        } else if self.era == Era::Stateless {
            // That era has no notifications from a client. Closing the connection cancels a call.
            return;
        } else if is_full || message.method() == INITIALIZED {
            // Separate connections keep no order, and nothing may overtake the opening.
            return self.dispatcher.dispatch(message).await;
        }
        let is_probe = message.method() == PROBE;
        let probing = is_probe.then(|| self.probing.clone().try_lock_owned());
        let may_hang = is_probe || message.method() == LISTEN;
        let dispatcher = self.dispatcher.clone();
        let task = self.tasks.spawn(async move {
            dispatcher.dispatch(message).await;
            drop(probing);
        });
        self.requests.extend(id.map(|id| (id, Request { task, may_hang })));
    }

    /// No more input is read until the server has answered.
    async fn initialize(&mut self, request: Message) {
        self.wait_for_probe().await;
        if self.dispatcher.is_open() && self.era == Era::Stateless {
            let why = "the server has answered the probe, and needs no handshake";
            let needless = Message::error(request.id(), code::UNSUPPORTED_VERSION, why, None);
            return self.link.output.send(needless).await;
        }
        self.era = Era::Handshake;
        self.dispatcher.dispatch(request).await;
    }

    async fn wait_for_probe(&self) {
        let _ = tokio::time::timeout(PROBE_GRACE, self.probing.lock()).await;
    }
}
