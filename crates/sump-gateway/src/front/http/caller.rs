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

    /// Makes this caller a new client of the router.
    pub fn connect(&self) -> Result<MeteredLink, Refusal> {
        let (link, holder) = (self.connect_unmetered()?, self.peer.holder.clone());
        Ok(MeteredLink::new(self.daemon.clone(), link, holder, &self.limits))
    }

    pub fn connect_unmetered(&self) -> Result<Link, Refusal> {
        Link::open(&self.daemon, origin(&self.peer, self.server.clone()))
            .map_err(|unknown| refusal(&self.daemon, &self.peer, unknown))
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
