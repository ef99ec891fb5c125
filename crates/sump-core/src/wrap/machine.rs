//! The path of a tool call through `wrap`.

use std::collections::VecDeque;
use std::time::Instant;

use sump_wire::era::{Era, with_list_changed};
use sump_wire::{Id, Kind, Message, code, raw};

use super::client::Client;
use super::interface::{Action, Settings};
use super::pending::{PendingCall, PendingCalls, Stage};
use super::records::OpenRecords;
use super::rounds::{ConfirmedCall, Rounds};
use super::tools::Tools;
use crate::failure::{Failure, FailureKind};
use crate::history::{Call, End, Entry, Outcome, RecordId, SAVE_TIMEOUT, Saved};
use crate::policy::{BadCall, Effect, HistoryLevel, Question, ToolCall, is_yes, refusal};
use crate::supervisor::{CallOptions, Event, Report};

/// The key of the question in `inputRequests`, and of its answer in `inputResponses`.
const INPUT_KEY: &str = "sump-confirm";

/// A server may run a call that has no id, or ignore the case of a method. So a call is known by
/// its method alone, in any case.
fn is_tool_call(message: &Message) -> bool {
    message.method() == "tools/call" || message.method().eq_ignore_ascii_case("tools/call")
}

pub struct WrapPolicy {
    settings: Settings,
    client: Client,
    tools: Tools,
    pending: PendingCalls,
    rounds: Rounds,
    open: OpenRecords,
    last_record: u64,
    /// The id of the `initialize` that a watched server has yet to answer.
    watched_opening: Option<Id>,
    /// The client's input has ended, and the supervisor is told so after the last confirmed call.
    holds_end_of_input: bool,
    actions: VecDeque<Action>,
}

impl WrapPolicy {
    pub fn new(settings: Settings) -> Self {
        Self {
            client: Client::new(),
            tools: Tools::new(&settings.rules),
            pending: PendingCalls::default(),
            rounds: Rounds::new(settings.unguessable),
            open: OpenRecords::default(),
            last_record: 0,
            watched_opening: None,
            holds_end_of_input: false,
            actions: VecDeque::new(),
            settings,
        }
    }

    pub fn next_action(&mut self) -> Option<Action> {
        self.actions.pop_front()
    }

    /// When [`Self::on_tick`] is next due.
    pub fn wake_at(&self) -> Option<Instant> {
        self.pending.next_deadline()
    }

    /// Whether the answer to a question may be somewhere in the client's input.
    pub fn awaits_client(&self) -> bool {
        self.pending.any(|call| matches!(call.stage, Stage::Asked(_)))
    }

    /// Takes an event that is meant for the supervisor.
    pub fn on_event(&mut self, now: Instant, event: Event) {
        match event {
            Event::FromClient(message, _) => self.on_client_message(now, message),
            Event::InputEnded => {
                self.stop_pending(|call| call.stage != Stage::Saving);
                self.holds_end_of_input = true;
                self.pass_end_of_input();
            }
            Event::Close => {
                self.stop_pending(|_| true);
                self.holds_end_of_input = false;
                self.actions.push_back(Action::ToSupervisor(event));
            }
            _ => self.actions.push_back(Action::ToSupervisor(event)),
        }
    }

    /// Takes a report of the supervisor's, and gives it as the client may have it.
    pub fn on_report(&mut self, now: Instant, report: Report) -> Report {
        match report {
            Report::Answer { reply, took } => {
                return Report::Answer { reply: self.on_answer(now, reply), took };
            }
            Report::Failed(ref id, ref failure) => {
                if let Some((record, _)) = self.open.take(id) {
                    self.end(End::failed(record, self.level(), failure));
                }
            }
            Report::Released(ref id) => _ = self.tools.stop_awaiting(id),
            Report::Message(ref message) => {
                if message.method() == "notifications/tools/list_changed" {
                    self.tools.forget();
                }
            }
            Report::LateReply
            | Report::Ready(_)
            | Report::Down
            | Report::Unavailable(_)
            | Report::Closed => {}
        }
        report
    }

    /// Records a request that was refused for lack of room, before it came here.
    pub fn on_refused(&mut self, request: &Message, failure: &Failure) {
        if is_tool_call(request) {
            let record = self.begin_unread(request);
            self.end(End::failed(record, self.level(), failure));
        }
    }

    pub fn on_saved(&mut self, Saved { id, outcome }: Saved) {
        if let Some(call) = self.pending.take(|it| it.record.id == id && it.stage == Stage::Saving)
        {
            match outcome {
                Ok(()) => self.send_confirmed(call),
                Err(problem) => {
                    self.fail(call, refusal::not_recorded(&self.settings.server, &problem))
                }
            }
            self.pass_end_of_input();
        }
    }

    pub fn on_tick(&mut self, now: Instant) {
        while let Some(call) = self.pending.take(|call| call.deadline <= now) {
            let Settings { server, limits, .. } = &self.settings;
            if let Stage::AwaitsRetry(state) = &call.stage {
                self.rounds.remember_timeout(limits, state.clone());
            }
            let failure = if call.stage == Stage::Saving {
                refusal::not_recorded(server, "the disk did not take it in time")
            } else {
                refusal::timed_out(server, &call.record.tool, limits.confirm_timeout)
            };
            self.fail(call, failure);
        }
        self.pass_end_of_input();
    }

    fn on_client_message(&mut self, now: Instant, message: Message) {
        if is_tool_call(&message) {
            return match message.id().cloned() {
                Some(id) => self.on_call(now, id, message),
                None => self.on_call_without_id(&message),
            };
        }
        // An answer that comes after the deadline must not find its call, even if the tick is late.
        self.on_tick(now);
        match (message.kind(), message.id(), message.method()) {
            (Kind::Response, Some(id), _) => {
                let asked = Stage::Asked(id.clone().normalized());
                if let Some(call) = self.pending.take(|call| call.stage == asked) {
                    return self.on_question_answered(now, call, &message);
                }
            }
            (Kind::Request, Some(id), "tools/list") => self.tools.await_list(id),
            (Kind::Request, id, "initialize") => {
                self.client.on_initialize(&message);
                self.watched_opening = id.filter(|_| self.settings.is_watched).cloned();
            }
            _ => {}
        }
        if let Some(id) = message.cancels() {
            if let Some(call) = self.pending.take(|call| call.awaited_id() == Some(&id)) {
                self.withdraw_question(&call);
                return self.end(End::cancelled(call.record.id));
            }
            if let Some((record, _)) = self.open.take(&id) {
                self.end(End::cancelled(record));
            }
        }
        self.forward(message);
    }

    /// Nobody could be asked about such a call, or told what became of it.
    fn on_call_without_id(&mut self, message: &Message) {
        let record = self.begin_unread(message);
        self.end(End::denied(record));
        self.actions.push_back(Action::Note("dropped a tools/call that had no id".into()));
    }

    fn on_call(&mut self, now: Instant, id: Id, request: Message) {
        let restricts = self.settings.rules.restricts_calls();
        if !restricts && self.level() == HistoryLevel::Off {
            return self.forward(request);
        }
        let call = match ToolCall::of(&request) {
            Ok(call) => call,
            Err(bad) => {
                let record = self.begin_unread(&request);
                if restricts {
                    return self.reject(&request, record, &bad);
                }
                return self.send(request, record, None);
            }
        };
        let state = call.request_state.and_then(raw::string);
        if let Some(state) = state.filter(|state| self.rounds.is_own(state)) {
            return self.on_retry(now, &id, &request, &call, &state);
        }
        let record = self.begin(&request, &call.name);
        if !self.tools.offers(&call.name) {
            self.end(End::denied(record.id));
            self.tell(refusal::hidden(&self.settings.server, refusal::BY_ALLOW_OR_DENY, &request));
        } else if !self.needs_yes(&record) {
            self.open.add(id, record.id, None);
            let relies_on_list = self.settings.rules.confirm.covers(Effect::Destructive);
            let options = CallOptions { relies_on_list, ..CallOptions::default() };
            self.actions.push_back(Action::ToSupervisor(Event::FromClient(request, options)));
        } else if let Err(bad) = call.check_arguments() {
            self.reject(&request, record.id, &bad);
        } else {
            self.ask(now, &request, &call, record);
        }
    }

    fn ask(&mut self, now: Instant, request: &Message, call: &ToolCall<'_>, record: Call) {
        let (server, arguments) = (self.settings.server.clone(), call.canonical_arguments());
        if !self.client.can_be_asked_about(request) {
            return self.refuse(request.id(), record.id, refusal::cannot_ask(&server, &call.name));
        }
        let is_same =
            |it: &PendingCall| it.stage != Stage::Saving && it.is_same_as(&call.name, &arguments);
        if let Some(older) = self.pending.take(is_same) {
            self.fail(older, refusal::replaced(&server, &call.name));
        }
        if self.pending.is_full(&self.settings.limits) {
            return self.refuse(request.id(), record.id, refusal::too_many(&server));
        }
        let (params, state) = (self.question(call, &record), self.rounds.new_state());
        let stage = match Era::of_request(request) {
            Era::Handshake => {
                // The supervisor numbers the server's own requests, so no id of theirs is a string.
                let id = Id::from_text(&state);
                self.tell(Message::request(id.clone(), "elicitation/create", &params));
                Stage::Asked(id)
            }
            Era::Stateless => {
                let question = format!(r#"{{"method":"elicitation/create","params":{params}}}"#);
                self.tell(request.answer(&format!(
                    r#"{{"resultType":"input_required","inputRequests":{{"{INPUT_KEY}":{question}}},"requestState":"{state}"}}"#
                )));
                Stage::AwaitsRetry(state)
            }
        };
        let deadline = now + self.settings.limits.confirm_timeout;
        self.pending.add(PendingCall {
            request: request.clone(),
            record,
            arguments,
            stage,
            deadline,
        });
    }

    /// The params of the elicitation.
    fn question(&mut self, call: &ToolCall<'_>, record: &Call) -> String {
        let Settings { server, arguments_folder, unguessable, .. } = &self.settings;
        let path = format!("{arguments_folder}/{}.json", unguessable());
        let question = Question {
            client: &record.client,
            server,
            tool: &call.name,
            arguments: call.arguments,
            effect: record.effect.unwrap_or(Effect::Destructive),
            whole_at: &path,
        };
        let params = question.params();
        if question.is_cut() {
            let json = call.arguments.to_owned();
            self.actions.push_back(Action::WriteArguments { id: record.id, path, json });
        }
        params
    }

    fn on_question_answered(&mut self, now: Instant, call: PendingCall, answer: &Message) {
        self.actions.push_back(Action::RemoveArguments(call.record.id));
        let (server, tool) = (&self.settings.server, &call.record.tool);
        if answer.is_error() {
            self.refuse(call.request.id(), call.record.id, refusal::cannot_ask(server, tool));
        } else if is_yes(answer.body()) {
            self.save(now, call);
        } else {
            self.refuse(call.request.id(), call.record.id, refusal::refused(server, tool));
        }
    }

    /// A stateless client is back with a state that it got from here.
    fn on_retry(
        &mut self,
        now: Instant,
        id: &Id,
        retry: &Message,
        call: &ToolCall<'_>,
        state: &str,
    ) {
        self.on_tick(now);
        let (arguments, asked) = (call.canonical_arguments(), Stage::AwaitsRetry(state.into()));
        if let Some(mut pending) =
            self.pending.take(|it| it.stage == asked && it.is_same_as(&call.name, &arguments))
        {
            // What runs is the request that was shown. The retry gives only its id and its `_meta`.
            let shown = pending.request.with(&["_meta"], retry.all_meta().unwrap_or("{}"));
            pending.request = shown.with_id(id.clone());
            let answer = call.input_responses.and_then(|all| raw::get(all, &[INPUT_KEY]));
            self.on_question_answered(now, pending, &retry.answer(answer.unwrap_or("{}")));
        } else if self.rounds.has_timed_out(state) {
            let Settings { server, limits, .. } = &self.settings;
            self.tell(
                refusal::timed_out(server, &call.name, limits.confirm_timeout).reply(Some(id)),
            );
        } else if let Some(round) = self.rounds.take_next(now, state, &call.name, &arguments) {
            let (request, record) = (round.restore(retry), self.begin(retry, &call.name));
            self.save(now, PendingCall { request, record, arguments, stage: asked, deadline: now });
        } else {
            let problem = "this requestState has expired, was already used, or is another call's";
            let error = Message::error(Some(id), code::INVALID_PARAMS, problem, None);
            let record = self.begin(retry, &call.name);
            self.end(End::answered(record.id, self.level(), &error));
            self.tell(error);
        }
    }

    /// A confirmed call is in the history before it is sent.
    fn save(&mut self, now: Instant, call: PendingCall) {
        if self.level() == HistoryLevel::Off {
            return self.send_confirmed(call);
        }
        self.actions.push_back(Action::Record(Entry::Confirmed(call.record.clone())));
        self.pending.add(PendingCall {
            stage: Stage::Saving,
            deadline: now + SAVE_TIMEOUT,
            ..call
        });
    }

    fn send_confirmed(&mut self, PendingCall { request, record, arguments, .. }: PendingCall) {
        let has_rounds = Era::of_request(&request) == Era::Stateless;
        let confirmed = has_rounds.then_some(ConfirmedCall { tool: record.tool, arguments });
        self.send(request, record.id, confirmed);
    }

    fn send(&mut self, request: Message, record: RecordId, confirmed: Option<ConfirmedCall>) {
        if let Some(id) = request.id() {
            self.open.add(id.clone(), record, confirmed);
        }
        self.forward(request);
    }

    fn on_answer(&mut self, now: Instant, mut reply: Message) -> Message {
        let Some(id) = reply.id().cloned() else { return reply };
        if self.tools.stop_awaiting(&id) {
            reply = self.tools.on_list(reply);
            self.actions.extend(self.tools.take_warnings(&reply).into_iter().map(Action::Note));
        } else if let Some((record, confirmed)) = self.open.take(&id) {
            let end = End::answered(record, self.level(), &reply);
            if let Some(call) = confirmed.filter(|_| end.outcome == Outcome::InputRequired) {
                reply = self.rounds.allow_next(now, &self.settings.limits, *call, &reply);
            }
            self.end(end);
        } else if self.watched_opening.take_if(|it| *it == id).is_some() && !reply.is_error() {
            reply = Message::result(&id, &with_list_changed(reply.body().to_owned()));
        }
        reply
    }

    fn stop_pending(&mut self, is_it: impl Fn(&PendingCall) -> bool) {
        while let Some(call) = self.pending.take(&is_it) {
            let cause =
                "the call was not sent, since the conversation ended before its confirmation";
            self.fail(call, Failure::new(FailureKind::Stopped, &self.settings.server, cause));
        }
    }

    fn pass_end_of_input(&mut self) {
        if self.holds_end_of_input && !self.pending.any(|_| true) {
            self.holds_end_of_input = false;
            self.actions.push_back(Action::ToSupervisor(Event::InputEnded));
        }
    }

    /// Ends a pending call that nobody has answered.
    fn fail(&mut self, call: PendingCall, failure: Failure) {
        self.withdraw_question(&call);
        self.refuse(call.awaited_id(), call.record.id, failure);
    }

    fn withdraw_question(&mut self, call: &PendingCall) {
        if let Stage::Asked(id) = &call.stage {
            self.tell(Message::cancellation(id, "the call no longer waits for an answer"));
        }
        self.actions.push_back(Action::RemoveArguments(call.record.id));
    }

    fn refuse(&mut self, id: Option<&Id>, record: RecordId, failure: Failure) {
        self.end(End::failed(record, self.level(), &failure));
        if let Some(id) = id {
            self.actions.push_back(Action::ToClient(Report::Failed(id.clone(), failure.into())));
        }
    }

    fn reject(&mut self, request: &Message, record: RecordId, bad: &BadCall) {
        let error = bad.reply(request);
        self.end(End::answered(record, self.level(), &error));
        self.tell(error);
    }

    /// For a call that may not even name a tool.
    fn begin_unread(&mut self, request: &Message) -> RecordId {
        self.begin(request, &request.get_str(&["name"]).unwrap_or_default()).id
    }

    fn begin(&mut self, request: &Message, tool: &str) -> Call {
        self.last_record += 1;
        let (client, (tool, effect)) = (self.client.name_in(request), self.tools.look_up(tool));
        let record =
            Call::new(RecordId(self.last_record), client, self.settings.server.clone(), tool);
        let record = Call { effect, ..record };
        let needs_yes = self.needs_yes(&record) && self.tools.offers(&record.tool);
        let record = record.keep_arguments(self.level(), needs_yes, request);
        if self.level() != HistoryLevel::Off {
            self.actions.push_back(Action::Record(Entry::Began(record.clone())));
        }
        record
    }

    fn end(&mut self, end: End) {
        if self.level() != HistoryLevel::Off {
            self.actions.push_back(Action::Record(Entry::Ended(end)));
        }
    }

    fn needs_yes(&self, record: &Call) -> bool {
        self.settings.rules.confirm.covers(record.effect.unwrap_or(Effect::Destructive))
    }

    fn level(&self) -> HistoryLevel {
        self.settings.rules.history
    }

    fn forward(&mut self, message: Message) {
        let event = Event::FromClient(message, CallOptions::default());
        self.actions.push_back(Action::ToSupervisor(event));
    }

    fn tell(&mut self, message: Message) {
        self.actions.push_back(Action::ToClient(Report::Message(message)));
    }
}
