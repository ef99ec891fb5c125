//! `sump ask`: does what one sentence says.

use std::io::{self, IsTerminal};

use sump_assistant::Confirmer;
use sump_gateway::store::home::Home;
use sump_language::MAX_SENTENCE;

use crate::exit::{Exit, usage};
use crate::talk::{Flags, Input, Kind, Session};

#[derive(clap::Args)]
pub struct Args {
    /// What you want, in your own words. With -, each line of stdin is a sentence of its own
    #[arg(required = true, allow_negative_numbers = true)]
    sentence: Vec<String>,
    #[command(flatten)]
    flags: Flags,
}

pub fn run(Args { sentence, flags }: Args) -> anyhow::Result<Exit> {
    let sentence = sentence.join(" ");
    if sentence.chars().nth(MAX_SENTENCE).is_some() {
        return Err(usage(format!("the sentence is longer than {MAX_SENTENCE} characters")));
    }
    let can_answer = sentence != "-" && io::stdin().is_terminal();
    let confirmer = if can_answer { Confirmer::Speaker } else { Confirmer::OwnerAtShell };
    let (daemon, config) =
        (crate::daemon::handle()?, Home::from_env().map_err(usage)?.config_file());
    crate::runtime::run(async move {
        let mut session =
            Session::start(daemon, config, flags, (Kind::Ask, confirmer), Input::plain()).await?;
        if sentence == "-" {
            return each_line(&mut session).await;
        }
        let mut reply = session.turn(&sentence).await?;
        while reply.is_question() && can_answer {
            let Some(answer) = session.read().await? else { break };
            reply = session.turn(&answer).await?;
        }
        Ok(Session::exit(&reply))
    })
}

/// Exits as the worst of the sentences would.
async fn each_line(session: &mut Session) -> anyhow::Result<Exit> {
    let mut worst = Exit::Fine;
    while let Some(line) = session.read().await? {
        let exit = Session::exit(&session.turn(&line).await?);
        worst = std::cmp::max_by_key(worst, exit, |exit| *exit as u8);
        session.forget();
    }
    Ok(worst)
}
