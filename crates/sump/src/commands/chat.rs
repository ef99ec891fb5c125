//! `sump chat`: a conversation with the assistant.

use std::io::{self, IsTerminal, Write};

use sump_assistant::Confirmer;
use sump_gateway::store::home::Home;

use crate::exit::{Exit, usage};
use crate::pretend::{PretendHome, TOUR};
use crate::talk::{Flags, Input, Kind, Session, Setup};

#[derive(clap::Args)]
pub struct Args {
    /// Talk to a pretend home, which needs no config
    #[arg(long)]
    demo: bool,
    /// Leave every yes to the owner, as for the holder of a profile's token
    #[arg(long, hide = true)]
    not_owner: bool,
    /// Name this token as the caller, in questions and in the history
    #[arg(long, hide = true)]
    token_name: Option<String>,
    /// Start no daemon, as in a conversation that the daemon itself has begun
    #[arg(long, hide = true)]
    no_start: bool,
    #[command(flatten)]
    flags: Flags,
}

pub fn run(Args { demo, not_owner, token_name, no_start, flags }: Args) -> anyhow::Result<Exit> {
    let confirmer = if not_owner { Confirmer::Owner } else { Confirmer::Speaker };
    let is_typed = io::stdin().is_terminal();
    let skips_blank_lines = !flags.json;
    crate::runtime::run(async move {
        let pretend = if demo { Some(PretendHome::start().await?) } else { None };
        let (daemon, config_file, history) = match &pretend {
            Some(pretend) => (pretend.daemon(), pretend.config_file(), None),
            None => {
                let home = Home::from_env().map_err(usage)?;
                let daemon = crate::daemon::handle()?;
                let daemon = if no_start { daemon.no_start() } else { daemon };
                (daemon, home.config_file(), Some(home.chat_history()))
            }
        };
        let talk = async {
            let setup = Setup {
                daemon,
                config_file,
                flags,
                kind: Kind::Chat,
                confirmer,
                token_name,
                last_config: Default::default(),
            };
            let mut session = Session::start(setup, Input::editing(history)?).await?;
            if demo {
                writeln!(io::stderr(), "{TOUR}")?;
            } else if is_typed {
                writeln!(io::stderr(), "Say what you want, or `help`. Ctrl-D ends the chat.")?;
            }
            while let Some(line) = session.read().await? {
                if !(skips_blank_lines && line.trim().is_empty()) {
                    session.refresh().await;
                    session.turn(&line).await?;
                }
            }
            session.finish().await
        };
        let outcome = talk.await;
        if let Some(pretend) = pretend {
            pretend.stop().await;
        }
        outcome.map(|()| Exit::Fine)
    })
}
