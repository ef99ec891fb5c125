//! Takes a snapshot of the running system.

mod census;
mod kernel;
mod pipes;
mod processes;
mod rescue;

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

pub use rescue::{Drain, enlarge};

use self::census::{Census, Object};
use self::pipes::Gauge;
use self::processes::Watched;
use crate::snapshot::{self, Process, Snapshot};
use crate::{Error, Target, findings, procfs, sock_diag};

/// The whole look, unless a pipe stands still.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
/// Between two readings of the fill levels.
const TICK: Duration = Duration::from_millis(125);

/// Watches the target for half a second. If a pipe stood still, and its reader might yet wake, it
/// goes on until that pipe is read or `patience` has passed.
pub fn capture(target: &Target, patience: Duration) -> Result<Snapshot, Error> {
    let census = Census::take()?;
    let targets = census.find(target)?;
    let mut watch = Watch::start(&census, &targets);
    let asked = if *target == Target::Mine { Vec::new() } else { targets };

    watch.until(FIRST_PAUSE.min(patience), |_| true);
    let mut snapshot = watch.snapshot(&asked);
    loop {
        let mut doubtful = findings::doubtful_pipes(&snapshot, patience);
        doubtful.retain(|_, time| time.as_millis() > snapshot.watched_ms.into());
        let Some(&end) = doubtful.values().max() else { break };
        watch.until(end, |index| doubtful.contains_key(&index));
        snapshot = watch.snapshot(&asked);
    }
    if let [pid] = asked[..]
        && snapshot.processes.iter().all(|process| process.pid != pid)
    {
        return Err(Error::NotFound(format!("process {pid} ended while it was examined")));
    }
    // Last, because a peek looks like a read.
    for index in findings::frozen_pipes(&snapshot) {
        let pipe = &mut snapshot.pipes[index];
        pipe.holds_protocol = pipe.is_log().then(|| pipes::holds_protocol(pipe)).flatten();
    }
    Ok(snapshot)
}

struct Watch<'a> {
    census: &'a Census,
    scope: BTreeSet<u32>,
    processes: Vec<Watched>,
    gauges: Vec<Gauge>,
    reads: kernel::Reads,
    started: Instant,
}

impl<'a> Watch<'a> {
    fn start(census: &'a Census, targets: &[u32]) -> Self {
        let scope = census.joined_to(targets);
        let processes = scope.iter().map(|&pid| Watched::start(pid)).collect();
        let reads = kernel::Reads::new();
        let gauges = pipes::gauges(census, &scope, &reads);
        Self { census, scope, processes, gauges, reads, started: Instant::now() }
    }

    /// Reads the chosen gauges until the time is up. Past the first pause, it stops once none of
    /// them holds unread bytes.
    fn until(&mut self, end: Duration, chosen: impl Fn(usize) -> bool) {
        while let Some(left) = end.checked_sub(self.started.elapsed()) {
            std::thread::sleep(left.min(TICK));
            let sockets = kernel::sockets(sock_diag::UNIX).unwrap_or_default();
            let mut waiting = false;
            for (_, gauge) in self.gauges.iter_mut().enumerate().filter(|(index, _)| chosen(*index))
            {
                gauge.measure(&sockets);
                waiting |= gauge.holds_bytes() && !gauge.was_notified(&mut self.reads);
            }
            if !waiting && end > FIRST_PAUSE {
                return;
            }
        }
    }

    fn snapshot(&mut self, targets: &[u32]) -> Snapshot {
        let watched_ms = self.started.elapsed().as_millis() as u64;
        let sockets = census::sockets();
        self.gauges.iter_mut().for_each(|gauge| gauge.measure(&sockets));
        let mut commands = HashMap::new();
        let processes: Vec<Process> = self
            .processes
            .iter_mut()
            .filter_map(|it| it.sample(self.census, &sockets, &mut commands))
            .collect();
        let by_pid = processes.iter().map(|process| (process.pid, process)).collect();
        let watches = pipes::watches(self.census, &self.scope);
        let pipes = self
            .gauges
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
        if self.processes.iter().any(|process| process.denies_calls) {
            unseen.push("/proc/PID/syscall is denied, so what a thread waits on is inferred from `wchan` and the pipes' levels".to_owned());
        }
        let denied = self.gauges.iter().filter(|gauge| gauge.denied).count();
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
            let mut objects = self.census.processes[&pid].objects.iter().flatten();
            let has_sockets = objects.any(|(_, object)| matches!(object, Object::Socket(_)));
            if has_sockets && procfs::link(pid, "ns/net").ok() != own_network {
                unseen.push(format!("the sockets of {pid} are in another network namespace; try `nsenter -t {pid} -n sump doctor {pid}`"));
            } else if has_sockets && kernel::sockets(sock_diag::UNIX).is_err() {
                unseen.push(format!(
                    "the kernel does not describe the Unix sockets of {pid} (module unix_diag)"
                ));
            }
        }
        unseen
    }
}
