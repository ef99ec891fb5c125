//! The system calls that reach other processes' pipes and sockets.

use std::collections::{HashMap, HashSet};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{AtFlags, CWD, FileType, Mode, OFlags, StatxFlags, fstat, inotify, open, statx};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};
use rustix::pipe::{self, PipeFlags, SpliceFlags};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};

use crate::snapshot::End;
use crate::sock_diag::{self, Socket};

#[derive(Clone, Copy)]
pub enum Access {
    Read,
    Write,
}

pub fn user_id() -> u32 {
    rustix::process::getuid().as_raw()
}

/// The time since the machine started, which is what /proc counts a process's start from.
pub fn uptime_ms() -> u64 {
    let uptime = rustix::time::clock_gettime(rustix::time::ClockId::Boottime);
    uptime.tv_sec as u64 * 1000 + uptime.tv_nsec as u64 / 1_000_000
}

pub fn ticks_to_ms(ticks: u64) -> u64 {
    ticks * 1000 / rustix::param::clock_ticks_per_second()
}

/// The device and inode of a descriptor, if it is a FIFO.
pub fn fifo(pid: u32, fd: u32) -> Option<(u64, u64)> {
    // Without DONT_SYNC, a file on a dead network mount would freeze the doctor.
    let path = format!("/proc/{pid}/fd/{fd}");
    let file =
        statx(CWD, path, AtFlags::STATX_DONT_SYNC, StatxFlags::TYPE | StatxFlags::INO).ok()?;
    let device = rustix::fs::makedev(file.stx_dev_major, file.stx_dev_minor);
    (FileType::from_raw_mode(file.stx_mode.into()) == FileType::Fifo)
        .then_some((device, file.stx_ino))
}

fn ensure_same(file: OwnedFd, kind: FileType, inode: Option<u64>) -> io::Result<OwnedFd> {
    let stat = fstat(&file)?;
    let same =
        FileType::from_raw_mode(stat.st_mode) == kind && inode.is_none_or(|it| it == stat.st_ino);
    same.then_some(file).ok_or_else(|| io::Error::other("the descriptor now leads elsewhere"))
}

/// Opens a pipe through one of its holders. While it is open, the doctor counts as a reader or a
/// writer of that pipe, so it must be closed promptly.
pub fn reopen(end: End, inode: u64, access: Access) -> io::Result<OwnedFd> {
    // The number may since have been given to a device, which merely opening could disturb.
    let place = open(end.path(), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    let place = ensure_same(place, FileType::Fifo, Some(inode))?;
    let access = match access {
        Access::Read => OFlags::RDONLY,
        Access::Write => OFlags::WRONLY,
    };
    let flags = access | OFlags::NONBLOCK | OFlags::CLOEXEC;
    Ok(open(format!("/proc/self/fd/{}", place.as_raw_fd()), flags, Mode::empty())?)
}

/// Copies a socket out of its holder, which needs the right to trace it. The copy shares its flags.
pub fn borrow(end: End, inode: Option<u64>) -> io::Result<OwnedFd> {
    let pid = Pid::from_raw(end.proc_id() as i32).ok_or(io::ErrorKind::NotFound)?;
    // `PIDFD_THREAD` came with Linux 6.9, and has the value of `O_EXCL`.
    let of_thread = PidfdFlags::from_bits_retain(OFlags::EXCL.bits());
    let flags = if end.live_thread.is_some() { of_thread } else { PidfdFlags::empty() };
    let process = pidfd_open(pid, flags)?;
    let socket = pidfd_getfd(process, end.fd as i32, PidfdGetfdFlags::empty())?;
    ensure_same(socket, FileType::Socket, inode)
}

fn readiness(file: &OwnedFd) -> PollFlags {
    let mut files = [PollFd::new(file, PollFlags::IN | PollFlags::OUT)];
    let _ = poll(&mut files, Some(&Timespec::default()));
    files[0].revents()
}

pub fn is_writable(pipe: &OwnedFd) -> bool {
    readiness(pipe).contains(PollFlags::OUT)
}

/// Whether every writer has closed the pipe.
pub fn is_hung_up(pipe: &OwnedFd) -> bool {
    readiness(pipe).contains(PollFlags::HUP)
}

pub fn unread_bytes(pipe: &OwnedFd) -> io::Result<u64> {
    Ok(rustix::io::ioctl_fionread(pipe)?)
}

pub fn pipe_capacity(pipe: &OwnedFd) -> io::Result<u64> {
    Ok(pipe::fcntl_getpipe_size(pipe)? as u64)
}

/// Gives the capacity that the kernel granted.
pub fn resize_pipe(pipe: &OwnedFd, bytes: u64) -> io::Result<u64> {
    pipe::fcntl_setpipe_size(pipe, bytes as usize)?;
    pipe_capacity(pipe)
}

/// Gives the capacity that the kernel granted.
pub fn resize_send_buffer(socket: &OwnedFd, bytes: u64) -> io::Result<u64> {
    net::sockopt::set_socket_send_buffer_size(socket, bytes as usize)?;
    Ok(net::sockopt::socket_send_buffer_size(socket)? as u64)
}

/// Waits for bytes and consumes them, or gives 0 at the end. A socket's flags are shared with its
/// owner, so they are left as they are.
pub fn read_when_ready(source: &OwnedFd, socket: bool, chunk: &mut [u8]) -> io::Result<usize> {
    loop {
        let read = if socket {
            net::recv(source, &mut *chunk, RecvFlags::DONTWAIT).map(|(count, _)| count)
        } else {
            rustix::io::read(source, &mut *chunk)
        };
        match read {
            Err(Errno::AGAIN | Errno::INTR) => {}
            Err(Errno::CONNRESET) => return Ok(0),
            read => return Ok(read?),
        }
        rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(source, PollFlags::IN)], None))?;
    }
}

/// A copy of what waits in a pipe or socket.
pub fn peek(source: &OwnedFd, socket: bool) -> io::Result<Vec<u8>> {
    const MOST_BYTES: usize = 1 << 20;
    let mut bytes = vec![0; MOST_BYTES];
    let count = if socket {
        net::recv(source, &mut bytes[..], RecvFlags::PEEK | RecvFlags::DONTWAIT)?.0
    } else {
        let (copy, into) = pipe::pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        let _ = pipe::fcntl_setpipe_size(&into, pipe::fcntl_getpipe_size(source)?);
        pipe::tee(source, &into, MOST_BYTES, SpliceFlags::NONBLOCK)?;
        rustix::io::read(&copy, &mut bytes[..])?
    };
    bytes.truncate(count);
    Ok(bytes)
}

/// The sockets of one family in this network namespace, by inode.
pub fn sockets(family: u8) -> io::Result<HashMap<u64, Socket>> {
    let protocol = Some(net::netlink::SOCK_DIAG);
    let kernel = net::socket_with(
        AddressFamily::NETLINK,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        protocol,
    )?;
    net::send(&kernel, &sock_diag::request(family), SendFlags::empty())?;
    let (mut all, mut buffer) = (HashMap::new(), vec![0; 1 << 16]);
    loop {
        let (count, _) =
            rustix::io::retry_on_intr(|| net::recv(&kernel, &mut buffer[..], RecvFlags::empty()))?;
        let (sockets, last) =
            sock_diag::replies(&buffer[..count]).ok_or(io::ErrorKind::Unsupported)?;
        all.extend(sockets.into_iter().map(|socket| (socket.inode, socket)));
        if last {
            return Ok(all);
        }
    }
}

/// Learns from inotify which pipes are read. A fill level cannot tell: a writer refills at once
/// what a slow reader takes.
pub struct Reads {
    inotify: Option<OwnedFd>,
    seen: HashSet<i32>,
}

impl Reads {
    pub fn new() -> Self {
        let flags = inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK;
        Self { inotify: inotify::init(flags).ok(), seen: HashSet::new() }
    }

    pub fn watch(&self, end: End) -> Option<i32> {
        let once = inotify::WatchFlags::ACCESS | inotify::WatchFlags::ONESHOT;
        inotify::add_watch(self.inotify.as_ref()?, end.path(), once).ok()
    }

    /// The watches that have seen a read so far.
    pub fn seen(&mut self) -> &HashSet<i32> {
        if let Some(inotify) = &self.inotify {
            let mut buffer = [MaybeUninit::uninit(); 4096];
            let mut events = inotify::Reader::new(inotify, &mut buffer);
            while let Ok(event) = events.next() {
                if event.events().contains(inotify::ReadFlags::ACCESS) {
                    self.seen.insert(event.wd());
                }
            }
        }
        &self.seen
    }
}
