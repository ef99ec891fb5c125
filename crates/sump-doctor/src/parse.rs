//! The text of /proc, as values. Every function here is pure and accepts any input.

use serde::{Deserialize, Serialize};

/// What the doctor uses of `/proc/PID/stat`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stat {
    pub name: String,
    pub state: char,
    pub parent: u32,
    pub group: u32,
    pub cpu_ticks: u64,
    pub start_ticks: u64,
    pub resident_pages: u64,
}

pub fn stat(text: &str) -> Option<Stat> {
    // A process chooses its own name, spaces and parentheses included.
    let (name, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
    let fields: Vec<&str> = rest.split(' ').take(22).collect();
    Some(Stat {
        name: name.to_owned(),
        state: fields.first()?.chars().next()?,
        parent: fields.get(1)?.parse().ok()?,
        group: fields.get(2)?.parse().ok()?,
        cpu_ticks: fields
            .get(11)?
            .parse::<u64>()
            .ok()?
            .saturating_add(fields.get(12)?.parse().ok()?),
        start_ticks: fields.get(19)?.parse().ok()?,
        resident_pages: fields.get(21)?.trim().parse().ok()?,
    })
}

/// The first word after `key:`, in the format of `status`, `io` and `fdinfo`.
pub fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines()
        .find_map(|line| line.strip_prefix(key)?.strip_prefix(':')?.split_whitespace().next())
}

/// A decimal [`field`].
pub fn number(text: &str, key: &str) -> Option<u64> {
    field(text, key)?.parse().ok()
}

/// The state letter in `status`.
pub fn state(status: &str) -> Option<char> {
    field(status, "State")?.chars().next()
}

/// Whether a state letter is that of a thread that has exited.
pub fn has_exited(state: char) -> bool {
    matches!(state, 'Z' | 'X')
}

/// The words of `/proc/PID/cmdline` or `environ`.
pub fn words(text: &str) -> Vec<String> {
    // A process that sets its title pads the rest with zeros.
    text.trim_end_matches('\0').split_terminator('\0').map(str::to_owned).collect()
}

/// The soft limit on descriptors in `/proc/PID/limits`.
pub fn descriptor_limit(text: &str) -> Option<u64> {
    let rest = text.lines().find_map(|line| line.strip_prefix("Max open files"))?;
    rest.split_whitespace().next()?.parse().ok()
}

/// The inode in a descriptor's link such as `pipe:[4021]`.
pub fn inode(link: &str, kind: &str) -> Option<u64> {
    link.strip_prefix(kind)?.strip_prefix(":[")?.strip_suffix(']')?.parse().ok()
}

/// How a descriptor was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mode {
    pub reads: bool,
    pub writes: bool,
    pub blocking: bool,
}

pub fn mode(fdinfo: &str) -> Option<Mode> {
    let flags = u32::from_str_radix(field(fdinfo, "flags")?, 8).ok()?;
    Some(Mode { reads: flags & 3 != 1, writes: flags & 3 != 0, blocking: flags & 0o4000 == 0 })
}

/// One descriptor that an event loop watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Watch {
    pub fd: u32,
    pub input: bool,
    pub output: bool,
}

/// The lines of an epoll descriptor's `fdinfo`.
pub fn watches(fdinfo: &str) -> Vec<Watch> {
    let watch = |line: &str| {
        let mut words = line.strip_prefix("tfd:")?.split_whitespace();
        let fd = words.next()?.parse().ok()?;
        let events = u32::from_str_radix(words.nth(1)?, 16).ok()?;
        Some(Watch { fd, input: events & 1 != 0, output: events & 4 != 0 })
    };
    fdinfo.lines().filter_map(watch).collect()
}

/// What a thread is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Wait {
    Running,
    Stopped,
    PipeRead,
    PipeWrite,
    SocketRead,
    SocketWrite,
    /// A futex: a lock or a condition.
    Lock,
    Epoll,
    /// `poll` or `select`, which do not show what they watch.
    Poll,
    Child,
    Accept,
    Other,
    /// Asleep, and the kernel does not say where.
    Unknown,
}

/// Reads a thread's state letter and `wchan`. The names differ by kernel and gain suffixes.
pub fn wait(state: char, wchan: &str) -> Wait {
    const PLACES: [(&str, Wait); 17] = [
        ("pipe_write", Wait::PipeWrite),
        ("pipe_wait_writable", Wait::PipeWrite),
        ("pipe_read", Wait::PipeRead),
        ("pipe_wait_readable", Wait::PipeRead),
        ("pipe_wait", Wait::Unknown),
        ("sock_alloc_send", Wait::SocketWrite),
        ("unix_stream_read", Wait::SocketRead),
        ("unix_stream_data_wait", Wait::SocketRead),
        ("futex", Wait::Lock),
        ("epoll", Wait::Epoll),
        ("ep_poll", Wait::Epoll),
        ("poll", Wait::Poll),
        ("do_select", Wait::Poll),
        ("do_wait", Wait::Child),
        ("kernel_wait", Wait::Child),
        ("accept", Wait::Accept),
        ("skb_wait_for_more_packets", Wait::Accept),
    ];
    match (state, wchan.trim()) {
        ('R', _) => Wait::Running,
        ('T' | 't', _) => Wait::Stopped,
        (_, "" | "0") => Wait::Unknown,
        (_, wchan) => PLACES
            .iter()
            .find(|(name, _)| wchan.contains(name))
            .map_or(Wait::Other, |place| place.1),
    }
}

/// The system call that a thread sleeps in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    Read {
        fd: u32,
    },
    Write {
        fd: u32,
    },
    Futex {
        address: u64,
        timed: bool,
    },
    Epoll,
    Poll,
    /// `pid` is absent when any child will do.
    Child {
        pid: Option<u32>,
    },
    Other,
}

/// Reads `/proc/PID/task/TID/syscall` on the architecture that Rust calls `arch`.
pub fn call(text: &str, arch: &str) -> Option<Call> {
    let mut words = text.split_whitespace();
    let number: u32 = words.next()?.parse().ok()?;
    let mut argument = || u64::from_str_radix(words.next()?.strip_prefix("0x")?, 16).ok();
    let (first, second, _, fourth) = (argument()?, argument()?, argument()?, argument()?);
    // A descriptor is an int, and the rest of its register may hold anything.
    let fd = first as u32;
    let arch = if matches!(arch, "riscv64" | "loongarch64") { "aarch64" } else { arch };
    Some(match (arch, number) {
        ("x86_64", 0 | 19 | 45 | 47) | ("aarch64", 63 | 65 | 207 | 212) => Call::Read { fd },
        ("x86_64", 1 | 20 | 44 | 46) | ("aarch64", 64 | 66 | 206 | 211) => Call::Write { fd },
        ("x86_64", 202) | ("aarch64", 98) => Call::Futex { address: first, timed: fourth != 0 },
        ("x86_64", 232 | 281 | 441) | ("aarch64", 22 | 441) => Call::Epoll,
        ("x86_64", 7 | 23 | 270 | 271) | ("aarch64", 72 | 73) => Call::Poll,
        ("x86_64", 61) | ("aarch64", 260) => Call::Child { pid: (fd as i32 > 0).then_some(fd) },
        ("x86_64", 247) | ("aarch64", 95) => {
            Call::Child { pid: (first == 1).then_some(second as u32) }
        }
        ("x86_64" | "aarch64", _) => Call::Other,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const STAT: &str = "7 (a) S 9 (b) T 3 5 5 0 -1 0 1 0 0 0 0 0 0 0 20 0 1 0 812 9000 44 0\n";

    #[test]
    fn a_name_cannot_forge_the_fields_after_it() {
        let stat = stat(STAT).expect("a stat");
        assert_eq!((stat.name.as_str(), stat.state), ("a) S 9 (b", 'T'));
        assert_eq!(
            (stat.parent, stat.group, stat.start_ticks, stat.resident_pages),
            (3, 5, 812, 44)
        );
    }

    #[test]
    fn a_field_is_found_by_its_whole_name() {
        let status = "nonvoluntary_ctxt_switches:\t9\nvoluntary_ctxt_switches:\t4\n";
        assert_eq!(number(status, "voluntary_ctxt_switches"), Some(4));
        assert_eq!(number(status, "voluntary"), None);
    }

    #[test]
    fn flags_are_octal_and_events_hexadecimal() {
        let info = "flags:\t02004001\ntfd:        8 events: 8000201c data: 8  pos:0 ino:30b8\n";
        assert_eq!(mode(info), Some(Mode { reads: false, writes: true, blocking: false }));
        assert_eq!(watches(info), [Watch { fd: 8, input: false, output: true }]);
    }

    #[test]
    fn waits_are_known_by_every_kernels_name() {
        for (wchan, expected) in [
            ("anon_pipe_write", Wait::PipeWrite),
            ("pipe_read", Wait::PipeRead),
            ("futex_wait_queue_me", Wait::Lock),
            ("ep_poll", Wait::Epoll),
            ("poll_schedule_timeout.constprop.0", Wait::Poll),
            ("hrtimer_nanosleep", Wait::Other),
            ("0", Wait::Unknown),
        ] {
            assert_eq!(wait('S', wchan), expected, "{wchan}");
        }
        assert_eq!(wait('T', "pipe_read"), Wait::Stopped);
    }

    #[test]
    fn a_call_is_read_by_its_architecture() {
        let line = "64 0x2 0x7f00 0x40 0x0 0x0 0x0 0x7ffc 0x7f12";
        assert_eq!(call(line, "aarch64"), Some(Call::Write { fd: 2 }));
        assert_eq!(call(line, "x86_64"), Some(Call::Other));
        assert_eq!(call(line, "s390x"), None);
        assert_eq!(call("running", "x86_64"), None);
        assert_eq!(call("-1 0x7ffc 0x7f12", "x86_64"), None);
    }

    #[test]
    fn a_stat_cut_short_is_refused() {
        let last = STAT.find(" 44").expect("the last field");
        assert!((0..=last).all(|end| stat(&STAT[..end]).is_none()));
    }
}
