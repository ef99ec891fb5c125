//! Who sent a request, and to which server.

use std::sync::Arc;

use axum::http::StatusCode;
use sump_client::Limits;
use sump_core::router::UnknownName;

use super::metered_link::MeteredLink;
use super::peer::Peer;
use super::reply::{self, Refusal};
use crate::daemon::{Daemon, Link, Origin};

pub struct Caller {
    daemon: Daemon,
    pub peer: Peer,
    /// `None` is all servers as one.
    pub server: Option<Arc<str>>,
    pub limits: Limits,
}

impl Caller {
    /// It fails if there is no such server, or none for this peer's profile.
    pub fn new(daemon: &Daemon, peer: &Peer, server: Option<Arc<str>>) -> Result<Self, Refusal> {
        let limits = daemon.limits_for(&origin(peer, server.clone()));
        let limits = limits.map_err(|unknown| refusal(daemon, peer, unknown))?;
        Ok(Self { daemon: daemon.clone(), peer: peer.clone(), server, limits })
    }

    /// The same for a server that may have been added to the config a moment ago.
    pub async fn resolve(
        daemon: &Daemon,
        peer: &Peer,
        server: Option<Arc<str>>,
    ) -> Result<Self, Refusal> {
        if let Ok(caller) = Self::new(daemon, peer, server.clone()) {
            return Ok(caller);
        }
        daemon.refresh(None).await;
        Self::new(daemon, peer, server)
    }

    /// Makes this caller a new client of the router.
    pub fn connect(&self) -> Result<MeteredLink, Refusal> {
        Ok(self.meter(self.connect_unmetered()?))
    }

    /// The same for sump's own page. Like sump's commands, it is told each tool's effect, and is
    /// not asked for a yes by a form.
    pub fn connect_as_guest(&self) -> Result<MeteredLink, Refusal> {
        let guest = Origin { is_guest: true, ..origin(&self.peer, self.server.clone()) };
        Ok(self.meter(self.open(guest)?))
    }

    pub fn connect_unmetered(&self) -> Result<Link, Refusal> {
        self.open(origin(&self.peer, self.server.clone()))
    }

    fn open(&self, origin: Origin) -> Result<Link, Refusal> {
        Link::open(&self.daemon, origin)
            .map_err(|unknown| refusal(&self.daemon, &self.peer, unknown))
    }

    fn meter(&self, link: Link) -> MeteredLink {
        MeteredLink::new(self.daemon.clone(), link, self.peer.holder.clone(), &self.limits)
    }

    /// How many sessions, and how many parked calls, may outlive their connections.
    pub fn max_kept(&self) -> usize {
        self.daemon.config().max_connections.div_ceil(4)
    }
}

fn origin(peer: &Peer, server: Option<Arc<str>>) -> Origin {
    let owners = Origin { label: peer.label.clone(), server, ..Origin::default() };
    let Some(holder) = &peer.holder else { return owners };
    Origin {
        label: format!("token {}", holder.token.name).into(),
        profile: Some(holder.token.profile.as_str().into()),
        holds_profile_token: true,
        ..owners
    }
}

/// The holder of a token is not told which other profiles there are.
fn refusal(daemon: &Daemon, peer: &Peer, unknown: UnknownName) -> Refusal {
    if daemon.limits_for(&origin(peer, None)).is_err() {
        return Refusal::new(StatusCode::FORBIDDEN, "this token's profile is not in the config");
    }
    reply::not_found(unknown)
}
