//! `sump remove`

use sump_gateway::store::home::Home;

use crate::adopt::{EditLock, Record, Settings, remove};
use crate::exit::{Exit, even_if_unread, usage};

#[derive(clap::Args)]
pub struct Args {
    /// A server in your sump.toml
    name: String,
    /// Show the changes and make none
    #[arg(long)]
    dry_run: bool,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let home = Home::from_env().map_err(usage)?;
    let settings = Settings::from_env()?;
    let lock = (!args.dry_run).then(|| EditLock::acquire(&home)).transpose()?;
    let plan = remove(&args.name, &Record::load(&home)?, &home.config_file(), &settings)?;
    plan.check()?;
    if let Some(lock) = lock {
        plan.apply(&lock)?;
    }
    even_if_unread(plan.show(&mut anstream::stdout(), |file| settings.title(file)))?;
    Ok(Exit::Fine)
}
