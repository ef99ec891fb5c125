//! How many connections fit, so that descriptors never run out.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sump_client::{Failure, FailureKind};

use super::Daemon;
use super::hub::Hub;

/// For listeners, the runtime, files, and the pipes of a process that is being started.
const OWN_DESCRIPTORS: usize = 32;
/// Three pipes, the read end of stdin, the drain's two, the watchdog's one and the log.
const DESCRIPTORS_PER_SERVER: usize = 8;

/// Servers inherit the limit, and some close every descriptor up to it when they start.
const HIGHEST_LIMIT: u64 = 65_536;

/// Raises the limit on descriptors as far as is allowed and of use, and gives it.
pub(super) fn raise_descriptor_limit() -> usize {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    // macOS says that there is no maximum, and refuses more than 10,240.
    for wish in [maximum.unwrap_or(u64::MAX).min(HIGHEST_LIMIT), 10_240] {
        let raised = Rlimit { current: Some(wish), maximum };
        if current.is_none_or(|current| wish <= current)
            || setrlimit(Resource::Nofile, raised).is_ok()
        {
            break;
        }
    }
    getrlimit(Resource::Nofile)
        .current
        .and_then(|limit| limit.try_into().ok())
        .unwrap_or(usize::MAX)
}

/// Linux stalls a process that has threads for some 10 ms whenever its table of descriptors doubles.
/// So the table is given its usual size before the first thread.
pub(super) fn grow_descriptor_table(limit: usize) {
    let highest = i32::try_from(limit.min(4096)).unwrap_or_default() - 1;
    drop(rustix::io::fcntl_dupfd_cloexec(std::io::stderr(), highest));
}

impl Hub {
    /// How many connections past the limit may wait to be refused, or to ask for the status.
    fn lobby_size(&self) -> usize {
        (self.descriptor_limit / 16).clamp(2, 64)
    }

    pub(super) fn max_connections(&self) -> usize {
        let servers = self.config.servers.len().max(self.running.len());
        let kept = OWN_DESCRIPTORS + self.lobby_size() + servers * DESCRIPTORS_PER_SERVER;
        self.descriptor_limit.saturating_sub(kept).clamp(1, self.config.daemon.max_connections)
    }
}

/// One of `max_connections`, given back when it is dropped.
pub struct Ticket(Daemon);

impl Drop for Ticket {
    fn drop(&mut self) {
        self.0.hub().connections -= 1;
    }
}

impl Daemon {
    /// Counts a connection, unless there are too many.
    pub fn admit(&self) -> Result<Ticket, Failure> {
        let hub = &mut *self.hub();
        if hub.connections >= hub.max_connections() {
            let cause =
                format!("the daemon has its limit of {} connections", hub.max_connections());
            let busy = Failure::new(FailureKind::Busy, &"sump".into(), cause);
            return Err(busy.advise("Try again later, or raise max_connections. See: sump status"));
        }
        hub.connections += 1;
        Ok(Ticket(self.clone()))
    }

    pub(crate) fn max_connections(&self) -> usize {
        self.hub().max_connections()
    }

    pub(crate) fn lobby_size(&self) -> usize {
        self.hub().lobby_size()
    }
}
