//! Keeps ended processes from staying as zombies where no init process would reap them.

use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};

use crate::sys::child;

/// Other parts of the program wait for the children that they started. A zombie that is still there
/// after this long belongs to none of them.
const GRACE: Duration = Duration::from_secs(1);

/// Only a process that is stuck in the kernel takes longer to die of SIGKILL.
const EXIT_TIMEOUT: Duration = Duration::from_millis(200);

/// As a container's first process, or as a subreaper, a program inherits the orphans of all its
/// descendants. This reaps them for ever. Anywhere else it returns at once.
pub async fn reap_orphans() {
    if !child::adopts_orphans() {
        return;
    }
    let Ok(mut child_exits) = signal(SignalKind::child()) else { return };
    loop {
        let (sender, found) = tokio::sync::oneshot::channel();
        let search = crate::sys::thread::small_thread("sump-orphans");
        let searched = search.spawn(move || sender.send(child::zombies())).is_ok();
        // Zombies may have used up the limit on processes, so that no thread can be had.
        let zombies = if searched { found.await.unwrap_or_default() } else { child::zombies() };
        tokio::time::sleep(GRACE).await;
        zombies.into_iter().for_each(child::reap_if_unowned);
        child_exits.recv().await;
    }
}

/// Gives the servers and watchdogs that were killed a moment to be reaped, before the program exits.
pub fn wait_for_ended_processes() {
    child::wait_until_all_reaped(EXIT_TIMEOUT);
}
