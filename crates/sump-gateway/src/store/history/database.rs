//! Opens the history's file, creates it, and sets it aside if it is corrupt.
//!
//! Nothing here opens an existing database except through SQLite: closing any other descriptor of
//! the file would release all of this process's locks on it.

use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use rusqlite::config::DbConfig;
use rusqlite::{Connection, OpenFlags, TransactionBehavior};

use super::error::HistoryError;
use super::writers;
use crate::store::lock::FileLock;

pub const VERSION: u32 = 1;

/// SQLite's own wait backs off to 100 ms, which lets a writer starve among twenty others.
const LOCK_RETRY: Duration = Duration::from_millis(2);
const LOCK_TRIES: i32 = 5000;

const SET_ASIDE_MARK: &str = "corrupt-";

/// Which file a path names. It changes when the file is deleted or set aside.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FileId(u64, u64);

impl FileId {
    pub fn of(path: &Path) -> Option<Self> {
        fs::metadata(path).ok().map(|file| Self(file.dev(), file.ino()))
    }
}

/// Opens a file that exists.
pub fn connect(path: &Path) -> Result<Connection, HistoryError> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(path, flags)?;
    connection.busy_handler(Some(wait_for_lock))?;
    // Until the file is known to be sound and of this version, closing must not write to it.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
    Ok(connection)
}

/// The file's version, which is 0 until it has its tables.
pub fn check_version(connection: &Connection) -> Result<u32, HistoryError> {
    match connection.pragma_query_value(None, "user_version", |row| row.get(0))? {
        newer if newer > VERSION => Err(HistoryError::Newer(newer)),
        version => Ok(version),
    }
}

/// Creates an empty file unless there is one, and tells which file the path names.
pub fn create_if_missing(path: &Path) -> io::Result<FileId> {
    if !path.exists() {
        let _lock = lock(path)?;
        if !path.exists() {
            // What a deleted file has left behind would be taken for part of the new one.
            for suffix in ["-wal", "-shm"] {
                let _ = fs::remove_file(with_suffix(path, suffix));
            }
            // SQLite gives its other files the same mode.
            OpenOptions::new().append(true).create(true).mode(0o600).open(path)?;
        }
    }
    FileId::of(path).ok_or(io::ErrorKind::NotFound.into())
}

/// Removes the file if it has no bytes, and says whether it did.
pub fn remove_if_empty(path: &Path) -> io::Result<bool> {
    let is_empty = || fs::metadata(path).is_ok_and(|file| file.len() == 0);
    if !is_empty() {
        return Ok(false);
    }
    let _lock = lock(path)?;
    if is_empty() { fs::remove_file(path).map(|()| true) } else { Ok(false) }
}

/// Opens the file for writing, and makes its tables if it has none.
pub fn open(path: &Path) -> Result<Connection, HistoryError> {
    let mut connection = connect(path)?;
    if check_version(&connection)? == 0 {
        // Two that change the journal's mode at once fail without waiting.
        let _lock = lock(path)?;
        connection.execute_batch("PRAGMA auto_vacuum = INCREMENTAL; PRAGMA journal_mode = WAL")?;
        let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if check_version(&transaction)? == 0 {
            transaction.execute_batch(include_str!("schema.sql"))?;
            transaction.pragma_update(None, "user_version", VERSION)?;
        }
        transaction.commit()?;
    }
    connection.execute_batch("PRAGMA cache_size = -512; PRAGMA temp_store = MEMORY")?;
    Ok(connection)
}

/// Closes a sound file. The last one to do so leaves everything in the main file.
pub fn close(connection: Connection) {
    let _ = connection.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, false);
}

/// Renames the file `corrupt`, and gives its new path. `None` if another writer has done so.
pub fn set_aside(path: &Path, corrupt: FileId) -> io::Result<Option<PathBuf>> {
    let _lock = lock(path)?;
    if FileId::of(path) != Some(corrupt) {
        return Ok(None);
    }
    let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string().replace(':', "");
    let aside = with_suffix(path, &format!(".{SET_ASIDE_MARK}{time}"));
    fs::rename(path, &aside)?;
    // The latest records are in this one, if there is one.
    let _ = fs::rename(with_suffix(path, "-wal"), with_suffix(&aside, "-wal"));
    Ok(Some(aside))
}

/// The corrupt files that lie beside `path`.
pub fn files_set_aside(path: &Path) -> Vec<PathBuf> {
    let start = with_suffix(path, &format!(".{SET_ASIDE_MARK}")).display().to_string();
    let entries = path.parent().and_then(|folder| fs::read_dir(folder).ok());
    let is_one = |name: &str| name.starts_with(&start) && name.ends_with('Z');
    let paths = entries.into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| is_one(&path.to_string_lossy())).collect()
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut path = path.as_os_str().to_owned();
    path.push(suffix);
    path.into()
}

/// Keeps other processes from creating or renaming the database until the lock is dropped.
fn lock(path: &Path) -> io::Result<FileLock> {
    FileLock::acquire(&writers::folder_of(path).join("lock"), LOCK_RETRY * LOCK_TRIES as u32)
}

fn wait_for_lock(tries: i32) -> bool {
    std::thread::sleep(LOCK_RETRY);
    tries < LOCK_TRIES
}
