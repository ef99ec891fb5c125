//! One conversation, as a machine that takes events and gives actions.
//!
//! Each sentence gets exactly one reply that is not late, and the driver sends no other sentence
//! until then. Only a sentence, or the model's reading of one, can start a call: a tool's result
//! is only ever shown.

use std::collections::VecDeque;
use std::sync::Arc;

use sump_client::{PendingCall, PendingId};
use sump_language::{Answer, Arguments, MAX_SENTENCE, Match};

use crate::call::{Call, Outcome};
use crate::catalog::Catalog;
use crate::mode::{Confirmer, Medium, Mode, ReadBack};
use crate::model::Proposal;
use crate::plan::{Answered, Next, Plan};
use crate::reply::{Action, CallId, Reply, Status};
use crate::spoken::can_be_said;
use crate::tasks::Task;
use crate::{transcript, wording};

/// How many sentences' calls may be left to run at once.
const MAX_TASKS: usize = 8;

#[derive(Debug)]
pub enum Event {
    Said(String),
    /// A transcript.
    Heard {
        transcript: String,
        read_back: ReadBack,
    },
    /// The end of [`Action::Consult`]. `None` if no model is set, or it has no proposal.
    Proposed(Option<Proposal>),
    /// The model is of no use, for this reason.
    ModelFailed(String),
    Progress(CallId, String),
    Finished(CallId, Outcome),
    /// The daemon holds one of the calls until somebody says yes.
    Asked(PendingCall),
    /// It holds that call no longer.
    QuestionEnded(PendingId),
    /// The reply has been awaited for long enough, so the call is left to run. The text says what
    /// it waits for, if that is known.
    Slow(Option<String>),
    /// The speaker has interrupted the wait for a reply.
    Interrupted,
    /// The speaker has dropped the open question, which gets a reply that says so.
    QuestionDropped,
}

/// What the conversation waits for.
enum State {
    Idle,
    Consulting(Plan),
    /// An answer that completes the plan.
    Clarifying(Plan),
    /// A yes to these calls, none of which has been sent.
    ConfirmingAll(Vec<Call>),
    /// A yes to the call that the daemon holds.
    Confirming(CallId),
    /// The end of the task whose call this is.
    Running(CallId),
}

pub struct Dialogue {
    catalog: Arc<Catalog>,
    mode: Mode,
    state: State,
    /// What "it" means.
    previous: Option<Match>,
    tasks: Vec<Task>,
    last_id: u64,
    /// What the next reply begins with.
    preface: Vec<String>,
    has_reported_model: bool,
    actions: VecDeque<Action>,
}

impl Dialogue {
    pub fn new(catalog: Arc<Catalog>, mode: Mode) -> Self {
        Self {
            catalog,
            mode,
            state: State::Idle,
            previous: None,
            tasks: vec![],
            last_id: 0,
            preface: vec![],
            has_reported_model: false,
            actions: VecDeque::new(),
        }
    }

    pub fn catalog(&self) -> &Arc<Catalog> {
        &self.catalog
    }

    /// Whether no question is open and no reply is awaited.
    pub fn is_idle(&self) -> bool {
        matches!(self.state, State::Idle)
    }

    /// The call whose end the reply waits for.
    pub fn awaited(&self) -> Option<&Call> {
        let State::Running(id) = self.state else { return None };
        self.tasks.iter().find(|task| task.id == id).map(|task| &task.call)
    }

    pub fn has_tasks(&self) -> bool {
        !self.tasks.is_empty()
    }

    /// Changes the tools between two sentences.
    pub fn set_catalog(&mut self, catalog: Arc<Catalog>) {
        debug_assert!(self.is_idle(), "an open question refers to the old tools");
        let tools = 0..catalog.matcher.tools().len();
        self.previous = self.previous.take().and_then(|mut previous| {
            let name = self.catalog.name(previous.tool);
            previous.tool = tools.into_iter().find(|tool| catalog.name(*tool) == name)?;
            Some(previous)
        });
        self.catalog = catalog;
    }

    /// Drops any open question, which counts as a no, and what "it" means.
    pub fn forget(&mut self) {
        if let State::Confirming(id) = std::mem::replace(&mut self.state, State::Idle) {
            self.cancel(id);
        }
        self.previous = None;
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    pub fn handle(&mut self, event: Event) {
        match event {
            Event::Said(text) => self.on_said(&text),
            Event::Heard { transcript, read_back } => self.on_heard(&transcript, read_back),
            Event::Proposed(proposal) => self.on_proposed(proposal),
            Event::ModelFailed(problem) => {
                if !std::mem::replace(&mut self.has_reported_model, true) {
                    self.preface.push(self.catalog.say("model_failed", &[("problem", &problem)]));
                }
                self.on_proposed(None);
            }
            Event::Progress(id, text) => {
                if matches!(self.state, State::Running(awaited) if awaited == id) {
                    self.actions.push_back(Action::Progress(text));
                }
            }
            Event::Finished(id, outcome) => self.on_finished(id, outcome),
            Event::Asked(pending) => self.on_asked(pending),
            Event::QuestionEnded(id) => {
                let task = self.tasks.iter_mut().find(|task| task.pending.as_ref() == Some(&id));
                let Some(task) = task else { return };
                task.pending = None;
                if matches!(self.state, State::Confirming(open) if open == task.id) {
                    self.state = State::Idle;
                }
            }
            Event::Slow(cause) => self.on_slow(cause),
            Event::QuestionDropped => match self.state {
                State::Confirming(id) => self.cancel_and_reply(id),
                _ => self.tell(Status::Declined, "dropped"),
            },
            Event::Interrupted => match self.state {
                State::Running(id) => self.cancel_and_reply(id),
                State::Consulting(_) => self.tell(Status::Declined, "dropped"),
                _ => {}
            },
        }
    }

    /// Ends the turn, and then waits for `next`.
    fn reply(&mut self, mut reply: Reply, next: State) {
        self.preface.push(reply.text);
        reply.text = std::mem::take(&mut self.preface).join("\n");
        self.actions.push_back(Action::Reply(reply));
        self.state = next;
    }

    fn tell(&mut self, status: Status, reply: &str) {
        let text = self.catalog.say(reply, &[("limit", &MAX_SENTENCE.to_string())]);
        self.reply(Reply::new(status, text), State::Idle);
    }

    /// Noise answers nothing, and a yes that may have been misheard gets the question again.
    fn on_heard(&mut self, transcript: &str, read_back: ReadBack) {
        let language = self.catalog.matcher.language();
        let text = transcript::sentence(transcript, self.catalog.wake_word.as_deref());
        let problem = if !text.contains(char::is_alphanumeric) {
            Some("no_speech")
        } else if language.is_invention(&text) {
            Some("noise")
        } else if transcript::has_gap(transcript) {
            Some("gap")
        } else {
            // The part that is missing may have narrowed what was meant.
            (language.is_unfinished(&text) && !self.catalog.is_example(&text)).then_some("cut_off")
        };
        if let Some(problem) = problem {
            let text = self.catalog.say(problem, &[]);
            return self.actions.push_back(Action::Reply(Reply::new(Status::Declined, text)));
        }
        let is_unsafe_yes = match language.answer(&text) {
            Some(Answer::Yes) => true,
            Some(Answer::Phrase) => !(self.awaits_phrase() && read_back == ReadBack::Complete),
            _ => false,
        };
        match self.yes_question().filter(|_| is_unsafe_yes) {
            Some(question) => self.actions.push_back(Action::Reply(question)),
            None => self.on_said(&text),
        }
    }

    /// The calls that wait for this conversation's yes, if any do.
    fn unconfirmed(&self) -> Option<&[Call]> {
        match &self.state {
            State::ConfirmingAll(calls) => Some(calls),
            State::Confirming(id) => {
                let task = self.tasks.iter().find(|task| task.id == *id)?;
                Some(std::slice::from_ref(&task.call))
            }
            _ => None,
        }
    }

    /// Whether a question is open that the spoken phrase can answer.
    pub fn awaits_phrase(&self) -> bool {
        self.unconfirmed().is_some_and(|calls| self.takes_phrase_for(calls))
    }

    /// Anybody may be speaking, and knows only as much of a call as a voice can tell.
    fn takes_phrase_for(&self, calls: &[Call]) -> bool {
        self.catalog.confirm_by_voice
            && matches!(self.mode.medium, Medium::Voice | Medium::Satellite)
            && calls.iter().all(|call| !call.asks_owner && can_be_said(call))
    }

    fn confirmer_of(&self, calls: &[Call]) -> Confirmer {
        if self.takes_phrase_for(calls) { Confirmer::Speaker } else { self.mode.confirmer }
    }

    /// The question for the yes that the conversation waits for, if it waits for one.
    fn yes_question(&self) -> Option<Reply> {
        let wording = match (self.mode.medium, &self.state) {
            (Medium::Text, _) => "ask_yes",
            _ if self.awaits_phrase() => "ask_phrase",
            // Only a call that the daemon holds can be approved from elsewhere.
            (_, State::Confirming(_)) => "ask_typed_or_approved",
            _ => "ask_typed_yes",
        };
        Some(wording::ask_yes(&self.catalog, wording, self.unconfirmed()?.to_vec()))
    }

    fn ask_yes(&mut self, state: State) {
        self.state = state;
        if let Some(question) = self.yes_question() {
            let state = std::mem::replace(&mut self.state, State::Idle);
            self.reply(question, state);
        }
    }

    fn on_said(&mut self, text: &str) {
        if text.chars().nth(MAX_SENTENCE).is_some() {
            self.forget();
            return self.tell(Status::Declined, "too_long");
        }
        let catalog = self.catalog.clone();
        let answer = catalog.matcher.language().answer(text);
        let answer = answer.map(|it| if it == Answer::Phrase { Answer::Yes } else { it });
        let is_no = matches!(answer, Some(Answer::No | Answer::Cancel));
        match (std::mem::replace(&mut self.state, State::Idle), answer) {
            (State::Confirming(id), Some(Answer::Yes)) => {
                let task = self.tasks.iter_mut().find(|task| task.id == id);
                self.actions.extend(task.and_then(|task| task.pending.take()).map(Action::Approve));
                self.state = State::Running(id);
                return;
            }
            (State::Confirming(id), _) if is_no => return self.cancel_and_reply(id),
            (State::Confirming(id), _) => {
                let reply = self.cancel(id);
                self.preface.extend(reply.map(|reply| reply.text));
            }
            (State::ConfirmingAll(calls), Some(Answer::Yes)) => return self.start(calls, true),
            (State::ConfirmingAll(calls), _) => {
                let text = catalog.say("refused", &[("call", &wording::all_of(&calls))]);
                if is_no {
                    return self.reply(Reply::new(Status::Declined, text), State::Idle);
                }
                self.preface.push(text);
            }
            (State::Clarifying(mut plan), _) => match plan.answer(&catalog, text) {
                Answered::Taken => return self.advance(plan),
                Answered::Rejected(problem) => {
                    self.preface.push(problem);
                    return self.advance(plan);
                }
                Answered::Unrelated if is_no => return self.tell(Status::Declined, "dropped"),
                Answered::Unrelated => {}
            },
            (State::Idle, _) => {}
            (State::Consulting(_) | State::Running(_), _) => {
                debug_assert!(false, "a sentence came before the reply to the last");
            }
        }
        self.on_request(text, answer);
    }

    /// Takes a sentence that answers no question.
    fn on_request(&mut self, text: &str, answer: Option<Answer>) {
        // People say "stop" to silence a voice, so it does not mean the last call's thing.
        let may_be_to_voice = self.mode.medium != Medium::Text
            && matches!(answer, Some(Answer::Cancel | Answer::Quiet));
        let plan =
            Plan::new(&self.catalog, text, self.previous.clone().filter(|_| !may_be_to_voice));
        let text = match (answer, self.tasks.last()) {
            (Some(Answer::Cancel), Some(task)) => return self.cancel_and_reply(task.id),
            // A speaker who cannot give the yes for a call can still take it back.
            (Some(Answer::No), Some(task)) if task.pending.is_some() => {
                return self.cancel_and_reply(task.id);
            }
            (Some(Answer::Quiet), _) if may_be_to_voice && !plan.is_sure() => {
                self.catalog.say("dropped", &[])
            }
            (Some(Answer::Help), _) => wording::abilities(&self.catalog),
            (Some(Answer::WhatIsRunning), Some(_)) => {
                let calls = wording::all_of(self.tasks.iter().map(|task| &task.call));
                self.catalog.say("in_flight", &[("calls", &calls)])
            }
            (Some(Answer::Yes | Answer::No), _) => {
                return self.tell(Status::Declined, "no_question");
            }
            (Some(Answer::Cancel | Answer::WhatIsRunning), None) if !plan.is_sure() => {
                self.catalog.say("nothing_running", &[])
            }
            _ => {
                let Some(tools) = plan.short_list(&self.catalog) else { return self.advance(plan) };
                self.actions.push_back(Action::Consult { sentence: plan.sentence().into(), tools });
                self.state = State::Consulting(plan);
                return;
            }
        };
        self.reply(Reply::new(Status::Told, text), State::Idle);
    }

    fn on_proposed(&mut self, proposal: Option<Proposal>) {
        match std::mem::replace(&mut self.state, State::Idle) {
            State::Consulting(mut plan) => {
                if let Some(proposal) = proposal {
                    self.has_reported_model = false;
                    plan.consider(&self.catalog, &proposal);
                }
                self.advance(plan);
            }
            other => self.state = other,
        }
    }

    fn advance(&mut self, plan: Plan) {
        // After a sentence that ran nothing, "it" could mean either sentence's thing.
        self.previous = None;
        match plan.next(&self.catalog) {
            Next::Ask(question) => self.reply(question, State::Clarifying(plan)),
            Next::Decline(reply) => self.reply(reply, State::Idle),
            Next::Run(matches) => self.run(matches),
        }
    }

    fn run(&mut self, mut matches: Vec<Match>) {
        let catalog = self.catalog.clone();
        let mut calls = Vec::new();
        let mut account = Vec::new();
        for found in &matches {
            let own = match catalog.calls(found) {
                Ok(own) => own,
                Err(problem) => {
                    let text = catalog.say("bad_scene", &[("problem", &problem)]);
                    return self.reply(Reply::new(Status::Declined, text), State::Idle);
                }
            };
            let reply = if own.iter().any(|call| call.asks) { "would_ask" } else { "would_call" };
            let (listed, reason) = (wording::all_of(&own), wording::reason(&catalog, found));
            account.push(catalog.say(reply, &[("calls", &listed), ("reason", &reason)]));
            calls.extend(own);
        }
        let has_scene = matches.iter().any(|found| catalog.is_scene(found.tool));
        self.previous = matches.pop().filter(|found| !catalog.is_scene(found.tool));
        // Otherwise a no would come when the first calls had already run.
        let asks_ahead = calls.len() > 1 && calls.iter().any(|call| call.asks);
        if self.mode.is_dry_run {
            self.reply(
                Reply { calls, ..Reply::new(Status::Done, account.join("\n")) },
                State::Idle,
            );
        } else if self.tasks.len() >= MAX_TASKS {
            self.tell(Status::Declined, "too_many");
        } else if asks_ahead && self.confirmer_of(&calls) == Confirmer::Speaker {
            self.ask_yes(State::ConfirmingAll(calls));
        } else if asks_ahead && has_scene {
            self.tell(Status::Declined, "scene_needs_owner");
        } else {
            self.start(calls, false);
        }
    }

    fn new_id(&mut self) -> CallId {
        self.last_id += 1;
        CallId(self.last_id)
    }

    fn start(&mut self, calls: Vec<Call>, is_confirmed: bool) {
        let Some(task) = Task::new(self.new_id(), calls, is_confirmed) else {
            return self.tell(Status::Declined, "dropped");
        };
        self.actions.push_back(task.send());
        self.state = State::Running(task.id);
        self.tasks.push(task);
    }

    fn on_finished(&mut self, id: CallId, outcome: Outcome) {
        let next_id = self.new_id();
        let Some(at) = self.tasks.iter().position(|task| task.id == id) else { return };
        let is_awaited = matches!(self.state, State::Running(awaited) if awaited == id);
        if matches!(self.state, State::Confirming(open) if open == id) {
            self.state = State::Idle;
        }
        let Some(reply) = self.tasks[at].finish(&self.catalog, outcome, next_id) else {
            self.actions.push_back(self.tasks[at].send());
            if is_awaited {
                self.state = State::Running(next_id);
            }
            return;
        };
        self.tasks.remove(at);
        if is_awaited {
            self.reply(reply, State::Idle);
        } else {
            self.reply_late(reply);
        }
    }

    /// Tells of a call that was left to run. It ends no turn.
    fn reply_late(&mut self, reply: Reply) {
        let leaves_question_open = matches!(
            self.state,
            State::Clarifying(_) | State::ConfirmingAll(_) | State::Confirming(_)
        );
        self.actions.push_back(Action::Reply(Reply {
            is_late: true,
            leaves_question_open,
            ..reply
        }));
    }

    fn on_asked(&mut self, pending: PendingCall) {
        let arguments: Option<Arguments> = serde_json::from_str(pending.arguments.get()).ok();
        let is_it = |task: &Task| {
            task.call.server == pending.server && Some(&task.call.arguments) == arguments.as_ref()
        };
        // The daemon knows a tool that the config renames by its server's own name.
        let candidates = self.tasks.iter().enumerate().filter(|(_, task)| is_it(task));
        let best =
            candidates.max_by_key(|(_, it)| (it.call.tool == pending.tool, it.pending.is_none()));
        let Some((at, task)) = best else { return };
        let confirmer = self.confirmer_of(std::slice::from_ref(&task.call));
        let task = &mut self.tasks[at];
        task.pending = Some(pending.id.clone());
        let id = task.id;
        let is_awaited = matches!(self.state, State::Running(awaited) if awaited == id);
        let values = [("call", &*task.call.to_string()), ("id", &pending.id.to_string())];
        match confirmer {
            Confirmer::Speaker if is_awaited => {
                task.call.is_unstated = pending.annotated.map_or(task.call.is_unstated, |it| !it);
                self.ask_yes(State::Confirming(id));
            }
            // The talk has moved on, so the next yes might be meant for something else.
            Confirmer::Speaker => {
                if let Some(reply) = self.cancel(id) {
                    self.reply_late(reply);
                }
            }
            Confirmer::OwnerAtShell => {
                self.actions
                    .push_back(Action::Notice(self.catalog.say("approve_at_shell", &values)));
            }
            Confirmer::Owner if is_awaited => {
                let is_spoken = self.mode.medium != Medium::Text;
                let wording = if is_spoken { "waits_for_approval" } else { "waits_for_owner" };
                let reply = task.running(self.catalog.say(wording, &values));
                self.reply(reply, State::Idle);
            }
            Confirmer::Owner => {}
        }
    }

    fn on_slow(&mut self, cause: Option<String>) {
        let State::Running(id) = self.state else { return };
        let Some(task) = self.tasks.iter().find(|task| task.id == id) else { return };
        let tells_later = self.mode.medium != Medium::Satellite;
        let wording = if tells_later { "left_running" } else { "left_running_untold" };
        let text = self.catalog.say(wording, &[("call", &task.call.to_string())]);
        let reply =
            task.running(cause.into_iter().fold(text, |text, cause| format!("{text} {cause}")));
        self.reply(reply, State::Idle);
    }

    fn cancel(&mut self, id: CallId) -> Option<Reply> {
        let task = self.tasks.remove(self.tasks.iter().position(|task| task.id == id)?);
        self.actions.push_back(Action::Cancel(id));
        Some(task.cancelled(&self.catalog))
    }

    fn cancel_and_reply(&mut self, id: CallId) {
        match self.cancel(id) {
            Some(reply) => self.reply(reply, State::Idle),
            None => self.tell(Status::Told, "nothing_running"),
        }
    }
}
