//! `sump relay`, which the daemon runs for each server that has a `url`.

use sump_gateway::remote::{self, RelayError};

use crate::exit::{Exit, usage};

pub fn run() -> anyhow::Result<Exit> {
    crate::runtime::run(async {
        match remote::run().await {
            Ok(()) => Ok(Exit::Fine),
            Err(RelayError::Settings(problem)) => Err(usage(problem)),
            Err(error) => Err(error.into()),
        }
    })
}
