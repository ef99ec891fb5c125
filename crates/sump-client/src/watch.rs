//! Notices when a server's source files change, by looking at them a few times a second.
//!
//! Looking needs nothing from the system, so it works on network mounts and in containers too.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use wildmatch::WildMatch;

use crate::journal::Journal;

const SHORTEST_INTERVAL: Duration = Duration::from_millis(200);

/// The pause is at least this many times as long as a look, so that a large tree costs little CPU.
const PAUSE_FACTOR: u32 = 20;

/// A look ends after this many files and folders.
const MAX_ENTRIES: usize = 20_000;

/// Dropping it ends its thread.
pub struct Watch {
    changes: mpsc::Receiver<PathBuf>,
    _stop: SyncSender<()>,
}

impl Watch {
    /// The patterns are relative to `folder`.
    pub fn start(
        folder: PathBuf,
        patterns: Vec<String>,
        journal: Arc<Journal>,
    ) -> io::Result<Self> {
        let ((sender, changes), (stop, stopped)) = (mpsc::channel(1), sync_channel(0));
        std::thread::Builder::new().name("sump-watch".into()).spawn(move || {
            let mut last = Snapshot::take(&folder, &patterns);
            journal.note(&last.describe(&folder, &patterns));
            let mut changed = None;
            while stopped.recv_timeout(last.pause) == Err(RecvTimeoutError::Timeout) {
                let next = Snapshot::take(&folder, &patterns);
                // A save or a build changes several files, so a change is told once all is quiet.
                if let Some(path) = next.difference_from(&last) {
                    changed = Some(path.to_owned());
                } else if let Some(path) = changed.take() {
                    // If the channel is full, a restart is on its way already.
                    let _ = sender.try_send(path);
                }
                last = next;
            }
        })?;
        Ok(Self { changes, _stop: stop })
    }

    /// Gives one of the files that have changed.
    pub fn poll_changed(&mut self, cx: &mut Context<'_>) -> Option<PathBuf> {
        match self.changes.poll_recv(cx) {
            Poll::Ready(path) => path,
            Poll::Pending => None,
        }
    }
}

/// A file's inode, size and time of last change, in seconds and nanoseconds.
type Version = (u64, u64, i64, i64);

struct Snapshot {
    files: BTreeMap<PathBuf, Version>,
    entries_left: usize,
    /// How long to wait before the next one.
    pause: Duration,
}

impl Snapshot {
    fn take(folder: &Path, patterns: &[String]) -> Self {
        let began = Instant::now();
        let mut snapshot =
            Self { files: BTreeMap::new(), entries_left: MAX_ENTRIES, pause: Duration::ZERO };
        for pattern in patterns {
            let parts: Vec<_> = Path::new(pattern).iter().filter_map(OsStr::to_str).collect();
            snapshot.add(folder, &parts);
        }
        snapshot.pause = SHORTEST_INTERVAL.max(began.elapsed() * PAUSE_FACTOR);
        snapshot
    }

    /// Adds the files under `path` that match the remaining `parts` of a pattern.
    fn add(&mut self, path: &Path, parts: &[&str]) {
        match parts {
            [] | ["**"] => match path.metadata() {
                Ok(found) if found.is_dir() => self.add(path, &["**", "*"]),
                Ok(found) => self.add_file(path, &found),
                Err(_) => {}
            },
            // This spares a second walk through each folder that the `*` would match.
            ["**", "*"] => {
                for (path, is_folder) in self.entries(path) {
                    if is_folder {
                        self.add(&path, parts);
                    } else if let Some(found) = path.metadata().ok().filter(|it| !it.is_dir()) {
                        self.add_file(&path, &found);
                    }
                }
            }
            ["**", rest @ ..] => {
                self.add(path, rest);
                for (folder, _) in self.entries(path).iter().filter(|(_, is_folder)| *is_folder) {
                    self.add(folder, parts);
                }
            }
            [part, rest @ ..] if part.contains(['*', '?']) => {
                let pattern = WildMatch::new(part);
                for (path, _) in self.entries(path) {
                    if pattern.matches(&path.file_name().unwrap_or_default().to_string_lossy()) {
                        self.add(&path, rest);
                    }
                }
            }
            [part, rest @ ..] => self.add(&path.join(part), rest),
        }
    }

    fn add_file(&mut self, path: &Path, found: &std::fs::Metadata) {
        let version = (found.ino(), found.len(), found.mtime(), found.mtime_nsec());
        self.files.insert(path.to_owned(), version);
    }

    /// What a wildcard can match in a folder, and whether each is a folder. A link never counts as
    /// one, since it could lead in a circle.
    fn entries(&mut self, folder: &Path) -> Vec<(PathBuf, bool)> {
        let all = folder.read_dir().into_iter().flatten().flatten().take(self.entries_left);
        let all: Vec<_> = all.collect();
        self.entries_left -= all.len();
        let sources = all.into_iter().filter(|entry| !is_generated(&entry.file_name()));
        sources.map(|it| (it.path(), it.file_type().is_ok_and(|kind| kind.is_dir()))).collect()
    }

    fn difference_from<'a>(&'a self, other: &'a Self) -> Option<&'a Path> {
        let differs = |path: &&PathBuf| self.files.get(*path) != other.files.get(*path);
        self.files.keys().chain(other.files.keys()).find(differs).map(PathBuf::as_path)
    }

    fn describe(&self, folder: &Path, patterns: &[String]) -> String {
        let (patterns, count) = (patterns.join(", "), self.files.len());
        let cut =
            if self.entries_left == 0 { "; there are too many to watch them all" } else { "" };
        let folder = std::path::absolute(folder).unwrap_or_else(|_| folder.into());
        format!("watching {patterns} (files: {count}{cut}) from {}", folder.display())
    }
}

/// Editors and the server itself write these, which must not restart it.
fn is_generated(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    name.starts_with(b".")
        || name.ends_with(b"~")
        || name == b"__pycache__"
        || name == b"node_modules"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_finds_its_files_and_none_that_is_generated() {
        let folder = tempfile::tempdir().unwrap();
        let files = ".env a.py b.js src/c.py src/c.py~ src/.c.swp src/d/e.py src/__pycache__/c.pyc";
        for path in files.split(' ').map(|file| folder.path().join(file)) {
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, "").unwrap();
        }
        std::os::unix::fs::symlink("..", folder.path().join("src/up")).unwrap();
        for (pattern, expected) in [
            ("src/**", "src/c.py src/d/e.py"),
            ("./src/", "src/c.py src/d/e.py"),
            ("**/*.py", "a.py src/c.py src/d/e.py"),
            ("?.*", "a.py b.js"),
            (".env", ".env"),
            (&format!("{}/b.js", folder.path().display()), "b.js"),
            ("missing/**", ""),
        ] {
            let found = Snapshot::take(folder.path(), &[pattern.to_owned()]).files;
            let found = found.keys().map(|it| it.strip_prefix(&folder).unwrap().to_str().unwrap());
            assert_eq!(found.collect::<Vec<_>>().join(" "), expected, "{pattern}");
        }
    }
}
