//! Which writers of the history are alive. A call with no outcome is running if its writer is, and
//! was interrupted otherwise.
//!
//! Each writer holds a lock on a file of its own, which the system releases however it ends. A pid
//! would not do, since pids are used again.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use crate::store::home::make_folder_for;

pub fn folder_of(history_file: &Path) -> PathBuf {
    history_file.with_added_extension("writers")
}

/// This process's proof of life.
pub struct WriterLock {
    path: PathBuf,
    _file: File,
}

impl WriterLock {
    /// Also removes the files of writers that were killed.
    pub fn acquire(history_file: &Path, writer: u32) -> io::Result<Self> {
        let path = folder_of(history_file).join(writer.to_string());
        // The file gets its name only once it is locked, so that nobody takes it for a dead one's.
        let draft = tempfile::NamedTempFile::new_in(make_folder_for(&path)?)?;
        draft.as_file().lock()?;
        let lock = Self { _file: draft.persist(&path)?, path };
        for (_, dead) in files(history_file).filter(|(_, path)| !is_locked(path)) {
            // Another writer may have been quicker.
            let _ = fs::remove_file(dead);
        }
        Ok(lock)
    }
}

impl Drop for WriterLock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

pub fn is_alive(history_file: &Path, writer: u32) -> bool {
    is_locked(&folder_of(history_file).join(writer.to_string()))
}

pub fn alive(history_file: &Path) -> Vec<u32> {
    files(history_file).filter(|(_, path)| is_locked(path)).map(|(writer, _)| writer).collect()
}

fn files(history_file: &Path) -> impl Iterator<Item = (u32, PathBuf)> {
    let entries = fs::read_dir(folder_of(history_file)).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.path())))
}

fn is_locked(path: &Path) -> bool {
    File::open(path).is_ok_and(|it| matches!(it.try_lock_shared(), Err(TryLockError::WouldBlock)))
}
