//! Owns the socket, and accepts no more connections than there is room for.

use std::io;
use std::os::unix::net;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use tokio::net::UnixListener;
use tokio::sync::{Semaphore, mpsc};

use super::claim::{Claim, Renewal};
use super::connection::{Admission, Connection};
use crate::daemon::{Daemon, Membership};

/// A burst of connections is accepted a few at a time, so that live calls go on meanwhile.
const ACCEPTS_PER_TURN: usize = 8;

/// How often the daemon looks whether its socket is still there.
const RENEWAL_PERIOD: Duration = Duration::from_millis(500);

/// A connection past the limit waits in the lobby for its first request: the status is answered,
/// and anything else refused under its own id. In a crowd the silent get only a moment, so that
/// the backlog keeps moving.
const LOBBY_WAIT: Duration = Duration::from_secs(2);
const CROWDED_LOBBY_WAIT: Duration = Duration::from_millis(25);

/// Dropping it gives the socket up.
pub struct Listener {
    /// The thread that renews the claim shares it. It is `None` once it has been given up.
    claim: Arc<Mutex<Option<Claim>>>,
    socket: Mutex<Arc<UnixListener>>,
}

impl Listener {
    /// Fails if another daemon has the socket. One that a dead daemon left is replaced.
    pub fn claim(path: &Path) -> io::Result<Self> {
        let claimed = Claim::take(path).and_then(|(claim, socket)| {
            let socket = Arc::new(UnixListener::from_std(socket)?);
            Ok(Self { claim: Arc::new(Mutex::new(Some(claim))), socket: Mutex::new(socket) })
        });
        claimed
            .map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
    }

    /// Never ends. If the socket is deleted, it is made again.
    pub async fn accept(&self, daemon: &Daemon) {
        let (rebound, mut new_sockets) = mpsc::channel(1);
        let (claim, handle) = (Arc::downgrade(&self.claim), daemon.clone());
        // A disk may be stuck, so the serving thread does not look at the files itself.
        let watcher = std::thread::Builder::new().name("sump-socket".into());
        if let Err(error) = watcher.spawn(move || keep_claim(&claim, &handle, &rebound)) {
            daemon.say(&format!("a deleted socket will not be made again: {error}"));
        }
        let lobby = Arc::new(Semaphore::new(daemon.lobby_size()));
        let user = rustix::process::geteuid().as_raw();
        for accepts in (0..ACCEPTS_PER_TURN).cycle() {
            if accepts == 0 {
                tokio::task::yield_now().await;
            }
            let socket = self.socket.lock().unwrap_or_else(PoisonError::into_inner).clone();
            let accepted = tokio::select! {
                accepted = socket.accept() => accepted,
                Some(new) = new_sockets.recv() => {
                    match UnixListener::from_std(new) {
                        Ok(new) => {
                            *self.socket.lock().unwrap_or_else(PoisonError::into_inner) = new.into();
                        }
                        Err(error) => daemon.say(&format!("cannot use the new socket: {error}")),
                    }
                    continue;
                }
            };
            let Ok((stream, _)) = accepted else {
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
                Box::new(connection).spawn(Membership::Newcomers);
            }
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.claim.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}

/// Renews the claim until it is given up. If another daemon has taken the path, this one stops.
fn keep_claim(
    claim: &Weak<Mutex<Option<Claim>>>,
    daemon: &Daemon,
    rebound: &mpsc::Sender<net::UnixListener>,
) {
    let renew = || {
        let claim = claim.upgrade()?;
        let mut claim = claim.lock().unwrap_or_else(PoisonError::into_inner);
        claim.as_mut().map(Claim::renew)
    };
    let mut was_failing = false;
    loop {
        std::thread::sleep(RENEWAL_PERIOD);
        let Some(renewal) = renew() else { return };
        let is_failing = renewal.is_err();
        match renewal {
            Ok(Renewal::Intact) => {}
            Ok(Renewal::Rebound(socket)) => {
                daemon.say("the socket was deleted, and has been made again");
                let _ = rebound.blocking_send(socket);
            }
            Ok(Renewal::Replaced) => {
                daemon.say("another daemon has taken the socket's place");
                return daemon.shut_down();
            }
            Err(_) if was_failing => {}
            Err(error) => daemon.say(&format!("cannot make the socket again yet: {error}")),
        }
        was_failing = is_failing;
    }
}
