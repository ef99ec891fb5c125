//! What was seen of some processes over a short time. It holds no environment, no argument but a
//! script's name, and no byte of a pipe.

use serde::{Deserialize, Serialize};

use crate::Error;
pub use crate::parse::Wait;

/// The version of the stored format.
pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    pub version: u32,
    /// The processes that were asked about. Empty means all.
    pub targets: Vec<u32>,
    /// From the first sample to the last.
    pub watched_ms: u64,
    pub processes: Vec<Process>,
    pub pipes: Vec<Pipe>,
    /// What could not be read, in sentences.
    pub unseen: Vec<String>,
    /// A target has sockets that the kernel would not describe.
    pub sockets_hidden: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    /// If its main thread has exited, the thread under whose id /proc shows its descriptors.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub live_thread: Option<u32>,
    pub parent: u32,
    pub group: u32,
    /// The program, or an interpreter's script.
    pub name: String,
    /// It only starts another program, as `sh -c` and `npx` do.
    pub launcher: bool,
    /// Its command line is that of an MCP server.
    pub names_mcp: bool,
    /// The same for processes with the same command line. Not a hash, which could betray a secret.
    pub command: usize,
    /// It spent a good part of the watch on the CPU.
    pub busy: bool,
    pub age_ms: u64,
    pub resident_bytes: u64,
    /// All that it has ever written, to any file.
    pub written_bytes: u64,
    pub tracer: Option<u32>,
    /// Its descriptors could not be read.
    pub hidden: bool,
    /// Where descriptor 2 leads, as /proc names it.
    pub stderr: Option<String>,
    pub descriptors: u64,
    pub descriptor_limit: Option<u64>,
    pub sockets: u64,
    pub listeners: Vec<Listener>,
    pub threads: Vec<Thread>,
}

/// A thread at the last sample, and what it did since the first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Thread {
    pub tid: u32,
    pub wait: Wait,
    /// The descriptor, futex address or child that it waits on, if `syscall` could be read.
    pub on: Option<u64>,
    /// It is known to wait on a futex with no time limit.
    pub untimed: bool,
    /// It ran at all.
    #[serde(rename = "stirred")]
    pub ran: bool,
    /// How often it was given the CPU.
    pub wakes: u64,
    /// All that it has ever read, from any file.
    pub read_bytes: u64,
    pub read: bool,
    pub wrote: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Listener {
    /// A path, or `:PORT`.
    pub address: String,
    /// The fewest connections seen waiting to be accepted.
    pub waiting: u32,
    pub backlog: u32,
}

/// Bytes on their way in one direction: a pipe, a FIFO, or half of a Unix stream socket.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Pipe {
    /// For a socket, that of the reading end.
    pub inode: u64,
    pub socket: bool,
    pub readers: Vec<End>,
    pub writers: Vec<End>,
    pub first_fill: u64,
    pub fill: u64,
    /// What a socket counts against its capacity besides the bytes.
    pub overhead: u64,
    pub capacity: u64,
    /// A write would block. That can be so well below the capacity.
    pub full: bool,
    /// Somebody took bytes from it while it was watched.
    pub was_read: bool,
    /// For how long it has been seen to hold bytes.
    pub waited_ms: u64,
    /// Nobody can write to it any more.
    pub hung_up: bool,
    /// Whether its bytes include JSON-RPC. Looked at only when it is full.
    pub holds_protocol: Option<bool>,
}

/// One descriptor on a [`Pipe`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct End {
    pub pid: u32,
    /// The same as [`Process::live_thread`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub live_thread: Option<u32>,
    pub fd: u32,
    pub blocking: bool,
    /// An epoll set of the process watches it in this direction.
    pub watched: bool,
}

impl Snapshot {
    pub fn from_json(bytes: &[u8]) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let bad = |error| {
            Error::BadSnapshot(format!("not a snapshot from `sump doctor --save`: {error}"))
        };
        let bytes = sump_wire::text::without_bom(bytes);
        match serde_json::from_slice::<Versioned>(bytes).map_err(bad)?.version {
            VERSION => serde_json::from_slice(bytes).map_err(bad),
            other => Err(Error::BadSnapshot(format!(
                "the snapshot has version {other}, and this sump reads version {VERSION}"
            ))),
        }
    }
}

impl Process {
    /// The id under which /proc shows its descriptors.
    pub(crate) fn proc_id(&self) -> u32 {
        self.live_thread.unwrap_or(self.pid)
    }

    pub fn waits_in(&self, wait: Wait) -> bool {
        self.threads.iter().any(|thread| thread.wait == wait)
    }

    /// A process under `strace` is often seen stopped, but it moves.
    pub fn is_stopped(&self) -> bool {
        self.waits_in(Wait::Stopped) && self.threads.iter().all(|thread| !thread.ran)
    }
}

impl Thread {
    /// Whether it waits for no other thread or process. One that has only just woken or fallen
    /// asleep shows no `wchan`, which on a busy machine happens often.
    pub(crate) fn runs_or_sleeps(&self) -> bool {
        matches!(self.wait, Wait::Other | Wait::Running) || (self.wait == Wait::Unknown && self.ran)
    }
}

impl Pipe {
    /// It carries somebody's stderr.
    pub fn is_log(&self) -> bool {
        self.writers.iter().any(|end| end.fd == 2)
    }
}

impl End {
    /// The id under which /proc shows this descriptor.
    pub(crate) fn proc_id(self) -> u32 {
        self.live_thread.unwrap_or(self.pid)
    }

    /// Its link in /proc.
    pub(crate) fn path(self) -> String {
        format!("/proc/{}/fd/{}", self.proc_id(), self.fd)
    }
}

impl Wait {
    pub(crate) fn is_write(self) -> bool {
        matches!(self, Self::PipeWrite | Self::SocketWrite)
    }

    pub(crate) fn is_read(self) -> bool {
        matches!(self, Self::PipeRead | Self::SocketRead)
    }
}
