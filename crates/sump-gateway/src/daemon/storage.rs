//! The files that the daemon writes: the catalogs and `state.json`. One thread writes them, so a
//! disk that is full or stuck holds up nothing else.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use sump_core::overview::Overview;
use sump_core::router::{Catalog, MAX_STORED_CATALOGS};

use crate::store::home::{Home, write_private};

const STATE_PERIOD: Duration = Duration::from_secs(2);
const FINISH_TIMEOUT: Duration = Duration::from_secs(1);

/// The version of the files in the cache. A file of another is only a cache miss.
const CATALOG_VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct StoredCatalog {
    version: u32,
    catalog: Catalog,
}

enum Request {
    Store(String, Catalog),
    /// Do what came before, remove `state.json`, and drop this sender.
    Finish(SyncSender<()>),
}

#[derive(Clone)]
pub(super) struct Storage(SyncSender<Request>);

/// The other end of [`Storage`].
pub(super) struct StorageThread(Receiver<Request>);

impl Storage {
    pub fn new() -> (Self, StorageThread) {
        let (sender, receiver) = sync_channel(MAX_STORED_CATALOGS);
        (Self(sender), StorageThread(receiver))
    }

    /// A catalog that is not stored costs one start of its server.
    pub fn store(&self, name: String, catalog: Catalog) {
        let _ = self.0.try_send(Request::Store(name, catalog));
    }

    pub fn finish(&self) {
        let (finishing, finished) = sync_channel(0);
        drop(self.0.try_send(Request::Finish(finishing)));
        let _ = finished.recv_timeout(FINISH_TIMEOUT);
    }
}

impl StorageThread {
    pub fn run(self, home: &Home, survey: impl Fn() -> Overview) {
        let mut state_at = Instant::now();
        loop {
            match self.0.recv_timeout(state_at.saturating_duration_since(Instant::now())) {
                Ok(Request::Store(name, catalog)) => {
                    let file = home.cache().join(name + ".json");
                    write_json(&file, &StoredCatalog { version: CATALOG_VERSION, catalog });
                }
                Ok(Request::Finish(_finishing)) => return drop(fs::remove_file(home.state_file())),
                Err(_) => {}
            }
            if state_at <= Instant::now() {
                // Arguments can hold passwords, which `history = "off"` promises to keep off the disk.
                write_json(&home.state_file(), &Overview { pending: Vec::new(), ..survey() });
                crate::sys::heap::trim();
                state_at = Instant::now() + STATE_PERIOD;
            }
        }
    }
}

fn write_json(file: &Path, value: &impl Serialize) {
    if let Ok(json) = serde_json::to_vec(value) {
        let _ = write_private(file, &json);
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
    for file in files.drain(files.len().min(MAX_STORED_CATALOGS)..) {
        let _ = fs::remove_file(file);
    }
    let read = |file: &PathBuf| {
        let stored: StoredCatalog = serde_json::from_slice(&fs::read(file).ok()?).ok()?;
        (stored.version == CATALOG_VERSION)
            .then_some((file.file_stem()?.to_str()?.into(), stored.catalog))
    };
    files.iter().filter_map(read).collect()
}
