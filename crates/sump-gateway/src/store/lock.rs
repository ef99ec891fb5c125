//! Lets one process at a time read, change and write back a stored file.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::{Duration, Instant};

use super::home::make_folder_for;

const RETRY: Duration = Duration::from_millis(5);

/// Held until it is dropped or its process ends, however that ends.
#[must_use]
pub struct FileLock {
    _file: File,
}

impl FileLock {
    /// Waits for the lock at `path`. That is a file of its own which is never removed, since a
    /// lock on the stored file would stay with the old copy when the file is replaced.
    pub fn acquire(path: &Path, timeout: Duration) -> io::Result<Self> {
        Self::wait_for(path, timeout)
            .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
    }

    fn wait_for(path: &Path, timeout: Duration) -> io::Result<Self> {
        make_folder_for(path)?;
        let file = File::options().append(true).create(true).mode(0o600).open(path)?;
        let started = Instant::now();
        loop {
            match file.try_lock() {
                Ok(()) => return Ok(Self { _file: file }),
                Err(TryLockError::Error(error)) => return Err(error),
                Err(TryLockError::WouldBlock) if started.elapsed() < timeout => {
                    std::thread::sleep(RETRY);
                }
                Err(TryLockError::WouldBlock) => {
                    let problem =
                        format!("another sump has held this lock for {timeout:?}; let it finish");
                    return Err(io::Error::new(io::ErrorKind::TimedOut, problem));
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lock_has_one_holder_and_the_wait_for_it_ends() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/edit.lock");
        let held = FileLock::acquire(&path, Duration::ZERO).unwrap();
        let error = FileLock::acquire(&path, RETRY).err().unwrap();
        assert!(error.to_string().contains("edit.lock: another sump"), "{error}");
        drop(held);
        assert!(FileLock::acquire(&path, Duration::from_secs(30)).is_ok());
    }
}
