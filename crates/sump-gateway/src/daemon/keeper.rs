//! The thread that touches the disk for the daemon: the config, `state.json` and the catalogs.
//! A disk that is full or stuck holds up nothing else.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::Daemon;
use crate::config::{Config, ConfigError};
use crate::store::home::{Home, write_private};
use sump_core::router::{Catalog, MOST_CATALOGS};

const LOOK_EVERY: Duration = Duration::from_millis(250);
const STATE_EVERY: Duration = Duration::from_secs(2);

/// The version of the files in the cache. A file of another is only a cache miss.
const CATALOG_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct StoredCatalog {
    version: u32,
    catalog: Catalog,
}

pub(super) enum Chore {
    Store(String, Catalog),
    /// Do what came before, tidy up, and drop this sender.
    Leave(SyncSender<()>),
}

pub(super) struct Chores(SyncSender<Chore>);

impl Chores {
    pub fn new() -> (Self, Receiver<Chore>) {
        let (sender, receiver) = sync_channel(256);
        (Self(sender), receiver)
    }

    /// A catalog that is not stored costs one start of its server.
    pub fn store(&self, key: String, catalog: Catalog) {
        let _ = self.0.try_send(Chore::Store(key, catalog));
    }

    pub fn finish(&self) {
        let (leaving, left) = sync_channel(0);
        drop(self.0.try_send(Chore::Leave(leaving)));
        let _ = left.recv_timeout(Duration::from_secs(1));
    }
}

/// Reads the newest catalogs, and removes the rest.
pub(super) fn load_catalogs(home: &Home) -> BTreeMap<String, Catalog> {
    let mut files: Vec<PathBuf> =
        fs::read_dir(home.cache()).into_iter().flatten().flatten().map(|it| it.path()).collect();
    files.retain(|file| file.extension().is_some_and(|ending| ending == "json"));
    files.sort_by_cached_key(|file| {
        std::cmp::Reverse(fs::metadata(file).and_then(|it| it.modified()).ok())
    });
    files.drain(files.len().min(MOST_CATALOGS)..).for_each(|file| drop(fs::remove_file(file)));
    let read = |file: &PathBuf| {
        let stored: StoredCatalog = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
        (stored.version == CATALOG_VERSION)
            .then_some((file.file_stem()?.to_str()?.into(), stored.catalog))
    };
    files.iter().filter_map(read).collect()
}

/// The files that a config was read from, or that a broken one tried, and how each looked.
#[derive(PartialEq)]
pub(super) struct Sources(Vec<(PathBuf, Option<[i64; 4]>)>);

impl Sources {
    /// `config_file` may be missing yet.
    pub fn look(config_file: &Path, config: &Config) -> Self {
        let others = config.files.iter().filter(|file| *file != config_file).map(PathBuf::as_path);
        Self::at([config_file].into_iter().chain(others))
    }

    fn at<'a>(files: impl Iterator<Item = &'a Path>) -> Self {
        let stamp = |it: fs::Metadata| {
            [it.ino().cast_signed(), it.len().cast_signed(), it.ctime(), it.ctime_nsec()]
        };
        Self(files.map(|file| (file.into(), fs::metadata(file).ok().map(stamp))).collect())
    }

    fn files(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|(file, _)| file.as_path())
    }

    fn again(&self) -> Self {
        Self::at(self.files())
    }

    /// Reads the config, and gives its sources as they looked before that, so that an edit during
    /// the reading is noticed. If it names other files than these, that takes a second reading.
    fn load(mut self, config_file: &Path) -> (Self, Result<Config, ConfigError>) {
        loop {
            let config = crate::config::load(config_file);
            let files = config.as_ref().map_or_else(|error| &error.files, |config| &config.files);
            if self.files().eq(files) {
                return (self, config);
            }
            self = Self::at(files.iter().map(PathBuf::as_path));
        }
    }
}

impl Daemon {
    pub(super) fn keep(&self, chores: &Receiver<Chore>, config_file: &Path, mut loaded: Sources) {
        let (mut seen, mut look_at, mut state_at) =
            (loaded.again(), Instant::now(), Instant::now());
        loop {
            match chores.recv_timeout(look_at.saturating_duration_since(Instant::now())) {
                Ok(Chore::Store(key, catalog)) => {
                    let file = self.home().cache().join(key + ".json");
                    write_json(&file, &StoredCatalog { version: CATALOG_VERSION, catalog });
                }
                Ok(Chore::Leave(_leaving)) => {
                    return drop(fs::remove_file(self.home().state_file()));
                }
                Err(_) => {}
            }
            if Instant::now() < look_at {
                continue;
            }
            let before = std::mem::replace(&mut seen, loaded.again());
            // An editor may empty a file before it writes it, and an empty config is valid. So an
            // edit counts only once it has stood still from one look to the next.
            if seen == before && seen != loaded {
                let (sources, config) = before.load(config_file);
                loaded = sources;
                self.reload(config.map_err(|error| error.to_string()));
            }
            if state_at <= Instant::now() {
                write_json(&self.home().state_file(), &self.survey());
                crate::sys::heap::trim();
                state_at = Instant::now() + STATE_EVERY;
            }
            look_at = Instant::now() + LOOK_EVERY;
        }
    }
}

fn write_json(file: &Path, value: &impl Serialize) {
    if let Ok(json) = serde_json::to_vec(value) {
        let _ = write_private(file, &json);
    }
}
