//! Drives the dialogue: it sends its calls to the daemon and its questions to the model.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use sump_client::{Daemon, Error, Progress, QuestionEvent, Questions, Server, ToolResult};
use sump_core::assistant::AssistantConfig;
use sump_core::failure::{Delivered, FailureKind};
use sump_core::overview::Overview;
use tokio::sync::mpsc;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{Instant, sleep_until, timeout};

use crate::call::{Call, Outcome};
use crate::catalog::Catalog;
use crate::dialogue::{Dialogue, Event};
use crate::inventory::Inventory;
use crate::mode::{Confirmer, Medium, Mode, ReadBack};
use crate::model;
use crate::reply::{Action, CallId, Reply};

/// After this long a call is slow: the speaker is told why, and may go on talking.
const SLOW: Duration = Duration::from_secs(3);
const STATUS_TIMEOUT: Duration = Duration::from_secs(1);
/// An answer that comes later than this may be somebody else's, and answers nothing.
const QUESTION_LIFETIME: Duration = Duration::from_secs(300);
/// How long a model that has failed is left alone.
const MODEL_PAUSE: Duration = Duration::from_secs(60);
/// Reports of progress past this many are dropped until some have been shown.
const PROGRESS_QUEUE: usize = 16;

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub mode: Mode,
    /// Whether a slow call is left to run, so that its reply comes late.
    pub leaves_slow_calls: bool,
    pub client_for: model::ClientFor,
}

#[derive(Debug)]
pub enum Output {
    Reply(Reply),
    /// How far the awaited call has come. Each report replaces the last.
    Progress(String),
    /// Why the reply takes long.
    Notice(String),
}

pub struct Assistant {
    dialogue: Dialogue,
    options: Options,
    daemon: Daemon,
    server: Server,
    questions: Questions,
    inventory: Inventory,
    /// The calls, the model's work and the daemon's status, each of which ends in an event.
    work: JoinSet<Option<Event>>,
    calls: HashMap<CallId, (AbortHandle, Call)>,
    consultation: Option<AbortHandle>,
    progress: (mpsc::Sender<Event>, mpsc::Receiver<Event>),
    slow_at: Option<Instant>,
    slow_check: Option<AbortHandle>,
    model_resumes: Instant,
    question_expires: Option<Instant>,
}

impl Assistant {
    /// `server` is all of the daemon's servers as one, attached as a guest and an assistant.
    pub async fn new(
        daemon: Daemon,
        server: Server,
        config: AssistantConfig,
        options: Options,
    ) -> Result<Self, Error> {
        let inventory = Inventory::fetch(&server, config).await?;
        Ok(Self {
            dialogue: Dialogue::new(Arc::new(Catalog::new(&inventory.sources)), options.mode),
            options,
            daemon,
            questions: server.questions(),
            server,
            inventory,
            work: JoinSet::new(),
            calls: HashMap::new(),
            consultation: None,
            progress: mpsc::channel(PROGRESS_QUEUE),
            slow_at: None,
            slow_check: None,
            model_resumes: Instant::now(),
            question_expires: None,
        })
    }

    pub fn catalog(&self) -> &Catalog {
        self.dialogue.catalog()
    }

    pub fn config(&self) -> &AssistantConfig {
        &self.inventory.sources.config
    }

    /// Whether a late reply is still to come.
    pub fn has_tasks(&self) -> bool {
        self.dialogue.has_tasks()
    }

    /// Whether a question is open that the spoken phrase can answer.
    pub fn awaits_phrase(&self) -> bool {
        self.dialogue.awaits_phrase()
    }

    /// Takes up changes to the tools and the config, unless a question is open.
    pub async fn refresh(&mut self, config: AssistantConfig) {
        if self.dialogue.is_idle() && self.inventory.refresh(&self.server, config).await {
            self.dialogue.set_catalog(Arc::new(Catalog::new(&self.inventory.sources)));
        }
    }

    /// Begins a turn, which ends when [`next`](Self::next) gives a reply that is not late.
    pub fn say(&mut self, sentence: &str) {
        self.begin_turn(Event::Said(sentence.into()));
    }

    /// The same for a transcript.
    pub fn hear(&mut self, transcript: &str, read_back: ReadBack) {
        self.begin_turn(Event::Heard { transcript: transcript.into(), read_back });
    }

    fn begin_turn(&mut self, event: Event) {
        if self.question_expires.take_if(|end| Instant::now() > *end).is_some() {
            self.dialogue.forget();
        }
        self.dialogue.handle(event);
    }

    /// Cancels what the reply waits for. The reply then says so.
    pub fn interrupt(&mut self) {
        self.dialogue.handle(Event::Interrupted);
    }

    /// If a question is open, this begins a turn that drops it.
    pub fn drop_question(&mut self) -> Option<()> {
        (!self.dialogue.is_idle()).then(|| self.dialogue.handle(Event::QuestionDropped))
    }

    /// Makes the next sentence stand alone. An open question counts as answered with a no.
    pub fn forget(&mut self) {
        self.dialogue.forget();
    }

    /// Works until there is something to show. Nothing is lost if this future is dropped.
    pub async fn next(&mut self) -> Output {
        loop {
            while let Some(action) = self.dialogue.next_action() {
                if let Some(output) = self.perform(action) {
                    return output;
                }
            }
            let event = tokio::select! {
                // A question comes before the end of its call, and progress does too.
                biased;
                Some(event) = self.questions.next() => match event {
                    QuestionEvent::Asked(pending) => Some(Event::Asked(pending)),
                    QuestionEvent::Ended(id) => Some(Event::QuestionEnded(id)),
                    _ => None,
                },
                Some(event) = self.progress.1.recv() => Some(event),
                Some(ended) = self.work.join_next() => ended.ok().flatten(),
                () = sleep_until(self.slow_at.unwrap_or_else(Instant::now)), if self.slow_at.is_some() => {
                    self.check_slow_call();
                    None
                }
            };
            match event {
                Some(Event::Slow(cause)) if !self.options.leaves_slow_calls => match cause {
                    Some(cause) => return Output::Notice(cause),
                    None => continue,
                },
                Some(event) => self.handle(event),
                None => {}
            }
        }
    }

    fn handle(&mut self, event: Event) {
        match &event {
            Event::ModelFailed(_) => self.model_resumes = Instant::now() + MODEL_PAUSE,
            Event::Finished(id, _) => {
                if let Some((_, call)) = self.calls.remove(id).filter(|it| !it.1.is_read) {
                    self.inventory.note_write(&call.server);
                }
            }
            _ => {}
        }
        self.dialogue.handle(event);
    }

    fn perform(&mut self, action: Action) -> Option<Output> {
        match action {
            Action::Reply(reply) => {
                if !reply.is_late {
                    // The reply to noise leaves a question open, and so must leave its deadline.
                    if reply.is_question() {
                        self.question_expires = Some(Instant::now() + QUESTION_LIFETIME);
                    } else if self.dialogue.is_idle() {
                        self.question_expires = None;
                    }
                    self.slow_at = None;
                    for leftover in
                        [self.consultation.take(), self.slow_check.take()].into_iter().flatten()
                    {
                        leftover.abort();
                    }
                }
                return Some(Output::Reply(reply));
            }
            Action::Progress(text) => return Some(Output::Progress(text)),
            Action::Notice(text) => return Some(Output::Notice(text)),
            Action::Send { id, call, is_confirmed } => {
                let sending = send(
                    self.server.clone(),
                    id,
                    call.clone(),
                    is_confirmed,
                    self.progress.0.clone(),
                );
                let handle =
                    self.work.spawn(async move { Some(Event::Finished(id, sending.await)) });
                self.calls.insert(id, (handle, call));
                self.watch_for_slowness();
            }
            Action::Cancel(id) => {
                if let Some((handle, _)) = self.calls.remove(&id) {
                    handle.abort();
                }
            }
            Action::Approve(id) => {
                let daemon = self.daemon.clone();
                // If the call waits no longer, its own end says what became of it.
                self.work.spawn(async move { daemon.approve(&id).await.ok().and(None) });
                self.watch_for_slowness();
            }
            Action::Consult { sentence, tools } => {
                let model =
                    self.config().model.clone().filter(|_| Instant::now() >= self.model_resumes);
                let catalog = self.dialogue.catalog().clone();
                let client_for = self.options.client_for;
                self.consultation = Some(self.work.spawn(async move {
                    let Some(model) = model else { return Some(Event::Proposed(None)) };
                    let proposal =
                        model::consult(client_for, &model, &catalog, &sentence, &tools).await;
                    Some(proposal.map_or_else(Event::ModelFailed, Event::Proposed))
                }));
            }
        }
        None
    }

    fn watch_for_slowness(&mut self) {
        if self.dialogue.awaited().is_some() {
            self.slow_at.get_or_insert(Instant::now() + SLOW);
        }
    }

    fn check_slow_call(&mut self) {
        self.slow_at = None;
        let Some(call) = self.dialogue.awaited().cloned() else { return };
        let (daemon, catalog) = (self.daemon.clone(), self.dialogue.catalog().clone());
        let Mode { confirmer, medium, .. } = self.options.mode;
        let may_see_status = confirmer != Confirmer::Owner && medium != Medium::Satellite;
        self.slow_check = Some(self.work.spawn(async move {
            if !may_see_status {
                return Some(Event::Slow(None));
            }
            let status = timeout(STATUS_TIMEOUT, daemon.status::<Overview>()).await;
            let status = status.ok().and_then(Result::ok);
            Some(Event::Slow(status.and_then(|status| lane_holder(&catalog, &status, &call))))
        }));
    }
}

/// Says who holds the lane of the call's server.
fn lane_holder(catalog: &Catalog, status: &Overview, call: &Call) -> Option<String> {
    let server =
        status.servers.iter().find(|it| it.name == call.server && it.wrap_pid.is_none())?;
    let lane = status.lanes.iter().find(|lane| Some(&lane.name) == server.lane.as_ref())?;
    let holder = lane.holder.as_ref()?;
    let name = format!("{}.{}", holder.server, holder.tool.as_ref().unwrap_or(&holder.method));
    let seconds = (holder.age_ms / 1000).to_string();
    Some(
        catalog.say("lane_held", &[("lane", &lane.name), ("holder", &name), ("seconds", &seconds)]),
    )
}

async fn send(
    server: Server,
    id: CallId,
    call: Call,
    is_confirmed: bool,
    events: mpsc::Sender<Event>,
) -> Outcome {
    if is_confirmed && let Err(error) = server.confirm(&call.listed_name, &call.arguments).await {
        return Outcome::Failed { problem: error.to_string(), may_have_run: false };
    }
    let name = format!("{}.{}", call.server, call.tool);
    let show = move |Progress { progress, total, message, .. }| {
        let share = total.filter(|total| *total > 0.0).map(|total| 100.0 * progress / total);
        let amount = share.map_or_else(|| progress.to_string(), |share| format!("{share:.0}%"));
        let text = format!("{name}: {amount} {}", message.unwrap_or_default());
        let _ = events.try_send(Event::Progress(id, text.trim_end().into()));
    };
    outcome(server.call_tool(&call.listed_name, &call.arguments).on_progress(show).await)
}

fn outcome(result: Result<ToolResult, Error>) -> Outcome {
    let failed = |problem: String, may_have_run| Outcome::Failed { problem, may_have_run };
    match result {
        Ok(result) if result.is_error => Outcome::Error(result_text(&result)),
        Ok(result) => Outcome::Done(result_text(&result)),
        Err(Error::Rpc(error)) if error.is_sumps() => {
            let data = error.data.unwrap_or_default();
            if error.code == FailureKind::Refused.code() || data["phase"] == "confirm" {
                return Outcome::Refused;
            }
            failed(error.message, data["delivered"] != "no")
        }
        Err(Error::Rpc(error)) => Outcome::Error(error.message),
        Err(Error::Failed(failure)) => {
            failed(failure.to_string(), failure.delivered != Delivered::No)
        }
        Err(error @ (Error::Daemon(_) | Error::BadParams(_))) => failed(error.to_string(), false),
        Err(error) => failed(error.to_string(), true),
    }
}

fn result_text(result: &ToolResult) -> String {
    if result.content.is_empty() {
        return result.structured_content.as_ref().map(ToString::to_string).unwrap_or_default();
    }
    let texts = result.content.iter().map(|item| {
        let embedded = || Some(item.other.get("resource")?["text"].as_str()?.to_owned());
        item.text.clone().or_else(embedded).unwrap_or_else(|| format!("[{}]", item.kind))
    });
    texts.collect::<Vec<_>>().join("\n")
}
