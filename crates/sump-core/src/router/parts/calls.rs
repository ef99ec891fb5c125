//! The record of each call, from its arrival through all its rounds to its answer.

use std::sync::Arc;
use std::time::Instant;

use sump_wire::era::ClientIdentity;
use sump_wire::{Id, Message};

use crate::policy::{Effect, HistoryLevel};
use crate::router::id_map::IdMap;
use crate::router::ids::{CallId, InstanceId, JobId, SessionId, expected};
use crate::router::lists::Listing;
use crate::table::Table;

/// What the tables of the bridge, the router and the supervisor spend on a call, roughly.
const CALL_OVERHEAD_BYTES: usize = 1024;

pub struct Call {
    pub session: SessionId,
    /// The id under which the session's bridge knows it.
    pub number: u64,
    /// The request of its present round. Once `server` is set, it uses that server's own names.
    pub request: Message,
    pub identity: Option<Arc<ClientIdentity>>,
    pub token: Option<Id>,
    pub arrived: Instant,
    /// The server that it is for, once that is known. It never changes, so a yes cannot move.
    pub server: Option<Arc<str>>,
    /// Set once a `tools/call` has been read.
    pub tool: Option<ToolUse>,
    /// The lists that it still waits for, if it is for all servers as one and has asked for them.
    pub awaited_lists: Option<Vec<AwaitedList>>,
    /// Whether it has been given a job before. It then keeps its place, and is not refused as busy.
    pub was_admitted: bool,
    /// Whether a server has answered one of its rounds, and so may have acted on it.
    pub has_run: bool,
    /// Whether it has waited for the tools by which its client's profile may hide its server.
    pub has_waited_for_tools: bool,
    /// Whether it has added its session as a subscriber of a resource.
    pub has_subscribed: bool,
    stage: Stage,
    cost: usize,
}

/// What policy has learned about a tool call.
pub struct ToolUse {
    pub name: Arc<str>,
    /// Whether `name` may be one that the list of all servers has shortened.
    pub may_be_shortened: bool,
    pub consent: Consent,
    /// False once it has asked its client a question, since then its result is its own.
    pub may_share: bool,
    /// How often it has waited for its server's list of tools.
    pub list_waits: u8,
    pub history: HistoryLevel,
    /// `None` until policy has judged it by a list or by the config.
    pub effect: Option<Effect>,
    /// Whether the history knows that it began.
    pub is_recorded: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Consent {
    NotAsked,
    Asked,
    /// A person has said yes, and the call is in the history.
    Given,
}

#[derive(Clone, Copy, Debug)]
pub struct AwaitedList {
    pub instance: InstanceId,
    pub listing: Listing,
    pub until: Instant,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// It is passing through the stages in this turn.
    Moving,
    /// Its client has been asked for its roots, which decide the instance.
    AwaitsRoots,
    AwaitsList(InstanceId, Listing),
    /// It waits for a person's yes: it is pending.
    AwaitsYes,
    /// It has its yes, and waits for its record to reach the disk.
    AwaitsRecord,
    /// Its client has left too much unread, and must read before more answers are made for it.
    AwaitsReader,
    /// Its job waits to be sent, or was sent without a slot.
    Queued(JobId),
    /// Its job was sent, and holds a slot.
    Running(JobId),
    /// The server has asked for input, and the client has yet to give it.
    BetweenRounds,
}

impl Stage {
    /// Whether it counts towards its session's `queue_size`.
    fn is_backlog(self) -> bool {
        !matches!(self, Self::Running(_) | Self::BetweenRounds)
    }
}

impl Call {
    pub fn stage(&self) -> Stage {
        self.stage
    }

    /// For a stage that only an addressed call reaches.
    #[track_caller]
    pub fn server(&self) -> Option<&Arc<str>> {
        expected(self.server.as_ref())
    }

    /// For a stage that only a tool call reaches.
    #[track_caller]
    pub fn tool(&self) -> Option<&ToolUse> {
        expected(self.tool.as_ref())
    }

    #[track_caller]
    pub fn tool_mut(&mut self) -> Option<&mut ToolUse> {
        expected(self.tool.as_mut())
    }

    pub fn has_consent(&self) -> bool {
        self.tool.as_ref().is_some_and(|tool| tool.consent == Consent::Given)
    }
}

/// What one session's calls take up.
#[derive(Clone, Copy, Default)]
pub struct Load {
    /// How many of them have yet to get a slot.
    pub backlog: usize,
    pub bytes: usize,
}

#[derive(Default)]
struct SessionCalls {
    by_number: Table<u64, CallId>,
    load: Load,
}

#[derive(Default)]
pub struct Calls {
    calls: IdMap<CallId, Call>,
    sessions: IdMap<SessionId, SessionCalls>,
    bytes: usize,
    last_id: CallId,
}

impl Calls {
    pub fn begin(
        &mut self,
        now: Instant,
        session: SessionId,
        number: u64,
        request: Message,
        identity: Option<Arc<ClientIdentity>>,
    ) -> CallId {
        let (id, cost) = (self.last_id.advance(), request.size() + CALL_OVERHEAD_BYTES);
        let own = self.sessions.get_or_default(session);
        own.by_number.insert(number, id);
        own.load.backlog += 1;
        own.load.bytes += cost;
        self.bytes += cost;
        let call = Call {
            session,
            number,
            token: request.progress_token(),
            request,
            identity,
            arrived: now,
            server: None,
            tool: None,
            awaited_lists: None,
            was_admitted: false,
            has_run: false,
            has_waited_for_tools: false,
            has_subscribed: false,
            stage: Stage::Moving,
            cost,
        };
        self.calls.insert(id, call);
        id
    }

    /// Gives a call the request of its next round, which carries the client's input.
    pub fn begin_round(&mut self, id: CallId, request: Message) {
        let Some(call) = expected(self.calls.get_mut(id)) else { return };
        let added = (request.size() + CALL_OVERHEAD_BYTES).saturating_sub(call.cost);
        call.request = request;
        call.cost += added;
        self.bytes += added;
        self.sessions.get_or_default(call.session).load.bytes += added;
    }

    pub fn set_stage(&mut self, id: CallId, stage: Stage) {
        let Some(call) = expected(self.calls.get_mut(id)) else { return };
        let before = std::mem::replace(&mut call.stage, stage);
        if before.is_backlog() != stage.is_backlog() {
            let load = &mut self.sessions.get_or_default(call.session).load;
            load.backlog = if stage.is_backlog() { load.backlog + 1 } else { load.backlog - 1 };
        }
    }

    /// A call is settled by being taken out, so it cannot be settled twice.
    pub fn remove(&mut self, id: CallId) -> Option<Call> {
        let call = expected(self.calls.get(id))?;
        let own = expected(self.sessions.get_mut(call.session))?;
        own.by_number.remove(call.number);
        own.by_number.shrink_if_empty();
        own.load.backlog -= usize::from(call.stage.is_backlog());
        own.load.bytes -= call.cost;
        self.bytes -= call.cost;
        self.calls.remove(id)
    }

    /// All of the session's calls must have ended.
    pub fn forget_session(&mut self, session: SessionId) {
        let own = self.sessions.remove(session);
        debug_assert!(own.is_none_or(|own| own.by_number.is_empty()));
    }

    #[track_caller]
    pub fn get(&self, id: CallId) -> Option<&Call> {
        expected(self.find(id))
    }

    #[track_caller]
    pub fn get_mut(&mut self, id: CallId) -> Option<&mut Call> {
        expected(self.calls.get_mut(id))
    }

    /// `None` if the call has ended.
    pub fn find(&self, id: CallId) -> Option<&Call> {
        self.calls.get(id)
    }

    pub fn by_number(&self, session: SessionId, number: u64) -> Option<CallId> {
        self.sessions.get(session)?.by_number.get(number).copied()
    }

    /// The oldest first.
    pub fn of_session(&self, session: SessionId) -> impl Iterator<Item = (CallId, &Call)> {
        let ids = self.sessions.get(session).into_iter().flat_map(|own| own.by_number.values());
        ids.filter_map(|id| Some((*id, self.get(*id)?)))
    }

    /// Every call, in no particular order.
    pub fn all(&self) -> impl Iterator<Item = (CallId, &Call)> {
        self.calls.iter()
    }

    pub fn load(&self, session: SessionId) -> Load {
        self.sessions.get(session).map(|own| own.load).unwrap_or_default()
    }

    /// What all calls cost, in bytes.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn entries(&self) -> usize {
        self.calls.len() + self.sessions.len()
    }
}
