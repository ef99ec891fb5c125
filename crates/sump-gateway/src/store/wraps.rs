//! The file in which each running `wrap` keeps its status.
//!
//! The wrap holds a lock on its file, so a file that can be locked was left by one that was killed.

use std::fs::{self, File};
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::store::home::{Home, make_folder_for};
use crate::store::log::is_still_at;
use sump_core::overview::{ServerStatus, VERSION, millis};

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    /// Readers add the time since then to every age, so an idle wrap need not write.
    written_at_ms: u64,
    server: ServerStatus,
}

fn now_ms() -> u64 {
    millis(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
}

/// Writes on a thread of its own, since the disk may be full or stuck.
pub struct WrapFile {
    home: Home,
    /// It starts with the first update, and so does not delay the server's start.
    writer: Option<Writer>,
}

struct Writer {
    updates: SyncSender<Stored>,
    ended: std::sync::mpsc::Receiver<()>,
}

impl Writer {
    fn start(home: Home) -> Self {
        let path = home.wraps().join(format!("{}.json", std::process::id()));
        let ((updates, received), (running, ended)) = (sync_channel::<Stored>(1), sync_channel(0));
        let keep = move || {
            let (_running, mut _locked) = (running, None);
            // Nothing else would clear away the files of wraps that were killed.
            files(&home).for_each(|path| drop(open_if_live(&path)));
            for stored in received {
                _locked = write(&path, &stored).ok().or(_locked);
                crate::sys::heap::trim();
            }
            let _ = fs::remove_file(&path);
        };
        let _ = std::thread::Builder::new().name("sump-status".into()).spawn(keep);
        Self { updates, ended }
    }
}

impl WrapFile {
    pub fn new(home: &Home) -> Self {
        Self { home: home.clone(), writer: None }
    }

    /// Says whether the update was taken. It is not while an earlier one waits.
    pub fn update(&mut self, server: ServerStatus) -> bool {
        let writer = self.writer.get_or_insert_with(|| Writer::start(self.home.clone()));
        writer
            .updates
            .try_send(Stored { version: VERSION, written_at_ms: now_ms(), server })
            .is_ok()
    }

    pub fn remove(self) {
        if let Some(Writer { updates, ended }) = self.writer {
            drop(updates);
            let _ = ended.recv_timeout(Duration::from_millis(500));
        }
    }
}

fn write(path: &Path, stored: &Stored) -> io::Result<File> {
    let mut draft = tempfile::NamedTempFile::new_in(make_folder_for(path)?)?;
    draft.as_file().lock()?;
    draft.write_all(&serde_json::to_vec(stored)?)?;
    Ok(draft.persist(path)?)
}

fn files(home: &Home) -> impl Iterator<Item = PathBuf> {
    let paths =
        fs::read_dir(home.wraps()).into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| path.extension().is_some_and(|ending| ending == "json"))
}

/// Opens a running wrap's file, and removes any other.
fn open_if_live(path: &Path) -> Option<File> {
    loop {
        let file = File::open(path).ok()?;
        if file.try_lock_shared().is_err() {
            return Some(file);
        }
        // The lock is also free on a file that its wrap has just replaced.
        if is_still_at(&file, path) {
            let _ = fs::remove_file(path);
            return None;
        }
    }
}

/// The servers of all running wraps, by name.
pub fn read_all(home: &Home) -> Vec<ServerStatus> {
    let read = |path: PathBuf| {
        let stored: Stored = serde_json::from_reader(BufReader::new(open_if_live(&path)?)).ok()?;
        let (mut server, age_ms) = (stored.server, now_ms().saturating_sub(stored.written_at_ms));
        let ages = server.calls.iter_mut().map(|call| &mut call.age_ms);
        ages.chain(&mut server.uptime_ms).for_each(|age| *age += age_ms);
        Some(server)
    };
    let mut servers: Vec<ServerStatus> = files(home).filter_map(read).collect();
    servers.sort_by(|a, b| (&a.name, a.wrap_pid).cmp(&(&b.name, b.wrap_pid)));
    servers
}
