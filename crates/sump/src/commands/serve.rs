//! `sump serve`: runs the daemon.

use std::net::SocketAddr;
use std::path::PathBuf;

use sump_gateway::daemon::{Plan, Serving};
use sump_gateway::front::http;
use sump_gateway::store::home::Home;

use crate::exit::{Exit, usage};

#[derive(clap::Args)]
pub struct Args {
    /// The config: TOML, or a client's JSON with mcpServers [default: your sump.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Also serve HTTP on this address, such as 127.0.0.1:7867 [default: the config's daemon.http]
    #[arg(long, value_name = "ADDR")]
    http: Option<SocketAddr>,
    /// Serve HTTP without a token, to every user of this machine. Only on loopback
    #[arg(long)]
    no_auth: bool,
    /// Leave the session and the working directory of the client that needs a daemon
    #[arg(long, hide = true)]
    background: bool,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let home = Home::from_env().map_err(usage)?;
    let config =
        sump_gateway::config::load_for_user(&home, args.config.as_deref()).map_err(usage)?;
    let config_file = std::path::absolute(args.config.unwrap_or_else(|| home.config_file()))?;
    let address = args.http.or(config.daemon.http);
    if args.no_auth && !address.is_some_and(|address| address.ip().is_loopback()) {
        return Err(usage(
            "--no-auth needs --http with a loopback address, such as 127.0.0.1:7867",
        ));
    }
    let needs_token = address.is_some() && !args.no_auth;
    let token =
        needs_token.then(|| http::load_token(&home.token_file())).transpose().map_err(usage)?;
    if args.background {
        rustix::process::setsid()?;
        std::env::set_current_dir(
            std::env::home_dir().filter(|it| it.is_dir()).unwrap_or("/".into()),
        )?;
    }
    crate::runtime::run(async move {
        let serving = Serving::start(Plan { home, config_file, config })?;
        let Some(address) = address else {
            serving.run().await;
            return Ok(Exit::Fine);
        };
        let connections = http::start(serving.daemon(), address, token).await?;
        serving.run().await;
        connections.finish().await;
        Ok(Exit::Fine)
    })
}
