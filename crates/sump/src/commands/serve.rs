//! `sump serve`: runs the daemon.

use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::PathBuf;

use sump_gateway::daemon::{Plan, Serving};
use sump_gateway::front::http;
use sump_gateway::store::home::Home;

use crate::exit::{Exit, usage};

#[derive(clap::Args)]
pub struct Args {
    /// The config: TOML, or a client's file [default: your sump.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Also serve HTTP on this address, such as 127.0.0.1:7867 [default: the config's daemon.http]
    #[arg(long, value_name = "ADDR")]
    http: Option<SocketAddr>,
    /// Serve HTTP without a token, to every user of this machine. Only on loopback
    #[arg(long)]
    no_auth: bool,
    /// Start the daemon apart from this process, and return once it listens
    #[arg(long, hide = true)]
    background: bool,
    /// Be the daemon that --background starts
    #[arg(long, hide = true, conflicts_with = "background")]
    detached: bool,
}

impl Args {
    /// The flags that a daemon in the background needs, in another directory.
    fn flags(&self) -> std::io::Result<Vec<OsString>> {
        let mut flags = Vec::new();
        if let Some(config) = &self.config {
            flags.extend(["--config".into(), std::path::absolute(config)?.into()]);
        }
        if let Some(address) = self.http {
            flags.extend(["--http".into(), address.to_string().into()]);
        }
        flags.extend(self.no_auth.then(|| "--no-auth".into()));
        Ok(flags)
    }
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let home = Home::from_env().map_err(usage)?;
    let config =
        sump_gateway::config::load_for_user(&home, args.config.as_deref()).map_err(usage)?;
    if args.background {
        return crate::background::start(&config, &args.flags()?);
    }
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
    if args.detached {
        rustix::process::setsid()?;
    }
    crate::runtime::run(async move {
        let serving = Serving::start(Plan { home, config_file, config })?;
        let connections = match address {
            Some(address) => Some(http::start(serving.daemon(), address, token).await?),
            None => None,
        };
        if args.detached {
            crate::background::report_listening();
        }
        serving.run().await;
        if let Some(connections) = connections {
            connections.finish().await;
        }
        Ok(Exit::Fine)
    })
}
