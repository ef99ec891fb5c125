//! Owns the socket, and accepts no more connections than there is room for.

use std::fs::{self, File, Permissions, TryLockError};
use std::io;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use tokio::net::UnixListener;
use tokio::sync::Semaphore;

use super::connection::{Admission, Connection};
use crate::daemon::Daemon;
use crate::store::home::make_folder_for;

/// A connection past the limit waits in the lobby for its first request: the status is answered,
/// and anything else refused under its own id. In a crowd the silent get only a moment, so that
/// the backlog keeps moving.
const LOBBY_WAIT: Duration = Duration::from_secs(2);
const CROWDED_LOBBY_WAIT: Duration = Duration::from_millis(25);

pub struct Listener {
    listener: UnixListener,
    path: PathBuf,
    /// Whoever holds this lock owns the socket's path. It goes with the process, however that ends.
    _lock: File,
}

impl Listener {
    /// Fails if another daemon has the socket. One that a dead daemon left is replaced.
    pub fn claim(path: &Path) -> io::Result<Self> {
        Self::try_claim(path)
            .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
    }

    fn try_claim(path: &Path) -> io::Result<Self> {
        sump_client::internal::socket_address(path)?;
        make_folder_for(path)?;
        let lock = File::options()
            .append(true)
            .create(true)
            .mode(0o600)
            .open(path.with_extension("lock"))?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => io::Error::new(
                io::ErrorKind::AddrInUse,
                "a daemon already serves this socket. See: sump status, sump stop",
            ),
            TryLockError::Error(error) => error,
        })?;
        match fs::symlink_metadata(path) {
            Ok(found) if found.file_type().is_socket() || found.len() == 0 => {
                fs::remove_file(path)?
            }
            Ok(_) => return Err(io::Error::other("this file is no socket; move it away")),
            Err(_) => {}
        }
        let listener = UnixListener::bind(path)?;
        fs::set_permissions(path, Permissions::from_mode(0o600))?;
        Ok(Self { listener, path: path.into(), _lock: lock })
    }

    /// Never ends.
    pub async fn accept(&self, daemon: &Daemon) {
        let lobby = Arc::new(Semaphore::new(daemon.lobby_size()));
        let user = rustix::process::geteuid().as_raw();
        loop {
            let Ok((stream, _)) = self.listener.accept().await else {
                // The system is out of descriptors or memory, and a retry at once would spin.
                tokio::time::sleep(Duration::from_millis(50)).await;
                continue;
            };
            // The mode was set a moment after the socket was made.
            let Some(peer) = stream.peer_cred().ok().filter(|peer| [user, 0].contains(&peer.uid()))
            else {
                continue;
            };
            let admission = match daemon.admit() {
                Ok(ticket) => Admission::Admitted { _ticket: ticket },
                Err(busy) => {
                    let Ok(place) = lobby.clone().acquire_owned().await else { continue };
                    let crowded = lobby.available_permits() < daemon.lobby_size() / 2;
                    let wait = if crowded { CROWDED_LOBBY_WAIT } else { LOBBY_WAIT };
                    Admission::InLobby { _place: place, wait, busy: Box::new(busy) }
                }
            };
            if let Ok(connection) = Connection::new(daemon.clone(), stream, peer.pid(), admission) {
                tokio::spawn(connection);
            }
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
