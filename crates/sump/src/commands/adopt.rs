//! `sump adopt`

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use sump_gateway::config::client::{PROJECT_FILES, user_files};
use sump_gateway::config::own_variable;
use sump_gateway::store::home::Home;
use sump_wire::text::one_line;

use crate::adopt::{ClientFile, EditLock, Plan, Record, Settings, Sharing, adopt, undo};
use crate::exit::{Exit, even_if_unread, usage};
use crate::question::agrees;

#[derive(clap::Args)]
pub struct Args {
    /// Configs to change instead of those found; a project's config is changed only when named
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Move the servers into sump's config, so that all clients in a directory share one process
    #[arg(long, conflicts_with = "undo")]
    share: bool,
    /// With --share, also move remote servers, so that one login serves all clients
    #[arg(long, requires = "share")]
    remote: bool,
    /// Take sump out again, keeping your later edits
    #[arg(long)]
    undo: bool,
    /// Show the changes and make none
    #[arg(long)]
    dry_run: bool,
    /// Do not ask
    #[arg(short, long)]
    yes: bool,
    /// Print the changes as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let home = Home::from_env().map_err(usage)?;
    let settings = Settings::from_env()?;
    // Without a question to wait for, everything is read under the lock.
    let lock = (args.yes && !args.dry_run).then(|| EditLock::acquire(&home)).transpose()?;
    let known = user_files(&settings.user_home, &own_variable);
    let mut files = Files::default();
    match (&args.files[..], args.undo) {
        ([], true) => files.read(Record::load(&home)?.files.keys().filter(|file| file.exists())),
        ([], false) => files.read(known.iter().map(|it| &it.1).filter(|file| file.exists())),
        (named, _) => files.read(named.iter()),
    }
    let sharing = match (args.share, args.remote) {
        (false, _) => Sharing::None,
        (true, false) => Sharing::Commands,
        (true, true) => Sharing::CommandsAndRemote,
    };
    let advice = if args.undo { vec![] } else { advice(&args, &settings, &files) };
    let make_plan = |files: &[ClientFile]| {
        let (record, config) = (Record::load(&home)?, home.config_file());
        let mut plan = if args.undo {
            undo(files, &record, &config, &settings)?
        } else {
            adopt(files, &record, &config, sharing, &settings)?
        };
        plan.notes.extend(advice.iter().cloned());
        Ok(plan)
    };
    let mut plan = files.plan(make_plan, Exit::Usage)?;

    let title = |file: &Path| settings.title(file);
    let will_ask = !(args.yes || args.dry_run || plan.rewrites.is_empty());
    let can_ask = io::stdin().is_terminal() && io::stderr().is_terminal();
    let mut out = anstream::stdout();
    if !args.json {
        even_if_unread(plan.show(&mut out, title))?;
    } else if will_ask && can_ask {
        plan.show(&mut anstream::stderr(), title)?;
    }
    let agreed =
        !args.dry_run && (args.yes || (will_ask && can_ask && agrees("Make these changes?")?));
    if agreed {
        let lock = match lock {
            Some(lock) => lock,
            None => {
                // Another sump may have changed the record or the config during the question.
                let lock = EditLock::acquire(&home)?;
                plan = files.plan(make_plan, Exit::Failed)?;
                lock
            }
        };
        plan.apply(&lock)?;
    }
    let applied = agreed && !plan.rewrites.is_empty();
    if args.json {
        let Plan { files: listed, notes, .. } = &plan;
        let json = serde_json::json!({
            "applied": applied, "files": listed, "notes": notes, "problems": files.problems,
        });
        even_if_unread(writeln!(out, "{json:#}"))?;
    }
    if will_ask && !can_ask {
        return Err(usage("nothing was changed, as there is no terminal to ask on; add --yes"));
    }
    if !args.json {
        even_if_unread(writeln!(out, "{}", last_words(&args, &plan, applied, &files)))?;
    }
    Ok(files.exit.unwrap_or(Exit::Fine))
}

/// The configs to work on. One that cannot be read or written is reported and holds up no other.
#[derive(Default)]
struct Files {
    readable: Vec<ClientFile>,
    /// The real path of each file that was tried.
    seen: HashSet<PathBuf>,
    problems: Vec<String>,
    exit: Option<Exit>,
}

impl Files {
    fn read<'a>(&mut self, paths: impl Iterator<Item = &'a PathBuf>) {
        for path in paths {
            let real = path.canonicalize().unwrap_or(path.clone());
            if real.to_str().and(path.to_str()).is_none() {
                self.report(format!("{}: its path is not UTF-8", path.display()), Exit::Usage);
            } else if self.seen.insert(real) {
                match ClientFile::read(path) {
                    Ok(file) => self.readable.push(file),
                    Err(error) => self.report(error.to_string(), Exit::Usage),
                }
            }
        }
    }

    fn report(&mut self, problem: String, exit: Exit) {
        let _ = writeln!(io::stderr(), "sump: {}", one_line(&problem));
        self.problems.push(problem);
        self.exit = Some(exit);
    }

    /// Makes the plan, and makes it again without any clients' files that must be left alone.
    fn plan(
        &mut self,
        make_plan: impl Fn(&[ClientFile]) -> anyhow::Result<Plan>,
        exit: Exit,
    ) -> anyhow::Result<Plan> {
        let plan = make_plan(&self.readable)?;
        let count = self.readable.len();
        for rewrite in &plan.rewrites {
            let Err(problem) = rewrite.check() else { continue };
            match self.readable.iter().position(|file| file.path() == rewrite.path) {
                Some(index) => drop(self.readable.remove(index)),
                None => return Err(problem),
            }
            self.report(format!("{problem:#}"), exit);
        }
        if self.readable.len() == count { Ok(plan) } else { make_plan(&self.readable) }
    }
}

fn advice(args: &Args, settings: &Settings, files: &Files) -> Vec<String> {
    let mut notes = Vec::from_iter(settings.warning());
    for (_, file) in PROJECT_FILES.iter().filter(|_| args.files.is_empty()) {
        if Path::new(file).canonicalize().is_ok_and(|real| !files.seen.contains(&real)) {
            notes.push(format!(
                "{file} may be checked in, and teammates may lack sump. To adopt it: sump adopt {file}"
            ));
        }
    }
    notes
}

fn last_words(args: &Args, plan: &Plan, applied: bool, files: &Files) -> &'static str {
    match (applied, args.undo) {
        (true, false) => "Done. Restart these programs. To go back: sump adopt --undo",
        (true, true) => "Done. Restart these programs.",
        _ if !plan.rewrites.is_empty() || !files.problems.is_empty() => "Nothing was changed.",
        (false, true) => "There is nothing to undo.",
        _ if plan.files.is_empty() => "Found no client's config. Name one: sump adopt FILE",
        _ => "There is nothing to change.",
    }
}
