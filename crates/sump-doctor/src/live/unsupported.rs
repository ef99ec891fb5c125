//! Stands in for `live` where there is no /proc.

use std::io;
use std::path::Path;
use std::time::Duration;

use crate::{Error, Remedy, Snapshot, Target};

pub fn capture(_: &Target, _: Duration) -> Result<Snapshot, Error> {
    Err(Error::Unsupported)
}

pub fn enlarge(_: &Remedy) -> io::Result<u64> {
    Err(io::Error::other(Error::Unsupported))
}

pub enum Drain {}

impl Drain {
    pub fn open(_: &Remedy, _: &Path) -> io::Result<Self> {
        Err(io::Error::other(Error::Unsupported))
    }

    pub fn run(self) -> io::Result<u64> {
        match self {}
    }
}
