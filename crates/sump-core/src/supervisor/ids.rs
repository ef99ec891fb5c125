//! The ids that the supervisor gives out. They rise, and none is used twice.

use std::fmt;

use sump_wire::Id;

/// The id under which a request travels to the server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct WireId(u64);

/// The id under which a request of the server's travels to the client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct AskId(u64);

#[derive(Default)]
pub(super) struct Ids {
    last: u64,
}

impl Ids {
    pub fn next_wire_id(&mut self) -> WireId {
        self.last += 1;
        WireId(self.last)
    }

    pub fn next_ask_id(&mut self) -> AskId {
        self.last += 1;
        AskId(self.last)
    }

    /// The id that a server means by `id`, if that was ever given out. Some servers send 7 back as
    /// `"7"` or `7.0`, which the official clients accept too.
    pub fn known(&self, id: &Id) -> Option<WireId> {
        let number = match id {
            Id::Number(number) => *number,
            Id::Spelled(json) => json.trim_matches('"').trim_end_matches(".0").parse().ok()?,
        };
        (1..=self.last).contains(&number).then_some(WireId(number))
    }
}

impl AskId {
    pub fn of(id: &Id) -> Option<Self> {
        id.number().map(Self)
    }
}

impl From<WireId> for Id {
    fn from(id: WireId) -> Self {
        Self::Number(id.0)
    }
}

impl From<AskId> for Id {
    fn from(id: AskId) -> Self {
        Self::Number(id.0)
    }
}

impl fmt::Display for WireId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
