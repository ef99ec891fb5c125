//! The limit on this process's descriptors.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Servers inherit the limit, and some close every descriptor up to it when they start.
const HIGHEST_LIMIT: u64 = 65_536;

/// Raises the limit on descriptors as far as is allowed and of use, and gives it.
pub fn raise_descriptor_limit() -> usize {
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
pub fn grow_descriptor_table(limit: usize) {
    let highest = i32::try_from(limit.min(4096)).unwrap_or_default() - 1;
    drop(rustix::io::fcntl_dupfd_cloexec(std::io::stderr(), highest));
}
