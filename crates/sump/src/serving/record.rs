//! `serve.json`: how the daemon was started, so that the next one after a crash is the same.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::{fs, io};

use serde::{Deserialize, Serialize};
use sump_gateway::store::home::{Home, write_private};

const VERSION: u32 = 1;

/// The flags of `sump serve` that the next daemon keeps. `--no-auth` is never among them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Flags {
    /// An absolute path.
    pub config: Option<PathBuf>,
    pub http: Option<SocketAddr>,
}

impl Flags {
    /// These flags, with those of `kept` in place of the missing ones.
    pub fn or(self, kept: Self) -> Self {
        Self { config: self.config.or(kept.config), http: self.http.or(kept.http) }
    }

    /// As on a command line.
    pub fn words(&self) -> Vec<OsString> {
        let config = self.config.iter().map(|file| ["--config".into(), file.into()]);
        let http = self.http.iter().map(|address| ["--http".into(), address.to_string().into()]);
        config.chain(http).flatten().collect()
    }

    /// The flags on a running daemon's command line, where /proc shows that. The first release
    /// wrote no record.
    pub fn of_process(pid: u32) -> Self {
        let command_line = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        let words: Vec<&str> = command_line.split('\0').collect();
        let value = |flag: &str| {
            words.iter().enumerate().find_map(|(at, word)| match word.strip_prefix(flag)? {
                "" => words.get(at + 1).copied(),
                joined => joined.strip_prefix('='),
            })
        };
        let directory = fs::read_link(format!("/proc/{pid}/cwd")).unwrap_or_default();
        Self {
            config: value("--config").map(|file| directory.join(file)),
            http: value("--http").and_then(|address| address.parse().ok()),
        }
    }
}

/// It exists while a daemon runs, and after one has crashed.
#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    version: u32,
    pub pid: u32,
    /// Whether a service manager runs that daemon.
    pub service: bool,
    #[serde(flatten)]
    pub flags: Flags,
}

/// It lies beside the socket, since clients strip the variables that move sump's other folders.
fn path(home: &Home) -> PathBuf {
    home.socket().with_file_name("serve.json")
}

impl Record {
    pub fn of_this_process(flags: Flags, service: bool) -> Self {
        Self { version: VERSION, pid: std::process::id(), service, flags }
    }

    /// A file that is damaged, or of a later version, counts as none.
    pub fn read(home: &Home) -> Option<Self> {
        let record: Self = serde_json::from_slice(&fs::read(path(home)).ok()?).ok()?;
        (record.version == VERSION).then_some(record)
    }

    pub fn write(&self, home: &Home) -> io::Result<()> {
        write_private(&path(home), &serde_json::to_vec(self)?)
    }

    pub fn forget(home: &Home) {
        let _ = fs::remove_file(path(home));
    }
}

/// The flags of the daemon that runs, or that last crashed.
pub fn kept_flags(home: &Home) -> Flags {
    Record::read(home).map(|record| record.flags).unwrap_or_default()
}
