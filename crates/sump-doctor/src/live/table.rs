//! Who holds which pipe and socket on the machine, and which processes a target is joined to.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;

use crate::graph::reachable;
use crate::parse::{self, Stat};
use crate::sock_diag::{self, Socket};
use crate::sys::linux;
use crate::sys::procfs::{self, Running};
use crate::{Error, Target, command_line};

/// What a descriptor leads to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Object {
    /// The device is 0 unless it is a FIFO.
    Pipe {
        device: u64,
        inode: u64,
    },
    Socket(u64),
    Epoll,
}

pub struct Entry {
    pub stat: Stat,
    /// The id under which /proc shows its descriptors. See [`Running::proc_id`].
    pub proc_id: u32,
    /// Its descriptors, or `None` if this user may not see them.
    pub objects: Option<Vec<(u32, Object)>>,
}

pub struct ProcessTable {
    pub processes: BTreeMap<u32, Entry>,
    /// The process and descriptor of each holder.
    pub holders: HashMap<Object, Vec<(u32, u32)>>,
    pub sockets: HashMap<u64, Socket>,
    children: HashMap<u32, Vec<u32>>,
}

/// What a descriptor leads to, or `None` if it is nothing that the doctor follows.
pub fn object(pid: u32, fd: u32) -> std::io::Result<Option<Object>> {
    let link = procfs::link(pid, &format!("fd/{fd}"))?;
    let pipe = |(device, inode)| Object::Pipe { device, inode };
    Ok(match link.as_str() {
        "anon_inode:[eventpoll]" => Some(Object::Epoll),
        "/dev/null" => None,
        path if path.starts_with('/') => linux::fifo(pid, fd).map(pipe),
        _ => (parse::inode(&link, "pipe").map(|inode| pipe((0, inode))))
            .or_else(|| parse::inode(&link, "socket").map(Object::Socket)),
    })
}

fn objects(pid: u32) -> Option<Vec<(u32, Object)>> {
    let mut objects = Vec::new();
    for fd in procfs::numbered(&format!("/proc/{pid}/fd")).ok()? {
        match object(pid, fd) {
            Ok(object) => objects.extend(object.map(|object| (fd, object))),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => return None,
            Err(_closed) => {}
        }
    }
    Some(objects)
}

/// Every Unix stream socket and TCP listener. Empty if the kernel will not say.
pub fn sockets() -> HashMap<u64, Socket> {
    let families = [sock_diag::UNIX, sock_diag::INET, sock_diag::INET6];
    families.into_iter().flat_map(linux::sockets).flatten().collect()
}

impl ProcessTable {
    pub fn take() -> Result<Self, Error> {
        const KERNEL_THREADS: u32 = 2;
        let (mut processes, mut holders, mut children) =
            (BTreeMap::new(), HashMap::new(), HashMap::new());
        let has_kernel_threads =
            procfs::running(KERNEL_THREADS).is_some_and(|process| process.stat.name == "kthreadd");
        for pid in procfs::numbered("/proc").map_err(Error::Proc)? {
            let Some(Running { stat, proc_id }) = procfs::running(pid) else { continue };
            if has_kernel_threads && [pid, stat.parent].contains(&KERNEL_THREADS) {
                continue;
            }
            let objects = objects(proc_id);
            for &(fd, object) in
                objects.iter().flatten().filter(|(_, object)| *object != Object::Epoll)
            {
                holders.entry(object).or_insert_with(Vec::new).push((pid, fd));
            }
            children.entry(stat.parent).or_insert_with(Vec::new).push(pid);
            processes.insert(pid, Entry { stat, proc_id, objects });
        }
        Ok(Self { processes, holders, sockets: sockets(), children })
    }

    /// The processes that a target means.
    pub fn find(&self, target: &Target) -> Result<Vec<u32>, Error> {
        let others = || self.processes.keys().copied().filter(|&pid| pid != std::process::id());
        let (found, problem): (Vec<u32>, _) = match target {
            Target::Mine => return Ok(others().filter(|&pid| is_mine(pid)).collect()),
            Target::Pid(id) if procfs::is_hidden(*id) => return Err(Error::Hidden(*id)),
            Target::Pid(id) => {
                // `top -H` and the doctor's own evidence show thread ids.
                let pid = parse::number(&procfs::read(*id, "status"), "Tgid").map(|pid| pid as u32);
                let found = pid.filter(|pid| self.processes.contains_key(pid));
                (found.into_iter().collect(), format!("there is no running process {id}"))
            }
            Target::Socket(path) => {
                let shown = path.display();
                let file = std::fs::metadata(path)
                    .map_err(|error| Error::NotFound(format!("{shown}: {error}")))?;
                let listeners = self.sockets.values().filter(|socket| {
                    let name = socket.listener.as_ref().map(|it| std::path::Path::new(&it.address));
                    socket.file == Some(file.ino() as u32)
                        && name.is_some_and(|name| {
                            // Inodes repeat across file systems, and a relative name cannot be checked.
                            std::fs::metadata(name)
                                .ok()
                                .is_none_or(|named| name.is_relative() || named.dev() == file.dev())
                        })
                });
                let holders =
                    listeners.flat_map(|socket| self.holding(Object::Socket(socket.inode)));
                let found = holders.collect::<BTreeSet<_>>().into_iter().collect();
                (found, format!("no process that this user may see listens on {shown}"))
            }
            Target::Name(name) => {
                let is_named = |pid: &u32| {
                    let own = &self.processes[pid].stat.name;
                    let label =
                        command_line::label(own, &procfs::arguments(self.processes[pid].proc_id));
                    own == name
                        || label == *name
                        || label.rsplit_once('.').is_some_and(|(stem, _)| stem == name)
                };
                let problem = if procfs::is_hidden(1) {
                    format!("no process that this user may see is named {name} (hidepid); try sudo")
                } else {
                    format!("no process is named {name}")
                };
                (others().filter(is_named).collect(), problem)
            }
        };
        if found.is_empty() { Err(Error::NotFound(problem)) } else { Ok(found) }
    }

    pub fn holding(&self, object: Object) -> impl Iterator<Item = u32> {
        self.holders.get(&object).into_iter().flatten().map(|&(pid, _)| pid)
    }

    fn children(&self, pid: u32) -> &[u32] {
        self.children.get(&pid).map_or(&[], Vec::as_slice)
    }

    /// The targets, their descendants, and all that those may wait for. It goes on through pipes
    /// and through the sockets between parent and child. Other sockets lead one step only, since
    /// a desktop's bus joins everything to everything.
    pub fn joined_to(&self, targets: &[u32]) -> BTreeSet<u32> {
        let core = reachable(targets.iter().copied(), |pid| self.children(pid).iter().copied());
        let (mut scope, mut followed) = (BTreeSet::new(), HashSet::new());
        let mut waiting: Vec<u32> = core.iter().copied().collect();
        while let Some(pid) = waiting.pop() {
            let Some(entry) = self.processes.get(&pid).filter(|_| scope.insert(pid)) else {
                continue;
            };
            if let [only] = self.children(pid) {
                waiting.push(*only);
            }
            for &(_, object) in entry.objects.iter().flatten() {
                let far = match object {
                    Object::Socket(inode) => {
                        Object::Socket(self.sockets.get(&inode).map_or(0, |it| it.peer))
                    }
                    _ => object,
                };
                let is_parent_or_child =
                    |other| entry.stat.parent == other || self.processes[&other].stat.parent == pid;
                let leads_on = far == object
                    || core.contains(&pid)
                    || self.holding(far).any(is_parent_or_child);
                if leads_on && followed.insert(object) {
                    waiting.extend(self.holding(object).chain(self.holding(far)));
                }
            }
        }
        scope
    }
}

fn is_mine(pid: u32) -> bool {
    let me = linux::user_id();
    me == 0 || parse::number(&procfs::read(pid, "status"), "Uid") == Some(me.into())
}
