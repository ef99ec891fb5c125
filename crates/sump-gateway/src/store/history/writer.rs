//! One process's hold on the history's file, through whatever happens to that file.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use rusqlite::Connection;
use sump_core::config::HistoryConfig;

use super::batch::{Batch, OpenRows, SecretsByServer};
use super::database::{self, FileId};
use super::error::HistoryError;
use super::prune::{self, Pruned, SearchedTo, Waiting};
use super::queue::Change;
use super::writers::WriterLock;

const AGE_CHECK_EVERY: Duration = Duration::from_secs(60);

pub type Say = Box<dyn Fn(&str) + Send>;

/// Where the bounds of size and age come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Bounds {
    /// The daemon's, which are stored in the file.
    Shared(HistoryConfig),
    /// These hold for this writer alone.
    Own(HistoryConfig),
    /// Those in the file.
    Stored,
}

pub struct Writer {
    path: PathBuf,
    pub say: Say,
    id: u32,
    lock: Option<WriterLock>,
    file_id: Option<FileId>,
    connection: Option<Connection>,
    progress: Progress,
    /// The bounds of the last complete pruning by age, and its time.
    pruned: Option<(Bounds, Instant)>,
}

/// What a writer knows of one file.
#[derive(Default)]
struct Progress {
    open_rows: OpenRows,
    searched_to: SearchedTo,
}

impl Writer {
    /// Touches no file yet.
    pub fn new(path: PathBuf, say: Say) -> Self {
        Self {
            path,
            say,
            id: getrandom::u32().unwrap_or_else(|_| std::process::id()),
            lock: None,
            file_id: None,
            connection: None,
            progress: Progress::default(),
            pruned: None,
        }
    }

    /// The error is a sentence that names the file.
    pub fn write(
        &mut self,
        changes: &[Change],
        secrets: &SecretsByServer,
        dropped: u64,
    ) -> Result<(), String> {
        let batch = Batch { changes, secrets, writer: self.id, dropped };
        self.with_file(|connection, progress| batch.write(connection, &mut progress.open_rows))
    }

    /// Whether the file has this call without an end.
    pub fn has_open_row(&self, change: &Change) -> bool {
        self.progress.open_rows.contains_key(&change.id)
    }

    pub fn prune(
        &mut self,
        bounds: Bounds,
        waiting: &dyn Fn() -> Waiting,
    ) -> Result<Pruned, String> {
        let checks_age =
            self.pruned.is_none_or(|(last, at)| last != bounds || at.elapsed() > AGE_CHECK_EVERY);
        let pruned = self.with_file(|connection, progress| {
            let stored = prune::stored_bounds(connection)?;
            let config = match bounds {
                Bounds::Shared(config) | Bounds::Own(config) => config,
                Bounds::Stored => stored,
            };
            if matches!(bounds, Bounds::Shared(_)) && config != stored {
                prune::store_bounds(connection, config)?;
            }
            if checks_age && prune::by_age(connection, config.keep, waiting)? == Pruned::Some {
                return Ok(Pruned::Some);
            }
            Ok(prune::by_size(connection, config.max_bytes, &mut progress.searched_to, waiting)?)
        })?;
        if checks_age && pruned == Pruned::All {
            self.pruned = Some((bounds, Instant::now()));
        }
        Ok(pruned)
    }

    pub fn has_file(&self) -> bool {
        self.path.exists()
    }

    pub fn close(self) {
        if let Some(connection) = self.connection {
            database::close(connection);
        }
    }

    /// Does `work` on the file, or on a new one if that turns out to be corrupt.
    fn with_file<T>(
        &mut self,
        work: impl Fn(&mut Connection, &mut Progress) -> Result<T, HistoryError>,
    ) -> Result<T, String> {
        let outcome = match self.try_with_file(&work) {
            Err(corrupt @ HistoryError::Corrupt(_)) => {
                self.set_aside(&corrupt).and_then(|()| self.try_with_file(&work))
            }
            outcome => outcome,
        };
        outcome.map_err(|error| format!("{} {error}", self.path.display()))
    }

    /// After an error the connection is dropped, so that the next try begins afresh.
    fn try_with_file<T>(
        &mut self,
        work: impl Fn(&mut Connection, &mut Progress) -> Result<T, HistoryError>,
    ) -> Result<T, HistoryError> {
        let file_id = Some(database::create_if_missing(&self.path)?);
        // SQLite would not notice that its file was emptied, and would write records that nobody
        // can read. So that counts as deleting it.
        if self.connection.is_some()
            && file_id == self.file_id
            && database::remove_if_empty(&self.path)?
        {
            self.forget_file();
            return self.try_with_file(work);
        }
        if file_id != self.file_id {
            self.forget_file();
            self.file_id = file_id;
        }
        if self.lock.is_none() {
            self.lock = Some(WriterLock::acquire(&self.path, self.id)?);
        }
        let mut connection =
            self.connection.take().map_or_else(|| database::open(&self.path), Ok)?;
        let done = work(&mut connection, &mut self.progress)?;
        self.connection = Some(connection);
        Ok(done)
    }

    fn set_aside(&mut self, corrupt: &HistoryError) -> Result<(), HistoryError> {
        if let Some(file_id) = self.file_id
            && let Some(aside) = database::set_aside(&self.path, file_id)?
        {
            let (path, aside) = (self.path.display(), aside.display());
            (self.say)(&format!("{path} {corrupt}. It is now {aside}, and a new history begins."));
        }
        self.forget_file();
        Ok(())
    }

    fn forget_file(&mut self) {
        self.file_id = None;
        self.connection = None;
        self.lock = None;
        self.progress = Progress::default();
    }
}
