//! Which clients may share a process: those that a server could not tell apart.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sump_wire::era::{ClientIdentity, Era};

use crate::config::ServerConfig;
use crate::router::ids::SessionId;

/// What a client said of itself, in `initialize` or in the `_meta` of a stateless request.
#[derive(Clone, Debug)]
pub struct Declared {
    pub era: Era,
    pub identity: ClientIdentity,
}

/// All that a server can see of a client.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct View {
    pub directory: Option<PathBuf>,
    pub variables: BTreeMap<String, String>,
    /// `None` for one of sump's own commands, and for a client that never introduced itself.
    pub client: Option<ClientTraits>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ClientTraits {
    /// The revision of the protocol, which also tells the era.
    pub version: String,
    /// JSON, in one spelling for all equal values.
    pub capabilities: String,
    pub roots: Roots,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Roots {
    /// The client has none, or cannot be asked ahead of a call.
    NotListed,
    /// The client has not told them yet. Until it does, it shares with nobody.
    Unknown(SessionId),
    /// The result of `roots/list`.
    Listed(Arc<str>),
}

/// Whom an instance serves.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Key {
    Shared,
    Directory(View),
    Client(SessionId, View),
}

impl Key {
    pub fn view(&self) -> Option<&View> {
        match self {
            Self::Shared => None,
            Self::Directory(view) | Self::Client(_, view) => Some(view),
        }
    }

    pub fn directory(&self) -> Option<&Path> {
        self.view()?.directory.as_deref()
    }

    pub fn roots(&self) -> Option<&Roots> {
        self.view()?.client.as_ref().map(|client| &client.roots)
    }

    /// Whether only sump's own commands and bare socket clients have used it.
    pub fn is_for_guests(&self) -> bool {
        matches!(self, Self::Directory(View { client: None, .. }))
    }

    /// Whether no client but its present one can ever share it.
    pub fn is_private(&self) -> bool {
        matches!(self, Self::Client(..)) || matches!(self.roots(), Some(Roots::Unknown(_)))
    }

    /// Whether a process that was opened for `self` would have been opened in the same way for
    /// `other`. Roots are no part of an opening.
    pub fn opens_like(&self, other: &Self) -> bool {
        self.view().map(without_roots) == other.view().map(without_roots)
    }

    /// Names the catalog of one command under this key. Should another build hash differently, that
    /// costs one start.
    pub fn catalog_name(&self, config: &ServerConfig) -> String {
        match self.roots() {
            Some(Roots::Unknown(_)) => self.opening_name(config),
            _ => name(config, self.view()),
        }
    }

    /// Names the catalog from which `initialize` is answered, before a client can tell its roots.
    pub fn opening_name(&self, config: &ServerConfig) -> String {
        name(config, self.view().map(without_roots).as_ref())
    }
}

fn without_roots(view: &View) -> View {
    let client = view.client.clone().map(|it| ClientTraits { roots: Roots::NotListed, ..it });
    View { client, ..view.clone() }
}

fn name(config: &ServerConfig, view: Option<&View>) -> String {
    let mut hasher = DefaultHasher::new();
    (format!("{:?}", config.transport), config.handshake_first, view).hash(&mut hasher);
    format!("{}-{:016x}", config.name, hasher.finish())
}
