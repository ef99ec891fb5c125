//! What all requests share.

use super::argument_headers::ArgumentHeaders;
use super::conversations::Conversations;
use super::guard::Guard;
use super::parked::ParkedCalls;
use super::sessions::Sessions;
use crate::daemon::Daemon;

pub struct Front {
    pub daemon: Daemon,
    pub guard: Guard,
    pub sessions: Sessions,
    pub conversations: Conversations,
    pub parked: ParkedCalls,
    pub argument_headers: ArgumentHeaders,
}

impl Front {
    pub fn new(daemon: Daemon, guard: Guard) -> Self {
        Self {
            daemon,
            guard,
            sessions: Sessions::default(),
            conversations: Conversations::default(),
            parked: ParkedCalls::default(),
            argument_headers: ArgumentHeaders::default(),
        }
    }
}
