//! `sump login` and `sump logout`.

use std::io::{self, Read, Write};
use std::path::PathBuf;

use anyhow::Context;
use serde_json::json;
use sump_client::State;
use sump_gateway::config::load_for_user;
use sump_gateway::remote::oauth::{LoggedOut, Person, Store, log_in, log_out};
use sump_gateway::remote::{self, Settings};
use sump_gateway::store::home::Home;
use sump_language::spelling::suggestion;
use sump_wire::text::one_line;
use sump_wire::{Frame, Framer};
use tokio::sync::mpsc;

use crate::browser::Browser;
use crate::exit::{Exit, usage};

const MAX_PASTED_BYTES: usize = 64 * 1024;

// What `login` and `logout` share.
#[derive(clap::Args)]
pub struct Server {
    /// A remote server's name in the config, or its URL
    server: String,
    /// The config that has the server, if it is not your sump.toml
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Print the outcome as JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    server: Server,
    /// Only print the link
    #[arg(long)]
    no_open: bool,
}

pub fn login(Args { server, no_open }: Args) -> anyhow::Result<Exit> {
    let home = Home::from_env().map_err(usage)?;
    let settings = server.settings(&home)?;
    let name = settings.name.clone();
    if !settings.may_use_oauth() {
        return Err(usage(format!(
            "{name} has an Authorization in its `headers`, which is sent in place of a login. \
             Remove it to log in."
        )));
    }
    let scopes = crate::runtime::run(async move {
        let terminal = Terminal { browser: Browser::find().filter(|_| !no_open) };
        let scopes = log_in(&settings, &Store::of(&home, &settings), &terminal).await;
        let scopes = scopes.with_context(|| format!("cannot log in to {}", settings.name))?;
        // The login has worked, whatever becomes of this.
        let _ = reopen(&home, &settings.name).await;
        Ok(scopes)
    })?;
    if server.json {
        writeln!(io::stdout(), "{}", json!({"server": name, "scopes": scopes}))?;
    } else {
        writeln!(io::stdout(), "Logged in to {name}.")?;
    }
    Ok(Exit::Fine)
}

pub fn logout(server: Server) -> anyhow::Result<Exit> {
    let home = Home::from_env().map_err(usage)?;
    let settings = server.settings(&home)?;
    let name = settings.name.clone();
    let outcome =
        crate::runtime::run(
            async move { Ok(log_out(&settings, &Store::of(&home, &settings)).await?) },
        )?;
    let said = match &outcome {
        _ if server.json => {
            json!({"server": name, "revoked": outcome == LoggedOut::Revoked}).to_string()
        }
        LoggedOut::WasNotLoggedIn => format!("There was no login to {name}."),
        LoggedOut::Revoked => format!("Logged out of {name}. The tokens are revoked and deleted."),
        LoggedOut::NotRevoked(cause) => format!(
            "Logged out of {name}. The tokens are deleted, but not revoked: {}.",
            one_line(cause)
        ),
    };
    writeln!(io::stdout(), "{said}")?;
    Ok(Exit::Fine)
}

impl Server {
    fn settings(&self, home: &Home) -> anyhow::Result<Settings> {
        if remote::is_url(&self.server) {
            return Settings::of(&remote::server_at(&self.server).map_err(usage)?).map_err(usage);
        }
        let config = load_for_user(home, self.config.as_deref()).map_err(usage)?;
        let Some(server) = config.server(&self.server) else {
            let names: Vec<&str> = config.servers.iter().map(|it| it.name.as_str()).collect();
            let advice = suggestion(&self.server, &names, "servers");
            return Err(usage(format!("the config has no server {}; {advice}", self.server)));
        };
        Settings::of(server).map_err(|problem| usage(format!("{}: {problem}", server.name)))
    }
}

/// A server whose starts have failed for want of a login must not wait out its backoff, and a
/// session may be tied to the previous login. A server at work is left alone, since it reads the
/// new token by itself.
async fn reopen(home: &Home, name: &str) -> anyhow::Result<()> {
    let mut servers = crate::daemon::status(home).await?.servers.into_iter();
    let server = servers.find(|server| server.name == name && server.wrap_pid.is_none());
    if let Some(server) = server
        && !matches!(server.state, State::Idle | State::Stopped)
        && server.in_flight + server.queued == 0
    {
        crate::daemon::handle()?.restart(name).await?;
    }
    Ok(())
}

struct Terminal {
    browser: Option<Browser>,
}

impl Person for Terminal {
    fn show_link(&self, link: &str) -> mpsc::Receiver<String> {
        let _ = writeln!(
            io::stderr(),
            "Open this link, and allow sump to use the server:\n\n    {link}\n\n\
             A browser on another machine ends on a page that does not load. Paste that page's \
             address here."
        );
        if let Some(browser) = &self.browser {
            let _ = browser.open(link);
        }
        let (sender, lines) = mpsc::channel(1);
        std::thread::spawn(move || read_lines(&sender));
        lines
    }

    fn reject_paste(&self) {
        let advice = "That is not this login's answer. Paste the whole address, with its `state=`.";
        let _ = writeln!(io::stderr(), "{advice}");
    }
}

fn read_lines(sender: &mpsc::Sender<String>) {
    let (mut framer, mut chunk) = (Framer::new(MAX_PASTED_BYTES), [0; 4096]);
    let send = |frame| {
        if let Frame::Line(line) = frame {
            let _ = sender.blocking_send(String::from_utf8_lossy(&line).into_owned());
        }
    };
    while let Ok(size @ 1..) = io::stdin().read(&mut chunk) {
        let mut rest = &chunk[..size];
        while let Some(frame) = framer.next(&mut rest) {
            send(frame);
        }
    }
    if let Some(frame) = framer.finish() {
        send(frame);
    }
}
