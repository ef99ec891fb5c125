//! A quick look at one process and its descendants, for error messages and `status`.

use std::time::{Duration, Instant};

use sump_wire::text::one_line;

use crate::command_line;
use crate::parse::{self, Stat, Wait};
use crate::sys::procfs::{self, Running};

/// The time between the two samples that tell a busy thread from one that has just woken.
const SAMPLE_INTERVAL: Duration = Duration::from_millis(20);
/// What has not been read from /proc in this time is left out.
const READ_TIMEOUT: Duration = Duration::from_millis(20);
const MAX_DEPTH: usize = 8;

/// Says what a process is doing, as the rest of a sentence: "is stopped (SIGSTOP)", "is busy on the CPU",
/// "waits for its child `git`". Launchers such as `sh -c` and `npx` are looked through.
///
/// Blocks for at most about 50 ms. Gives `None` if there is nothing worth saying, or no /proc.
pub fn describe_process(pid: u32) -> Option<String> {
    let tree = ProcessTree::at(pid, 0, Instant::now() + READ_TIMEOUT)?;
    if tree.has_running_thread() {
        std::thread::sleep(SAMPLE_INTERVAL);
    }
    tree.describe()
}

/// Whether a signal or a debugger has stopped a process, or one of its descendants.
pub fn is_stopped(pid: u32) -> bool {
    ProcessTree::at(pid, 0, Instant::now() + READ_TIMEOUT).is_some_and(|tree| tree.is_stopped())
}

/// The memory that a process and its descendants have resident. Shared pages count in each.
pub fn resident_bytes(pid: u32) -> Option<u64> {
    const MAX_PROCESSES: usize = 4096;
    procfs::running(pid)?;
    let (mut waiting, mut total) = (vec![pid], 0);
    for _ in 0..MAX_PROCESSES {
        let Some(pid) = waiting.pop() else { break };
        total += procfs::running(pid).map_or(0, |process| procfs::resident_bytes(&process.stat));
        waiting.extend(procfs::threads(pid).flat_map(|tid| procfs::children(pid, tid)));
    }
    Some(total)
}

/// The living processes of a process group, by id and name. `None` where there is no /proc.
pub fn group_members(group: u32) -> Option<Vec<(u32, String)>> {
    let member = |pid| {
        let stat = procfs::running(pid)?.stat;
        (stat.group == group).then_some((pid, stat.name))
    };
    Some(procfs::numbered("/proc").ok()?.filter_map(member).collect())
}

struct ProcessTree {
    pid: u32,
    stat: Stat,
    arguments: Vec<String>,
    waits: Vec<Wait>,
    /// Running threads, each with how often it has slept.
    running_threads: Vec<(u32, u64)>,
    children: Vec<ProcessTree>,
}

/// A thread's state and how often it has slept, or `None` if it has exited.
fn activity(pid: u32, tid: u32) -> Option<(char, u64)> {
    let status = procfs::read(pid, &format!("task/{tid}/status"));
    let state = parse::state(&status).filter(|state| !parse::has_exited(*state))?;
    Some((state, parse::number(&status, "voluntary_ctxt_switches")?))
}

impl ProcessTree {
    fn at(pid: u32, depth: usize, deadline: Instant) -> Option<Self> {
        // On a loaded machine the time can pass before anything was read, so a few always are.
        let in_time = |count: usize| count < 4 || Instant::now() < deadline;
        let Running { stat, proc_id } = procfs::running(pid)?;
        let (mut waits, mut running_threads, mut children) = (Vec::new(), Vec::new(), Vec::new());
        for (_, tid) in procfs::threads(pid).enumerate().take_while(|(count, _)| in_time(*count)) {
            let Some((state, sleeps)) = activity(pid, tid) else { continue };
            waits.push(procfs::wait(pid, tid, state));
            running_threads.extend((state == 'R').then_some((tid, sleeps)));
            for child in procfs::children(pid, tid) {
                if depth < MAX_DEPTH && in_time(children.len()) {
                    children.extend(Self::at(child, depth + 1, deadline));
                }
            }
        }
        Some(Self {
            pid,
            stat,
            arguments: procfs::arguments(proc_id),
            waits,
            running_threads,
            children,
        })
    }

    fn has_running_thread(&self) -> bool {
        !self.running_threads.is_empty() || self.children.iter().any(Self::has_running_thread)
    }

    /// Whether a thread has not slept since the first sample. Its CPU time would not show that, if
    /// other processes keep it from running.
    fn is_stopped(&self) -> bool {
        matches!(self.stat.state, 'T' | 't') || self.children.iter().any(Self::is_stopped)
    }

    fn is_busy(&self) -> bool {
        self.running_threads
            .iter()
            .any(|&(tid, sleeps)| activity(self.pid, tid) == Some(('R', sleeps)))
    }

    fn describe(&self) -> Option<String> {
        if let [child] = &self.children[..]
            && command_line::is_launcher(&self.arguments)
            && let Some(said) = child.describe()
        {
            return Some(said);
        }
        let own = match self.stat.state {
            'T' => "is stopped (SIGSTOP)",
            't' => "is stopped by a debugger",
            _ if self.is_busy() => "is busy on the CPU",
            _ if self.waits.contains(&Wait::PipeWrite) => "is blocked writing to a full pipe",
            _ if self.waits.contains(&Wait::SocketWrite) => "is blocked writing to a full socket",
            'D' => "waits for a disk or a network file system",
            _ if command_line::is_launcher(&self.arguments) && self.children.len() == 1 => {
                return None;
            }
            _ => return self.describe_child(),
        };
        Some(own.to_owned())
    }

    fn describe_child(&self) -> Option<String> {
        let mut child = self.children.iter().max_by_key(|child| child.stat.start_ticks)?;
        while let [only] = &child.children[..]
            && command_line::is_launcher(&child.arguments)
        {
            child = only;
        }
        // An event loop or an idle reader looks the same whether or not it awaits the child.
        let certain = self.waits.contains(&Wait::Child) || self.waits == [Wait::Poll];
        let verb = if certain { "waits" } else { "may be waiting" };
        let name = command_line::label(&child.stat.name, &child.arguments);
        let more = child.describe().map(|said| format!(", which {said}")).unwrap_or_default();
        Some(format!("{verb} for its child `{}`{more}", one_line(&name)))
    }
}
