//! Watches pipes and sockets: who holds them, how full they are, and whether they are read.

use std::collections::{BTreeSet, HashMap};
use std::os::fd::OwnedFd;
use std::time::Instant;

use super::table::{self, Object, ProcessTable};
use crate::parse::{self, Wait, Watch};
use crate::snapshot::{End, Pipe, Process, Thread};
use crate::sock_diag::Socket;
use crate::sys::linux::{self, Access, Reads};
use crate::sys::procfs;

type Sockets = HashMap<u64, Socket>;
pub type Processes<'a> = HashMap<u32, &'a Process>;
/// What each process's event loops watch, by process and descriptor.
pub type Watches = HashMap<(u32, u32), Watch>;

pub fn watches(table: &ProcessTable, scope: &BTreeSet<u32>) -> Watches {
    let mut all = Watches::new();
    for &pid in scope {
        let entry = &table.processes[&pid];
        let objects = entry.objects.iter().flatten();
        for (fd, _) in objects.filter(|(_, object)| *object == Object::Epoll) {
            for watch in parse::watches(&procfs::read(entry.proc_id, &format!("fdinfo/{fd}"))) {
                let known = all.entry((pid, watch.fd)).or_insert(watch);
                known.input |= watch.input;
                known.output |= watch.output;
            }
        }
    }
    all
}

/// One pipe under watch.
pub struct PipeMonitor {
    /// What its writers hold, and what its readers hold: two things if it is a socket.
    from: Object,
    to: Object,
    pipe: Pipe,
    watch: Option<i32>,
    holds_since: Option<Instant>,
    /// The kernel refused to open it.
    pub denied: bool,
}

/// A monitor for each pipe, and each direction of each socket, whose holders are all in scope.
pub fn monitors(table: &ProcessTable, scope: &BTreeSet<u32>, reads: &Reads) -> Vec<PipeMonitor> {
    let mut directions = BTreeSet::new();
    for (_, object) in scope.iter().flat_map(|pid| table.processes[pid].objects.iter().flatten()) {
        match *object {
            Object::Pipe { .. } => directions.extend([(*object, *object)]),
            Object::Socket(inode) => {
                if let Some(socket) = table.sockets.get(&inode).filter(|it| it.listener.is_none()) {
                    let peer = Object::Socket(socket.peer);
                    directions.extend([(*object, peer), (peer, *object)]);
                }
            }
            Object::Epoll => {}
        }
    }
    directions.retain(|&(from, to)| {
        table.holding(from).chain(table.holding(to)).all(|pid| scope.contains(&pid))
    });
    let monitor = |(from, to)| {
        let (inode, socket) = match to {
            Object::Pipe { inode, .. } => (inode, false),
            Object::Socket(inode) => (inode, true),
            Object::Epoll => return None,
        };
        let mut pipe = Pipe { inode, socket, ..Pipe::default() };
        (pipe.writers, pipe.readers) =
            (ends(table, from, true, socket), ends(table, to, false, socket));
        let own_side = if socket { &[][..] } else { &pipe.writers };
        let watch = pipe.readers.iter().chain(own_side).find_map(|&end| reads.watch(end));
        let mut monitor = PipeMonitor { from, to, pipe, watch, holds_since: None, denied: false };
        monitor.measure(&table.sockets);
        monitor.pipe.first_fill = monitor.pipe.fill;
        Some(monitor)
    };
    directions.into_iter().filter_map(monitor).collect()
}

fn ends(table: &ProcessTable, object: Object, writing: bool, socket: bool) -> Vec<End> {
    let end = |&(pid, fd): &(u32, u32)| {
        let proc_id = table.processes[&pid].proc_id;
        let live_thread = (proc_id != pid).then_some(proc_id);
        let mode = parse::mode(&procfs::read(proc_id, &format!("fdinfo/{fd}")))?;
        // A socket goes both ways, but nobody reads their stderr or writes to their stdin.
        let goes = match (socket, writing) {
            (true, true) => {
                fd != 0 || table.holders[&object].iter().any(|&it| it.0 == pid && it.1 > 2)
            }
            (true, false) => fd != 1 && fd != 2,
            (false, true) => mode.writes,
            (false, false) => mode.reads,
        };
        goes.then_some(End { pid, live_thread, fd, blocking: mode.blocking, watched: false })
    };
    table.holders.get(&object).into_iter().flatten().filter_map(end).collect()
}

impl PipeMonitor {
    pub fn holds_bytes(&self) -> bool {
        self.pipe.fill > 0 && !self.pipe.was_read
    }

    pub fn was_notified(&self, reads: &mut Reads) -> bool {
        self.watch.is_some_and(|watch| reads.seen().contains(&watch))
    }

    fn open(&mut self, access: Access) -> Option<OwnedFd> {
        for &end in self.pipe.readers.iter().chain(&self.pipe.writers) {
            match linux::reopen(end, self.pipe.inode, access) {
                Ok(file) => return Some(file),
                Err(error) => self.denied |= error.kind() == std::io::ErrorKind::PermissionDenied,
            }
        }
        None
    }

    /// Whether the doctor may open the pipe. As its only reader, it would keep EPIPE from a writer;
    /// but a writer that sleeps on it proves that there is another.
    fn may_open(&self) -> bool {
        let sleeps = |end: &End| {
            let mut threads = procfs::threads(end.pid).take(64);
            threads.any(|tid| procfs::wait(end.pid, tid, 'S') == Wait::PipeWrite)
        };
        !self.pipe.readers.is_empty() || self.pipe.writers.iter().take(64).any(sleeps)
    }

    pub fn measure(&mut self, sockets: &Sockets) {
        let before = self.pipe.fill;
        if let (Object::Socket(from), Object::Socket(to)) = (self.from, self.to) {
            let (writer, reader) = (sockets.get(&from), sockets.get(&to));
            self.pipe.fill = reader.map_or(0, |socket| socket.unread_bytes);
            self.pipe.hung_up = reader.is_some_and(|socket| socket.hung_up);
            self.pipe.overhead =
                writer.map_or(0, |socket| socket.send_used.saturating_sub(self.pipe.fill));
            self.pipe.capacity = writer.map_or(0, |socket| socket.send_capacity);
            self.pipe.full = writer.is_some_and(|socket| socket.send_used >= socket.send_capacity);
        } else if let Some(file) = self.may_open().then(|| self.open(Access::Read)).flatten() {
            self.pipe.fill = linux::unread_bytes(&file).unwrap_or(0);
            self.pipe.capacity = linux::pipe_capacity(&file).unwrap_or(0);
            self.pipe.hung_up = linux::is_hung_up(&file);
        } else {
            self.pipe.fill = 0;
        }
        self.pipe.was_read |= self.pipe.fill < before;
        self.holds_since =
            (self.pipe.fill > 0).then(|| self.holds_since.unwrap_or_else(Instant::now));
    }

    /// The pipe as it was last measured, with the holders that it still has.
    pub fn sample(&mut self, processes: &Processes, watches: &Watches, reads: &mut Reads) -> Pipe {
        if !self.pipe.socket && self.holds_bytes() && !self.pipe.writers.is_empty() {
            let writable = self.open(Access::Write).map(|file| linux::is_writable(&file));
            self.pipe.full = writable == Some(false);
        }
        let mut pipe = self.pipe.clone();
        pipe.full &= pipe.fill > 0;
        pipe.waited_ms = self.holds_since.map_or(0, |since| since.elapsed().as_millis() as u64);
        for (ends, object, writing) in
            [(&mut pipe.writers, self.from, true), (&mut pipe.readers, self.to, false)]
        {
            let remains = |end: &End| {
                table::object(end.proc_id(), end.fd).is_ok_and(|now| now == Some(object))
            };
            ends.retain(|end| processes.contains_key(&end.pid) && remains(end));
            for end in ends {
                let watch = watches.get(&(end.pid, end.fd));
                end.watched =
                    watch.is_some_and(|watch| if writing { watch.output } else { watch.input });
            }
        }
        // A socket's writer that has once blocked is not woken until three quarters have been read.
        if pipe.socket && (pipe.fill + pipe.overhead) * 4 > pipe.capacity && pipe.capacity > 0 {
            pipe.full |= pipe.writers.iter().any(|end| {
                let sleeps = |it: &Thread| {
                    it.wait == Wait::SocketWrite && it.on.is_none_or(|fd| fd == u64::from(end.fd))
                };
                end.watched || processes[&end.pid].threads.iter().any(sleeps)
            });
        }
        let any_thread = |ends: &[End], test: fn(&Thread) -> bool| {
            ends.iter().any(|end| processes[&end.pid].threads.iter().any(test))
        };
        let notified = self.was_notified(reads);
        // inotify also reports a peek by another doctor, so a reader must have run as well.
        pipe.was_read |=
            notified && (pipe.readers.is_empty() || any_thread(&pipe.readers, |it| it.ran));
        // inotify does not report `recv`. But if a blocked writer makes progress and the fill level
        // does not rise, somebody must be reading.
        if (self.watch.is_none() || pipe.socket) && pipe.full && pipe.fill <= pipe.first_fill {
            pipe.was_read |= any_thread(&pipe.writers, |it| it.wait.is_write() && it.wrote)
                || (any_thread(&pipe.writers, |it| it.wait == Wait::PipeWrite && it.ran)
                    && any_thread(&pipe.readers, |it| it.read));
        }
        pipe
    }
}

/// Whether the bytes in a pipe include JSON-RPC; `None` if they cannot be seen.
pub fn holds_protocol(pipe: &Pipe) -> Option<bool> {
    let bytes = linux::peek(&reading_end(pipe).ok()?, pipe.socket).ok()?;
    Some(String::from_utf8_lossy(&bytes).contains("\"jsonrpc\""))
}

/// A descriptor of the doctor's own from which the pipe can be read.
pub fn reading_end(pipe: &Pipe) -> std::io::Result<OwnedFd> {
    let end = pipe.readers.first().or(pipe.writers.first()).ok_or(std::io::ErrorKind::NotFound)?;
    if pipe.socket {
        linux::borrow(*end, Some(pipe.inode))
    } else {
        linux::reopen(*end, pipe.inode, Access::Read)
    }
}
