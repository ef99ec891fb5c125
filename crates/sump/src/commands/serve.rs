//! `sump serve`: runs the daemon.

use std::ffi::OsString;
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::PathBuf;

use sump_core::config::Config;
use sump_gateway::config::load_for_user;
use sump_gateway::front::http;
use sump_gateway::serve::{Plan, Serving};
use sump_gateway::store::home::Home;

use crate::exit::{Exit, usage};
use crate::serving::background;
use crate::serving::record::{Flags, Record, kept_flags};
use crate::serving::takeover::{Running, wait_for_turn};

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
    /// Let the running daemon finish its calls and stop, and take its place with its --config and --http
    #[arg(long)]
    replace: bool,
    /// Start the daemon apart from this terminal, and return once it listens
    #[arg(long)]
    background: bool,
    /// Be the daemon that --background starts
    #[arg(long, hide = true, conflicts_with = "background")]
    detached: bool,
    /// Run under a service manager, and take over from a daemon that does not
    #[arg(long, hide = true, conflicts_with_all = ["background", "detached"])]
    service: bool,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let home = Home::from_env().map_err(usage)?;
    let config = args.config.as_ref().map(std::path::absolute).transpose().map_err(usage)?;
    let given = Flags { config, http: args.http };
    if args.background {
        return start_in_background(&home, &args, given);
    }
    if args.detached {
        rustix::process::setsid()?;
    }
    let is_service = args.service || std::env::var_os("NOTIFY_SOCKET").is_some();
    let turn = wait_for_turn(&home)?;
    let running = if args.replace || is_service { Running::find(&home)? } else { None };
    let kept = match &running {
        // A service's flags are those of its unit.
        _ if is_service => Flags::default(),
        Some(running) => running.flags.clone(),
        None => kept_flags(&home),
    };
    let flags = given.clone().or(kept);
    let kept_note = (flags != given).then(|| describe_kept(&flags, &given));
    let note = kept_note.clone();
    let with_note = move |error: anyhow::Error| match &note {
        Some(note) => error.context(note.clone()),
        None => error,
    };
    // All that can be checked is checked while the running daemon still serves.
    let mut setup = Setup::check(&home, &flags, args.no_auth).map_err(&with_note)?;
    match running {
        Some(running) if running.is_service && !is_service => {
            drop(turn);
            return restart_service(&given, args.no_auth);
        }
        Some(running) if args.replace || !running.is_service => {
            setup.check_address(&running)?;
            say(&format!("waiting for the daemon with pid {} to finish its calls", running.pid));
            running.stop(&home)?;
            setup = Setup::check(&home, &flags, args.no_auth).map_err(&with_note)?;
        }
        // Claiming the socket reports a daemon that is in the way.
        Some(_) | None => {}
    }
    crate::runtime::run(async move {
        let Setup { config, address, token } = setup;
        let config_file = std::path::absolute(flags.config.clone().unwrap_or(home.config_file()))?;
        let serving = Serving::start(Plan { home: home.clone(), config_file, config })?;
        let connections = match address {
            Some(address) => {
                let started = http::start(serving.daemon(), address, token).await;
                Some(started.map_err(|error| with_note(error.into()))?)
            }
            None => None,
        };
        if let Some(note) = &kept_note {
            serving.daemon().say(note);
        }
        if let Err(error) = Record::of_this_process(flags, is_service).write(&home) {
            serving.daemon().say(&format!("the next daemon will not know these flags: {error}"));
        }
        drop(turn);
        if args.detached {
            background::report_listening();
        }
        serving.run().await;
        if Record::read(&home).is_some_and(|record| record.pid == std::process::id()) {
            Record::forget(&home);
        }
        if let Some(connections) = connections {
            connections.finish().await;
        }
        Ok(Exit::Fine)
    })
}

/// What a daemon needs to start, apart from its socket and its port.
struct Setup {
    config: Config,
    address: Option<SocketAddr>,
    token: Option<String>,
}

impl Setup {
    fn check(home: &Home, flags: &Flags, no_auth: bool) -> anyhow::Result<Self> {
        let config = load_for_user(home, flags.config.as_deref()).map_err(usage)?;
        let address = flags.http.or(config.daemon.http);
        if no_auth && !address.is_some_and(|address| address.ip().is_loopback()) {
            return Err(usage(
                "--no-auth needs --http with a loopback address, such as 127.0.0.1:7867",
            ));
        }
        let needs_token = address.is_some() && !no_auth;
        let token = needs_token.then(|| http::load_token(&home.token_file()));
        Ok(Self { config, address, token: token.transpose().map_err(usage)? })
    }

    /// Tries a port that the running daemon does not hold itself.
    fn check_address(&self, running: &Running) -> anyhow::Result<()> {
        let held = running.http.map(|address| address.port());
        match self.address.filter(|address| Some(address.port()) != held) {
            Some(address) => std::net::TcpListener::bind(address)
                .map(drop)
                .map_err(|error| usage(format!("cannot serve HTTP on {address}: {error}"))),
            None => Ok(()),
        }
    }
}

fn start_in_background(home: &Home, args: &Args, given: Flags) -> anyhow::Result<Exit> {
    let mut words = given.words();
    words.extend(args.no_auth.then(|| OsString::from("--no-auth")));
    words.extend(args.replace.then(|| OsString::from("--replace")));
    // The daemon itself explains a config that it cannot read.
    let config = load_for_user(home, given.or(kept_flags(home)).config.as_deref());
    background::start(&config.unwrap_or_default(), &words)
}

fn describe_kept(flags: &Flags, given: &Flags) -> String {
    let kept = Flags {
        config: flags.config.clone().filter(|_| given.config.is_none()),
        http: flags.http.filter(|_| given.http.is_none()),
    };
    let words = kept.words().join(" ".as_ref());
    format!("keeping the last daemon's {} (until: sump stop)", words.display())
}

fn restart_service(given: &Flags, no_auth: bool) -> anyhow::Result<Exit> {
    if *given != Flags::default() || no_auth {
        return Err(usage("a service runs the daemon, with the flags in its unit; give none here"));
    }
    say("a service runs the daemon, so that service is restarted");
    crate::service::Manager::native().restart()?;
    Ok(Exit::Fine)
}

fn say(text: &str) {
    let _ = writeln!(io::stderr(), "sump: {text}");
}
