//! `sump token`: the HTTP tokens that reach only a profile's tools.

use std::io::{self, Write};

use serde_json::json;
use sump_client::{Attach, DaemonError, Server};
use sump_gateway::config::{NAME_RULE, is_valid_name, load_for_user};
use sump_gateway::store::home::Home;
use sump_gateway::store::tokens::{Token, TokenError, TokenFile};
use sump_language::spelling::suggestion;
use sump_wire::text::one_line;

use crate::exit::{Exit, usage};

#[derive(clap::Subcommand)]
pub enum Action {
    /// Make a token and print it, this once
    #[command(after_help = "Example:\n  sump token add phone --profile household")]
    Add {
        /// What `list` and `revoke` call the token
        name: String,
        /// The profile in sump.toml whose tools it reaches
        #[arg(long)]
        profile: String,
    },
    /// List the tokens, without their secrets
    List {
        /// Print them as JSON
        #[arg(long)]
        json: bool,
    },
    /// End a token at once, in a running daemon too
    Revoke {
        /// The token's name
        name: String,
    },
}

pub fn run(action: Action) -> anyhow::Result<Exit> {
    let home = Home::from_env().map_err(usage)?;
    let file = TokenFile::of(&home);
    match action {
        Action::Add { name, profile } => add(&home, &file, &name, profile)?,
        Action::List { json } => list(&file.load().map_err(explain)?, json)?,
        Action::Revoke { name } => file.revoke(&name).map_err(explain)?,
    }
    Ok(Exit::Fine)
}

fn add(home: &Home, file: &TokenFile, name: &str, profile: String) -> anyhow::Result<()> {
    if !is_valid_name(name) {
        return Err(usage(format!("{name:?} cannot name a token: {NAME_RULE}")));
    }
    check_profile(home, &profile)?;
    let secret = file.add(name, &profile).map_err(explain)?;
    if let Err(error) = writeln!(io::stdout(), "{secret}") {
        file.revoke(name)?;
        anyhow::bail!("the token could not be printed, so it was not kept: {error}");
    }
    let _ = writeln!(
        io::stderr(),
        "sump: send this token as \"Authorization: Bearer TOKEN\". It cannot be shown again."
    );
    Ok(())
}

/// A running daemon may serve another config than the user's own, so it is asked too.
pub fn check_profile(home: &Home, profile: &str) -> anyhow::Result<()> {
    let problem = match load_for_user(home, None) {
        Ok(config) if config.profiles.contains_key(profile) => return Ok(()),
        Ok(config) if config.profiles.is_empty() => {
            format!(
                "there is no profile; add [profiles.{profile}] to {}",
                home.config_file().display()
            )
        }
        Ok(config) => {
            let known: Vec<&str> = config.profiles.keys().map(String::as_str).collect();
            format!("there is no profile {profile}; {}", suggestion(profile, &known, "profiles"))
        }
        Err(error) => error.to_string(),
    };
    let attach = Attach::new().profile(profile).guest();
    let daemon_has_it = crate::runtime::run(async move {
        let daemon = crate::daemon::handle()?;
        let status: Result<serde_json::Value, DaemonError> = daemon.status().await;
        Ok(status.is_ok() && Server::daemon(&daemon, attach).start().await.is_ok())
    })?;
    if daemon_has_it { Ok(()) } else { Err(usage(problem)) }
}

fn list(tokens: &[Token], json: bool) -> io::Result<()> {
    let mut out = io::stdout();
    if json {
        let describe =
            |it: &Token| json!({"name": it.name, "profile": it.profile, "created": it.created});
        return writeln!(
            out,
            "{:#}",
            json!({"tokens": Vec::from_iter(tokens.iter().map(describe))})
        );
    }
    if tokens.is_empty() {
        return writeln!(out, "There are no tokens. See: sump token add --help");
    }
    let rows = tokens.iter().map(|it| [&*it.name, &it.profile, &it.created]);
    let rows: Vec<_> = [["NAME", "PROFILE", "CREATED"]].into_iter().chain(rows).collect();
    let [first, second] =
        [0, 1].map(|column| rows.iter().map(|row| row[column].len()).fold(0, usize::max));
    for [name, profile, created] in rows {
        writeln!(out, "{}", one_line(&format!("{name:<first$}  {profile:<second$}  {created}")))?;
    }
    Ok(())
}

fn explain(error: TokenError) -> anyhow::Error {
    match error {
        TokenError::Io { .. } => error.into(),
        _ => usage(error),
    }
}
