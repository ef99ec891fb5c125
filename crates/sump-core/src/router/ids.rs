//! The router's four kinds of id. Each is a type of its own, so that none can pass for another.

use std::fmt;

use sump_wire::Id;

use super::id_map::Numbered;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u64);

        impl $name {
            /// Uses `self` as a counter, and gives an id that is larger than all earlier ones.
            pub(super) fn advance(&mut self) -> Self {
                self.0 += 1;
                *self
            }
        }

        impl Numbered for $name {
            fn number(self) -> u64 {
                self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(out)
            }
        }
    };
}

id! {
    /// One client, as the daemon knows it.
    SessionId
}
id! {
    /// One supervisor of a server.
    InstanceId
}
id! {
    /// One request of a client, from its arrival to its answer.
    CallId
}
id! {
    /// One request to an instance. The supervisor sees it as the request's id and progress token.
    JobId
}

impl SessionId {
    /// The owner of the jobs that the router makes for itself. No client has this id.
    pub(super) const ROUTER: Self = Self(0);
}

impl JobId {
    /// The job that a supervisor means by a request's id or progress token.
    pub(super) fn from_wire(id: &Id) -> Option<Self> {
        id.number().map(Self)
    }
}

/// Marks a look-up that cannot fail. A debug build, and so the simulator, stops if it does. A
/// release build skips the step, since one lost call is better than a dead daemon.
#[track_caller]
pub(super) fn expected<T>(found: Option<T>) -> Option<T> {
    debug_assert!(found.is_some(), "the router has lost track of an id");
    found
}

/// What a stage returns, so that it can use `?` on its look-ups. `None` means that it stopped early:
/// either what it was about has gone, or a look-up that is [`expected`] to succeed has failed.
pub(super) type Done = Option<()>;
