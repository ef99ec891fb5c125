//! Samples processes and their threads.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::time::Instant;

use super::table::{Object, ProcessTable, object};
use crate::command_line;
use crate::parse::{self, Call, Wait};
use crate::snapshot::{Listener, Process, Thread};
use crate::sock_diag::Socket;
use crate::sys::linux;
use crate::sys::procfs::{self, Running};

/// What a thread has done in its life.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
struct Counters {
    switches: u64,
    read: u64,
    written: u64,
}

/// One process under watch.
pub struct ProcessMonitor {
    pid: u32,
    first: HashMap<u32, Counters>,
    first_cpu_ticks: u64,
    started: Instant,
    /// Reading its `syscall` file was refused. The kernel logs each refusal, so it is not tried again.
    pub denies_calls: bool,
}

fn counters(pid: u32, tid: u32) -> Option<(char, Counters)> {
    let status = procfs::read(pid, &format!("task/{tid}/status"));
    let state = parse::state(&status).filter(|state| !parse::has_exited(*state))?;
    let io = procfs::read(pid, &format!("task/{tid}/io"));
    let count = |text, key| parse::number(text, key).unwrap_or(0);
    let switches =
        count(&status, "voluntary_ctxt_switches") + count(&status, "nonvoluntary_ctxt_switches");
    Some((state, Counters { switches, read: count(&io, "rchar"), written: count(&io, "wchar") }))
}

impl ProcessMonitor {
    pub fn start(pid: u32) -> Self {
        let first =
            procfs::threads(pid).filter_map(|tid| Some((tid, counters(pid, tid)?.1))).collect();
        let first_cpu_ticks = procfs::running(pid).map_or(0, |process| process.stat.cpu_ticks);
        Self { pid, first, first_cpu_ticks, started: Instant::now(), denies_calls: false }
    }

    /// The process as it is now, or `None` if it has ended.
    pub fn sample(
        &mut self,
        table: &ProcessTable,
        sockets: &HashMap<u64, Socket>,
        commands: &mut HashMap<Vec<String>, usize>,
    ) -> Option<Process> {
        let (pid, entry) = (self.pid, table.processes.get(&self.pid)?);
        let Running { stat, proc_id } =
            procfs::running(pid).filter(|now| now.stat.start_ticks == entry.stat.start_ticks)?;
        let objects = entry.objects.as_deref().unwrap_or_default();
        let own_sockets = || {
            objects.iter().filter_map(|(_, object)| match object {
                Object::Socket(inode) => Some(inode),
                _ => None,
            })
        };
        let listener = |inode| {
            let (first, now) = (
                table.sockets.get(inode)?.listener.as_ref()?,
                sockets.get(inode)?.listener.clone()?,
            );
            Some(Listener { waiting: now.waiting.min(first.waiting), ..now })
        };
        let arguments = procfs::arguments(proc_id);
        let cpu_ms = linux::ticks_to_ms(stat.cpu_ticks.saturating_sub(self.first_cpu_ticks));
        let next_command = commands.len();
        let tracer = parse::number(&procfs::read(proc_id, "status"), "TracerPid");
        let descriptor_limit = parse::descriptor_limit(&procfs::read(proc_id, "limits"));
        // A descriptor from before the limit was lowered takes no place below it.
        let counts = |fd: &u32| descriptor_limit.is_none_or(|limit| u64::from(*fd) < limit);
        Some(Process {
            pid,
            live_thread: (proc_id != pid).then_some(proc_id),
            parent: stat.parent,
            group: stat.group,
            name: command_line::label(&stat.name, &arguments),
            launcher: command_line::is_launcher(&arguments),
            names_mcp: command_line::names_mcp(&stat.name, &arguments),
            command: *commands.entry(arguments).or_insert(next_command),
            // A loaded machine gives a busy process only a small share.
            busy: u128::from(cpu_ms) * 25 > self.started.elapsed().as_millis(),
            age_ms: linux::uptime_ms().saturating_sub(linux::ticks_to_ms(stat.start_ticks)),
            resident_bytes: procfs::resident_bytes(&stat),
            written_bytes: parse::number(&procfs::read(proc_id, "io"), "wchar").unwrap_or(0),
            tracer: tracer.filter(|&tracer| tracer != 0).map(|tracer| tracer as u32),
            hidden: entry.objects.is_none(),
            stderr: procfs::link(proc_id, "fd/2").ok(),
            descriptors: procfs::numbered(&format!("/proc/{proc_id}/fd"))
                .map_or(0, |all| all.filter(counts).count() as u64),
            descriptor_limit,
            sockets: own_sockets().count() as u64,
            listeners: own_sockets().filter_map(listener).collect(),
            threads: procfs::threads(pid).filter_map(|tid| self.thread(tid, objects)).collect(),
        })
    }

    fn thread(&mut self, tid: u32, objects: &[(u32, Object)]) -> Option<Thread> {
        let (state, now) = counters(self.pid, tid)?;
        let first = self.first.get(&tid).copied().unwrap_or_default();
        let pid = self.pid;
        let seen = procfs::wait(pid, tid, state);
        let on_descriptor = |fd, pipe, socket| {
            let now = object(tid, fd).ok().flatten();
            // For `echo >&2`, a shell briefly points descriptor 1 at its stderr. So the descriptor
            // is reported under the number that led there when the process table was read.
            let same = objects.iter().filter(|(_, object)| Some(*object) == now).map(|it| it.0);
            let known = same.min_by_key(|&other| other != fd).unwrap_or(fd);
            match now {
                Some(Object::Pipe { .. }) => (pipe, Some(known.into())),
                Some(Object::Socket(_)) => (socket, Some(known.into())),
                _ => (Wait::Other, None),
            }
        };
        // A stopped thread shows the call that it was last in.
        let call =
            if matches!(seen, Wait::Running | Wait::Stopped) { None } else { self.call(tid) };
        let (wait, on) = match call {
            Some(Call::Read { fd }) => on_descriptor(fd, Wait::PipeRead, Wait::SocketRead),
            Some(Call::Write { fd }) => on_descriptor(fd, Wait::PipeWrite, Wait::SocketWrite),
            Some(Call::Futex { address, .. }) => (Wait::Lock, Some(address)),
            Some(Call::Child { pid }) => (Wait::Child, pid.map(u64::from)),
            Some(Call::Epoll) => (Wait::Epoll, None),
            Some(Call::Poll) => (Wait::Poll, None),
            Some(Call::Other) if seen == Wait::Unknown => (Wait::Other, None),
            Some(Call::Other) | None => (seen, None),
        };
        Some(Thread {
            tid,
            wait,
            on,
            untimed: matches!(call, Some(Call::Futex { timed: false, .. })),
            ran: now != first || wait == Wait::Running,
            wakes: now.switches.saturating_sub(first.switches),
            read_bytes: now.read,
            read: now.read != first.read,
            wrote: now.written != first.written,
        })
    }

    fn call(&mut self, tid: u32) -> Option<Call> {
        if self.denies_calls {
            return None;
        }
        let text = procfs::try_read(self.pid, &format!("task/{tid}/syscall"));
        self.denies_calls =
            text.as_ref().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
        parse::call(&text.ok()?, std::env::consts::ARCH)
    }
}
