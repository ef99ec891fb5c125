//! `sump voice`: a conversation by microphone and speaker, or a Wyoming service for other programs.

use sump_assistant::Confirmer;
use sump_core::assistant::Address;

use crate::exit::Exit;
use crate::talk::{Flags, Input, Kind, Session, Setup};

#[derive(clap::Args)]
pub struct Args {
    /// Be a Wyoming `handle` service, as for Home Assistant [default: tcp://127.0.0.1:10700]
    ///
    /// Wyoming has no login, so whoever reaches the address can use the tools. Give it a --profile.
    #[arg(long, value_name = "URI", value_parser = host_and_port)]
    serve: Option<Option<String>>,
    #[command(flatten)]
    flags: Flags,
}

const DEFAULT_ADDRESS: &str = "127.0.0.1:10700";

fn host_and_port(uri: &str) -> Result<String, String> {
    match Address::parse(uri) {
        Some(Address::Tcp(place)) => Ok(place),
        _ => Err(format!("it must look like tcp://{DEFAULT_ADDRESS}")),
    }
}

pub fn run(Args { serve, flags }: Args) -> anyhow::Result<Exit> {
    if let Some(address) = serve {
        let setup = Setup::new(flags, Kind::Satellite, Confirmer::Owner)?;
        let address = address.unwrap_or_else(|| DEFAULT_ADDRESS.into());
        crate::runtime::run(crate::voice::serve(address, setup))?;
    } else {
        let setup = Setup::new(flags, Kind::Voice, Confirmer::Speaker)?;
        crate::runtime::run(async move {
            crate::voice::converse(Session::start(setup, Input::plain()).await?).await
        })?;
    }
    Ok(Exit::Fine)
}
