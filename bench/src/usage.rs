//! What a process holds, by /proc.

use std::fs;

use anyhow::{Context, Result};

#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub resident_bytes: i64,
    pub peak_bytes: i64,
    /// Heap and stacks. The rest is pages of files, which come and go as the kernel likes.
    pub own_bytes: i64,
    pub threads: i64,
    pub descriptors: i64,
    /// Zombies too.
    pub children: i64,
}

impl Usage {
    pub fn of(pid: u32) -> Result<Self> {
        let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
        let field = |name: &str| {
            let value = status.lines().find_map(|line| line.strip_prefix(name));
            let number = value.and_then(|value| value.split_whitespace().next()?.parse().ok());
            number.with_context(|| format!("process {pid} has ended: it has no {name}"))
        };
        let kilobytes = |name| field(name).map(|count: i64| count * 1024);
        let is_child = |entry: &fs::DirEntry| {
            let stat = fs::read_to_string(entry.path().join("stat")).unwrap_or_default();
            let parent = stat.rsplit_once(") ").and_then(|(_, rest)| rest.split(' ').nth(1));
            parent == Some(&pid.to_string())
        };
        Ok(Self {
            resident_bytes: kilobytes("VmRSS:")?,
            peak_bytes: kilobytes("VmHWM:")?,
            own_bytes: kilobytes("RssAnon:")?,
            threads: field("Threads:")?,
            descriptors: fs::read_dir(format!("/proc/{pid}/fd"))?.count().try_into()?,
            children: fs::read_dir("/proc")?.flatten().filter(is_child).count().try_into()?,
        })
    }
}
