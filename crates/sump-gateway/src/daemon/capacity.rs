//! How many connections fit, so that descriptors never run out.

use crate::config::Config;

/// For listeners, the runtime, files, and the pipes of a process that is being started.
const OWN_DESCRIPTORS: usize = 36;
/// Three pipes, the read end of stdin, the drain's two, the watchdog's one and the log.
const DESCRIPTORS_PER_SERVER: usize = 8;

pub(super) struct Capacity {
    pub descriptor_limit: usize,
    pub connections: usize,
}

impl Capacity {
    /// How many connections past the limit may wait to be refused, or to ask for the status.
    pub fn lobby_size(&self) -> usize {
        (self.descriptor_limit / 16).clamp(2, 64)
    }

    pub fn max_connections(&self, config: &Config, instances: usize) -> usize {
        let servers = config.servers.len().max(instances);
        let kept = OWN_DESCRIPTORS + self.lobby_size() + servers * DESCRIPTORS_PER_SERVER;
        self.descriptor_limit.saturating_sub(kept).clamp(1, config.daemon.max_connections)
    }
}
