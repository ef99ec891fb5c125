//! Who a client is, as its front tells the router.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Clone, Debug, Default)]
pub struct Origin {
    /// What status and errors call it, such as `pid 812`.
    pub label: Arc<str>,
    /// The one server that it uses, under that server's own names. `None` is all as one.
    pub server: Option<Arc<str>>,
    /// The only servers that all as one holds for it. `None` is every server.
    pub servers: Option<Vec<Arc<str>>>,
    pub directory: Option<Directory>,
    /// Its environment, from which each server gets the project variables.
    pub env: BTreeMap<String, String>,
    /// The name of its profile in the config.
    pub profile: Option<Arc<str>>,
    /// It is one of sump's own commands, which joins any process in its directory, and asks for a
    /// yes at its own terminal.
    pub is_guest: bool,
    pub is_assistant: bool,
    /// It holds a profile's token, so its word is never a yes.
    pub holds_profile_token: bool,
}

impl Origin {
    /// The holder of a profile's token is not the owner, and nor is whoever speaks to an assistant
    /// that is bound to a profile. A log may tell of other people's calls.
    pub(super) fn may_read_logs(&self) -> bool {
        !(self.holds_profile_token || (self.is_assistant && self.profile.is_some()))
    }
}

/// A client's working directory.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Directory {
    pub path: PathBuf,
    /// Differs between a folder and one that was made in its place, if the front could tell.
    pub fingerprint: Option<u64>,
}

/// A client named a server or a profile that it cannot have.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no {kind} {name:?}{}", alternatives(.known))]
pub struct UnknownName {
    kind: &'static str,
    name: String,
    known: Vec<String>,
}

impl UnknownName {
    pub(super) fn new<'a>(
        kind: &'static str,
        name: &str,
        known: impl Iterator<Item = &'a str>,
    ) -> Self {
        let name = sump_wire::text::cut(name, 80).into_owned();
        Self { kind, name, known: known.map(str::to_owned).collect() }
    }
}

fn alternatives(known: &[String]) -> String {
    if known.is_empty() {
        return ": the config has none".into();
    }
    format!("; there are: {}", known.join(", "))
}
