//! A daemon's hold on the path of its socket, which anybody can delete while it runs.

use std::fs::{self, File, Metadata, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};

use crate::store::home::make_folder_for;

/// Dropping it removes the socket, unless another daemon's has taken its place.
pub struct Claim {
    path: PathBuf,
    /// Whoever holds this lock owns the socket's path. It goes with the process, however that ends.
    lock: File,
    /// The file that binding made.
    socket: Metadata,
}

pub enum Renewal {
    /// The socket is where it was.
    Intact,
    /// The socket was gone, and this is the new one.
    Rebound(UnixListener),
    /// Another daemon has the path now.
    Replaced,
}

impl Claim {
    /// Fails if another daemon has the socket. One that a dead daemon left is replaced.
    pub fn take(path: &Path) -> io::Result<(Self, UnixListener)> {
        sump_client::internal::socket_address(path)?;
        let lock = try_lock(path)?.ok_or_else(|| {
            let problem = "a daemon already serves this socket. See: sump status, sump stop";
            io::Error::new(io::ErrorKind::AddrInUse, problem)
        })?;
        let (listener, socket) = bind(path)?;
        Ok((Self { path: path.into(), lock, socket }, listener))
    }

    /// Makes the folder, the lock and the socket again, as far as they were deleted.
    pub fn renew(&mut self) -> io::Result<Renewal> {
        let has_socket = is_at(&self.socket, &self.path)?;
        if !is_at(&self.lock.metadata()?, &lock_path(&self.path))? {
            match try_lock(&self.path)? {
                Some(lock) => self.lock = lock,
                None if has_socket => {}
                None => return Ok(Renewal::Replaced),
            }
        }
        if has_socket {
            return Ok(Renewal::Intact);
        }
        // The lock of the daemon that came after this one may have been deleted too.
        if UnixStream::connect(&self.path).is_ok() {
            return Ok(Renewal::Replaced);
        }
        let listener;
        (listener, self.socket) = bind(&self.path)?;
        Ok(Renewal::Rebound(listener))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        if is_at(&self.socket, &self.path).unwrap_or(false) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn lock_path(socket: &Path) -> PathBuf {
    socket.with_extension("lock")
}

/// `None` if another process holds the lock.
fn try_lock(socket: &Path) -> io::Result<Option<File>> {
    make_folder_for(socket)?;
    let lock = File::options().append(true).create(true).mode(0o600).open(lock_path(socket))?;
    match lock.try_lock() {
        Ok(()) => Ok(Some(lock)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(error)) => Err(error),
    }
}

fn bind(path: &Path) -> io::Result<(UnixListener, Metadata)> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.file_type().is_socket() || found.len() == 0 => fs::remove_file(path)?,
        Ok(_) => return Err(io::Error::other("this file is no socket; move it away")),
        Err(_) => {}
    }
    let listener = UnixListener::bind(path)?;
    listener.set_nonblocking(true)?;
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    Ok((listener, fs::symlink_metadata(path)?))
}

/// Whether `path` leads to this very file. While a file is open, no other can get its inode.
fn is_at(file: &Metadata, path: &Path) -> io::Result<bool> {
    match fs::metadata(path) {
        Ok(found) => Ok((found.dev(), found.ino()) == (file.dev(), file.ino())),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(error) => Err(error),
    }
}
