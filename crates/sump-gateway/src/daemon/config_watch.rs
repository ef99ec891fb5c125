//! Notices edits of the config, and looks at a new client's directory. Both touch the disk, so they
//! have a thread of their own.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use crate::config::{Config, ConfigError};

const LOOK_PERIOD: Duration = Duration::from_millis(250);

/// An editor may empty a file before it writes it, and an empty config is valid. So an edit counts
/// only once it has stood still for a while, and an empty file for longer.
const SETTLE_TIME: Duration = Duration::from_millis(30);

pub(super) const MAX_WAITING: usize = 1024;

/// A new client's request to put any edit of the config in force first. The answer is the
/// fingerprint of its directory.
pub(super) struct Refresh {
    pub directory: Option<PathBuf>,
    pub done: oneshot::Sender<Option<u64>>,
}

pub(crate) struct ConfigWatch {
    /// It may not exist yet.
    file: PathBuf,
    loaded: Sources,
}

impl ConfigWatch {
    pub fn new(file: PathBuf, config: &Config) -> Self {
        let others = config.files.iter().filter(|other| **other != file).map(PathBuf::as_path);
        Self { loaded: Sources::at([file.as_path()].into_iter().chain(others)), file }
    }

    pub(super) fn file(&self) -> &Path {
        &self.file
    }

    pub(super) fn run(
        mut self,
        requests: &Receiver<Refresh>,
        reload: impl Fn(Result<Config, ConfigError>),
    ) {
        let mut look_at = Instant::now();
        loop {
            let first = requests.recv_timeout(look_at.saturating_duration_since(Instant::now()));
            let waiting: Vec<Refresh> =
                first.into_iter().chain(requests.try_iter().take(MAX_WAITING)).collect();
            if let Some(config) = self.load_if_edited() {
                reload(config);
            }
            for Refresh { directory, done } in waiting {
                let _ = done.send(directory.and_then(|directory| fingerprint(&directory)));
            }
            look_at = Instant::now() + LOOK_PERIOD;
        }
    }

    fn load_if_edited(&mut self) -> Option<Result<Config, ConfigError>> {
        let mut seen = Some(self.loaded.again()).filter(|seen| *seen != self.loaded)?;
        std::thread::sleep(if seen.has_empty_file() { LOOK_PERIOD } else { SETTLE_TIME });
        // If the config now names other files, that takes a second reading.
        loop {
            let config = crate::config::load(&self.file);
            // An edit during the wait or the reading may have been read half done.
            if seen.again() != seen {
                return None;
            }
            let files = config.as_ref().map_or_else(|error| &error.files, |config| &config.files);
            if seen.files().eq(files) {
                self.loaded = seen;
                return Some(config);
            }
            seen = Sources::at(files.iter().map(PathBuf::as_path));
        }
    }
}

/// The files that a config was read from, or that a broken one tried, and how each looked.
#[derive(PartialEq)]
struct Sources(Vec<(PathBuf, Option<Stamp>)>);

#[derive(PartialEq)]
struct Stamp {
    inode: u64,
    bytes: u64,
    changed_at: (i64, i64),
}

impl Sources {
    fn at<'a>(files: impl Iterator<Item = &'a Path>) -> Self {
        let stamp = |it: fs::Metadata| Stamp {
            inode: it.ino(),
            bytes: it.len(),
            changed_at: (it.ctime(), it.ctime_nsec()),
        };
        Self(files.map(|file| (file.into(), fs::metadata(file).ok().map(stamp))).collect())
    }

    fn files(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|(file, _)| file.as_path())
    }

    fn again(&self) -> Self {
        Self::at(self.files())
    }

    fn has_empty_file(&self) -> bool {
        self.0.iter().any(|(_, stamp)| stamp.as_ref().is_none_or(|stamp| stamp.bytes == 0))
    }
}

/// A deleted folder's inode may go to the next one that is made, so its time of birth counts too.
fn fingerprint(directory: &Path) -> Option<u64> {
    let (found, mut hasher) = (fs::metadata(directory).ok()?, DefaultHasher::new());
    (found.dev(), found.ino(), found.created().ok()).hash(&mut hasher);
    Some(hasher.finish())
}
