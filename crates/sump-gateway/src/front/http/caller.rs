//! Who sent a request, and to which server.

use std::sync::Arc;

use sump_client::Limits;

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
    /// It fails if there is no such server.
    pub fn new(daemon: &Daemon, peer: &Peer, server: Option<Arc<str>>) -> Result<Self, Refusal> {
        let limits = daemon
            .limits_for(&Origin { server: server.clone(), ..Origin::default() })
            .map_err(reply::not_found)?;
        Ok(Self { daemon: daemon.clone(), peer: peer.clone(), server, limits })
    }

    /// Makes this caller a new client of the router.
    pub fn connect(&self) -> Result<MeteredLink, Refusal> {
        Ok(MeteredLink::new(self.daemon.clone(), self.connect_unmetered()?, &self.limits))
    }

    pub fn connect_unmetered(&self) -> Result<Link, Refusal> {
        let (label, server) = (self.peer.label.clone(), self.server.clone());
        Link::open(&self.daemon, Origin { label, server, ..Origin::default() })
            .map_err(reply::not_found)
    }

    /// How many sessions, and how many parked calls, may outlive their connections.
    pub fn max_kept(&self) -> usize {
        self.daemon.config().max_connections.div_ceil(4)
    }
}
