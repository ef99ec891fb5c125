//! The router's state. Each part keeps its own tables private, and changes no other part.

pub mod budget;
pub mod calls;
pub mod catalogs;
pub mod confirmations;
mod gate;
pub mod instances;
pub mod job;
pub mod mailbox;
mod offers;
pub mod polls;
pub mod questions;
pub mod scheduler;
pub mod servers;
pub mod sessions;
pub mod sharing;
pub mod starts;
pub mod subscriptions;
pub mod tasks;
pub mod timers;

use std::collections::{BTreeMap, VecDeque};
use std::time::Instant;

use super::ids::{CallId, InstanceId, SessionId};
use super::lists::Catalog;
use super::output::Output;
use crate::bridge::{self, ShapeCache};
use crate::config::Config;

/// What the stages work on.
pub struct Parts {
    /// The time of the event that is being handled.
    pub now: Instant,
    pub servers: servers::Servers,
    pub sessions: sessions::Sessions,
    pub calls: calls::Calls,
    pub scheduler: scheduler::Scheduler,
    pub instances: instances::Instances,
    pub starts: starts::Starts,
    pub catalogs: catalogs::Catalogs,
    pub offers: offers::Offers,
    pub subscriptions: subscriptions::Subscriptions,
    pub tasks: tasks::Tasks,
    pub questions: questions::Questions,
    pub confirmations: confirmations::Confirmations,
    pub polls: polls::Polls,
    pub budget: budget::Budget,
    pub timers: timers::Timers,
    /// The replies that were fitted to a client's era in this turn.
    pub shapes: ShapeCache,
    /// During a shutdown, when live calls run out of time.
    pub closing_at: Option<Instant>,
    /// Gives a fresh secret of letters and digits.
    pub unguessable: fn() -> String,
    pub steps: VecDeque<Step>,
    pub outputs: VecDeque<Output>,
}

/// Work that a later stage leaves for an earlier one. No stage moves a call back by itself, so
/// none is entered again while it runs. The router takes the steps in order before its turn ends.
pub enum Step {
    /// Send a call down the path again, since what it waited for has come.
    Resolve(CallId),
    /// A session's bridge has something for the router.
    FromBridge(SessionId, bridge::Output),
    /// An instance has lost a session or a job, and may be of no more use.
    CloseIfUnused(InstanceId),
}

impl Parts {
    pub fn new(
        now: Instant,
        config: &Config,
        catalogs: BTreeMap<String, Catalog>,
        unguessable: fn() -> String,
    ) -> Self {
        Self {
            now,
            servers: servers::Servers::new(config),
            sessions: Default::default(),
            calls: Default::default(),
            scheduler: Default::default(),
            instances: Default::default(),
            starts: Default::default(),
            catalogs: catalogs::Catalogs::new(catalogs),
            offers: Default::default(),
            subscriptions: Default::default(),
            tasks: Default::default(),
            questions: Default::default(),
            confirmations: Default::default(),
            polls: Default::default(),
            budget: budget::Budget::new(config.defaults.max_buffered),
            timers: Default::default(),
            shapes: ShapeCache::default(),
            closing_at: None,
            unguessable,
            steps: VecDeque::new(),
            outputs: VecDeque::new(),
        }
    }
}
