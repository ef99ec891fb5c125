//! `sump dashboard`: prints and opens a link that logs in.

use std::io::{self, Write};
use std::net::SocketAddr;

use anyhow::Context;
use sump_gateway::front::http::{load_token, login_link};
use sump_gateway::store::home::Home;
use sump_gateway::store::tokens::TokenFile;

use crate::browser::Browser;
use crate::exit::{Exit, usage};

#[derive(clap::Args)]
pub struct Args {
    /// Only print the link
    #[arg(long)]
    no_open: bool,
    /// Only print the link, as a JSON object with `url`
    #[arg(long)]
    json: bool,
    /// Print a link to a lasting login that has only this profile's tools, as for a household's phone
    #[arg(long)]
    profile: Option<String>,
}

pub fn run(Args { no_open, json, profile }: Args) -> anyhow::Result<Exit> {
    let home = Home::from_env().map_err(usage)?;
    if let Some(profile) = &profile {
        super::token::check_profile(&home, profile)?;
    }
    crate::runtime::run(async move {
        let overview = crate::daemon::status(&home).await?;
        let address = overview.http.ok_or_else(|| no_http(&home, overview.pid.is_some()))?;
        let file = home.token_file();
        let token = load_token(&file).map_err(usage)?;
        let context = || format!("with the token in {}", file.display());
        if let Some(profile) = profile {
            return print_profiles_link(&home, address, &token, &profile, json).await;
        }
        let link = async || login_link(address, &token, None).await.with_context(context);
        let url = link().await?;
        if json {
            writeln!(io::stdout(), "{}", serde_json::json!({"url": url}))?;
            return Ok(Exit::Fine);
        }
        writeln!(io::stdout(), "{url}")?;
        writeln!(io::stderr(), "This link logs one browser in, within five minutes.")?;
        if let Some(browser) = Browser::find().filter(|_| !no_open) {
            // The browser gets a link of its own, so that the printed one stays good.
            browser.open(&link().await?)?;
        }
        Ok(Exit::Fine)
    })
}

/// No browser is opened, because this login would replace the owner's in it.
async fn print_profiles_link(
    home: &Home,
    address: SocketAddr,
    owners_token: &str,
    profile: &str,
    json: bool,
) -> anyhow::Result<Exit> {
    let file = TokenFile::of(home);
    let taken = file.load()?;
    let mut names = (1..).map(|number| format!("dashboard-{number}"));
    let name = names.find(|name| taken.iter().all(|token| token.name != *name)).unwrap_or_default();
    let secret = file.add(&name, profile)?;
    let url = match login_link(address, owners_token, Some(&secret)).await {
        Ok(url) => url,
        Err(error) => {
            file.revoke(&name)?;
            return Err(error.into());
        }
    };
    if json {
        writeln!(io::stdout(), "{}", serde_json::json!({"url": url, "token": name}))?;
    } else {
        writeln!(io::stdout(), "{url}")?;
        writeln!(
            io::stderr(),
            "Within five minutes, this link logs one browser in with the profile {profile}.\n\
             That login lasts until you run: sump token revoke {name}"
        )?;
    }
    Ok(Exit::Fine)
}

fn no_http(home: &Home, is_running: bool) -> anyhow::Error {
    let (state, first) = match is_running {
        true => ("the daemon serves no HTTP", "sump stop && "),
        false => ("no daemon is running", ""),
    };
    let config = home.config_file();
    let problem = format!(
        "{state}, so there is no dashboard. Start one with HTTP:\n\n    \
         {first}sump serve --http 127.0.0.1:7867\n\n\
         For HTTP at every start, put this in {}:\n\n    [daemon]\n    http = \"127.0.0.1:7867\"",
        config.display()
    );
    if is_running { usage(problem) } else { anyhow::Error::msg(problem) }
}
