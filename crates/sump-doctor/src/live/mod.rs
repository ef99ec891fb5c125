//! Takes a snapshot of the running system.

mod pipes;
mod processes;
mod rescue;
mod table;

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

pub use rescue::{Drain, enlarge};

use self::pipes::PipeMonitor;
use self::processes::ProcessMonitor;
use self::table::{Object, ProcessTable};
use crate::snapshot::{self, Process, Snapshot};
use crate::sys::{linux, procfs};
use crate::{Error, Target, findings, sock_diag};

/// How long the target is watched, unless a pipe stands still.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// The time between two readings of the fill levels.
const TICK: Duration = Duration::from_millis(125);

/// Watches the target for half a second. If a pipe stood still, and its reader might yet wake, it
/// goes on until that pipe is read or `patience` has passed.
pub fn capture(target: &Target, patience: Duration) -> Result<Snapshot, Error> {
    let table = ProcessTable::take()?;
    let targets = table.find(target)?;
    let mut watch = Watch::start(&table, &targets);
    let asked = if *target == Target::Mine { Vec::new() } else { targets };

    watch.until(FIRST_PAUSE.min(patience), |_| true);
    let mut snapshot = watch.snapshot(&asked);
    loop {
        let mut undecided = findings::pipes_to_watch_longer(&snapshot, patience);
        undecided.retain(|_, time| time.as_millis() > snapshot.watched_ms.into());
        let Some(&end) = undecided.values().max() else { break };
        watch.until(end, |index| undecided.contains_key(&index));
        snapshot = watch.snapshot(&asked);
    }
    if let [pid] = asked[..]
        && snapshot.processes.iter().all(|process| process.pid != pid)
    {
        return Err(Error::NotFound(format!("process {pid} ended while it was examined")));
    }
    // This comes last, because inotify reports a peek at a pipe as a read of it.
    for index in findings::frozen_pipes(&snapshot) {
        let pipe = &mut snapshot.pipes[index];
        pipe.holds_protocol = pipe.is_log().then(|| pipes::holds_protocol(pipe)).flatten();
    }
    Ok(snapshot)
}

struct Watch<'a> {
    table: &'a ProcessTable,
    scope: BTreeSet<u32>,
    processes: Vec<ProcessMonitor>,
    monitors: Vec<PipeMonitor>,
    reads: linux::Reads,
    started: Instant,
}

impl<'a> Watch<'a> {
    fn start(table: &'a ProcessTable, targets: &[u32]) -> Self {
        let scope = table.joined_to(targets);
        let reads = linux::Reads::new();
        // The pipes are watched first. Otherwise a thread that read its pipe between the two starts
        // would seem to have read something else, and so not to be that pipe's reader.
        let monitors = pipes::monitors(table, &scope, &reads);
        let processes = scope.iter().map(|&pid| ProcessMonitor::start(pid)).collect();
        Self { table, scope, processes, monitors, reads, started: Instant::now() }
    }

    /// Reads the chosen monitors until the time is up. Past the first pause, it stops once none of
    /// them holds unread bytes.
    fn until(&mut self, end: Duration, chosen: impl Fn(usize) -> bool) {
        while let Some(left) = end.checked_sub(self.started.elapsed()) {
            std::thread::sleep(left.min(TICK));
            let sockets = linux::sockets(sock_diag::UNIX).unwrap_or_default();
            let mut waiting = false;
            for (_, monitor) in
                self.monitors.iter_mut().enumerate().filter(|(index, _)| chosen(*index))
            {
                monitor.measure(&sockets);
                waiting |= monitor.holds_bytes() && !monitor.was_notified(&mut self.reads);
            }
            if !waiting && end > FIRST_PAUSE {
                return;
            }
        }
    }

    fn snapshot(&mut self, targets: &[u32]) -> Snapshot {
        let watched_ms = self.started.elapsed().as_millis() as u64;
        let sockets = table::sockets();
        self.monitors.iter_mut().for_each(|monitor| monitor.measure(&sockets));
        let mut commands = HashMap::new();
        let processes: Vec<Process> = self
            .processes
            .iter_mut()
            .filter_map(|it| it.sample(self.table, &sockets, &mut commands))
            .collect();
        let by_pid = processes.iter().map(|process| (process.pid, process)).collect();
        let watches = pipes::watches(self.table, &self.scope);
        let pipes = self
            .monitors
            .iter_mut()
            .map(|it| it.sample(&by_pid, &watches, &mut self.reads))
            .collect();
        let mut unseen = self.unseen_sockets(targets);
        let sockets_hidden = !unseen.is_empty();
        unseen.extend(self.denials());
        Snapshot {
            version: snapshot::VERSION,
            targets: targets.to_vec(),
            watched_ms,
            processes,
            pipes,
            unseen,
            sockets_hidden,
        }
    }

    fn denials(&self) -> Vec<String> {
        let mut unseen = Vec::new();
        if procfs::is_hidden(1) {
            unseen.push("/proc hides other users' processes (hidepid); try sudo".to_owned());
        }
        if self.processes.iter().any(|process| process.denies_calls) {
            unseen.push("/proc/PID/syscall is denied, so what a thread waits on is inferred from `wchan` and the pipes' levels".to_owned());
        }
        let denied = self.monitors.iter().filter(|monitor| monitor.denied).count();
        if denied > 0 {
            unseen.push(format!(
                "{denied} of the pipes were made by another user, so their levels are unknown"
            ));
        }
        unseen
    }

    fn unseen_sockets(&self, targets: &[u32]) -> Vec<String> {
        let mut unseen = Vec::new();
        let own_network = procfs::link(std::process::id(), "ns/net").ok();
        for &pid in targets {
            let entry = &self.table.processes[&pid];
            let mut objects = entry.objects.iter().flatten();
            let has_sockets = objects.any(|(_, object)| matches!(object, Object::Socket(_)));
            if has_sockets && procfs::link(entry.proc_id, "ns/net").ok() != own_network {
                unseen.push(format!("the sockets of {pid} are in another network namespace; try `nsenter -t {pid} -n sump doctor {pid}`"));
            } else if has_sockets && linux::sockets(sock_diag::UNIX).is_err() {
                unseen.push(format!(
                    "the kernel does not describe the Unix sockets of {pid} (module unix_diag)"
                ));
            }
        }
        unseen
    }
}
