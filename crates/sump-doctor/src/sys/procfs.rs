//! Reads the files of /proc. Any of them may vanish or be forbidden at any moment.

use std::fs::File;
use std::io::{self, Read};

use crate::parse::{self, Stat, Wait};

/// A command line or a large epoll set can be this long; what follows is left out.
const LONGEST_FILE_BYTES: u64 = 4 << 20;

/// The text of `/proc/PID/NAME`.
pub fn try_read(pid: u32, name: &str) -> io::Result<String> {
    let mut bytes = Vec::with_capacity(2048);
    let file = File::open(format!("/proc/{pid}/{name}"))?;
    #[allow(clippy::disallowed_methods, reason = "bounded by `take`")]
    file.take(LONGEST_FILE_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The same, or nothing.
pub fn read(pid: u32, name: &str) -> String {
    try_read(pid, name).unwrap_or_default()
}

fn stat(id: u32) -> Option<Stat> {
    parse::stat(&read(id, "stat"))
}

/// A process that has at least one running thread.
pub struct Running {
    pub stat: Stat,
    /// The id under which /proc shows its descriptors, arguments and memory. That is the process's
    /// id, unless its main thread has exited, and then the id of another of its threads.
    pub proc_id: u32,
}

/// Gives `None` if the process has ended, or is hidden from this user.
pub fn running(pid: u32) -> Option<Running> {
    let main = stat(pid)?;
    if !parse::has_exited(main.state) {
        return Some(Running { stat: main, proc_id: pid });
    }
    // Once the main thread has exited, /proc shows a zombie even if other threads still run.
    threads(pid).find_map(|tid| {
        let thread = stat(tid).filter(|thread| !parse::has_exited(thread.state))?;
        let Stat { state, resident_pages, .. } = thread;
        Some(Running { stat: Stat { state, resident_pages, ..main.clone() }, proc_id: tid })
    })
}

/// Whether the process exists though /proc will not show it, as when it is mounted with `hidepid`.
pub fn is_hidden(pid: u32) -> bool {
    let id = i32::try_from(pid).ok().and_then(rustix::process::Pid::from_raw);
    // Asking for a process's priority needs no rights, and does nothing to the process.
    stat(pid).is_none() && id.is_some() && rustix::process::getpriority_process(id).is_ok()
}

pub fn arguments(pid: u32) -> Vec<String> {
    parse::words(&read(pid, "cmdline"))
}

/// What a thread in this state waits for, by its `wchan`.
pub fn wait(pid: u32, tid: u32, state: char) -> Wait {
    parse::wait(state, &read(pid, &format!("task/{tid}/wchan")))
}

/// Where the link `/proc/PID/NAME` leads.
pub fn link(pid: u32, name: &str) -> io::Result<String> {
    Ok(std::fs::read_link(format!("/proc/{pid}/{name}"))?.to_string_lossy().into_owned())
}

/// The numbered entries of a folder: processes, threads or descriptors.
pub fn numbered(folder: &str) -> io::Result<impl Iterator<Item = u32> + use<>> {
    let entries = std::fs::read_dir(folder)?;
    Ok(entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok()))
}

pub fn threads(pid: u32) -> impl Iterator<Item = u32> {
    numbered(&format!("/proc/{pid}/task")).into_iter().flatten()
}

/// The children that one thread started.
pub fn children(pid: u32, tid: u32) -> Vec<u32> {
    let list = read(pid, &format!("task/{tid}/children"));
    list.split_whitespace().filter_map(|child| child.parse().ok()).collect()
}

pub fn resident_bytes(stat: &Stat) -> u64 {
    stat.resident_pages.saturating_mul(rustix::param::page_size() as u64)
}
