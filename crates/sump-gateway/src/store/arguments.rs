//! The files in which a person can read arguments that are too long for a question of `wrap`.

use std::collections::HashMap;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use sump_core::history::RecordId;
use tempfile::TempPath;
use tokio::task::JoinHandle;

use super::home::write_private;

/// A file this old was left by a `wrap` that was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

/// Each file is written on another thread, and deleted once its handle is dropped.
#[derive(Default)]
pub struct ArgumentFiles(HashMap<RecordId, JoinHandle<Option<TempPath>>>);

impl ArgumentFiles {
    /// `say` is told if the file cannot be written.
    pub fn write(
        &mut self,
        id: RecordId,
        path: PathBuf,
        json: String,
        say: impl FnOnce(&str) + Send + 'static,
    ) {
        let write = move || {
            let _ = remove_abandoned(&path);
            let written = write_private(&path, json.as_bytes());
            let file = written.and_then(|()| TempPath::try_from_path(&path));
            file.inspect_err(|error| say(&format!("cannot write {}: {error}", path.display()))).ok()
        };
        self.0.insert(id, tokio::task::spawn_blocking(write));
    }

    pub fn remove(&mut self, id: RecordId) {
        self.0.remove(&id);
    }
}

fn remove_abandoned(beside: &std::path::Path) -> io::Result<()> {
    for entry in fs::read_dir(beside.with_file_name(""))? {
        let entry = entry?;
        if entry.metadata()?.modified()?.elapsed().is_ok_and(|age| age > ABANDONED_AFTER) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
