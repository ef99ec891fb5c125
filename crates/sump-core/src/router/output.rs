//! What the router asks the daemon to do.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use sump_wire::Kind;

use super::ids::{InstanceId, SessionId};
use super::lists::Catalog;
use crate::config::ServerConfig;
use crate::history;
use crate::supervisor::{Event, Settings, Supervisor};

#[derive(Debug)]
pub enum Output {
    /// The session has a message to take, has room again, or has ended.
    WakeSession(SessionId),
    /// Make a supervisor, and give its reports to the router.
    Create(InstanceId, Box<InstanceSpec>),
    /// Give this to the supervisor, unless [`must_drop`] says otherwise.
    ToServer(InstanceId, Event),
    /// Ask the router again how much may be read from each server.
    WakeServers,
    /// A line for the server's log.
    Note(InstanceId, String),
    /// A line for the daemon's own log.
    Say(String),
    /// Write this to the history. A confirmed call waits until the router hears that it is saved.
    Record(history::Entry),
    /// Keep a catalog on disk under this key.
    Store(String, Catalog),
}

/// All that is needed to run one instance.
#[derive(Debug)]
pub struct InstanceSpec {
    pub settings: Settings,
    pub config: Arc<ServerConfig>,
    /// The clients' working directory, unless the server is shared.
    pub directory: Option<PathBuf>,
    /// The clients' project variables, which take the place of the daemon's own.
    pub variables: BTreeMap<String, String>,
    /// Whether to open it with `initialize`, without first probing for its era.
    pub handshake_first: bool,
}

/// Whether an event is a notification that a supervisor has no room for. The router bounds the
/// calls that it sends, but nothing answers a notification, so only the supervisor's queue can tell.
pub fn must_drop(event: &Event, supervisor: &Supervisor) -> bool {
    let Event::FromClient(message, _) = event else { return false };
    message.kind() == Kind::Notification && message.cancels().is_none() && supervisor.is_full()
}
