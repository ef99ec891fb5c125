//! `sump adopt`

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use sump_gateway::config::document::Document;
use sump_gateway::store::home::Home;
use sump_wire::text::one_line;

use crate::adopt::clients::{PROJECT_FILES, path_in, user_files};
use crate::adopt::{Plan, Record, Settings, adopt, undo};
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
    let user_home = std::env::home_dir().context("there is no home folder; set HOME")?;
    let record = Record::load(&home).map_err(|error| usage(format!("{error:#}")))?;
    let settings = settings(&args, &home, &user_home)?;
    let known = user_files(&user_home);
    let mut files = Files::default();
    match (&args.files[..], args.undo) {
        ([], true) => files.read(record.files.keys().filter(|file| file.exists())),
        ([], false) => files.read(known.iter().map(|it| &it.1).filter(|file| file.exists())),
        (named, _) => files.read(named.iter()),
    }
    let make_plan = |documents: &[Document]| match args.undo {
        true => undo(documents, &record, &home.config_file()),
        false => adopt(documents, &record, &settings),
    };
    let mut plan = files.settle(make_plan(&files.documents)?, make_plan, Exit::Usage)?;
    let notes = if args.undo { vec![] } else { advice(&args, &settings.sump, &files) };
    plan.notes.extend(notes);

    let title = |file: &Path| {
        let short = file.strip_prefix(&user_home).map_or(file.into(), |it| Path::new("~").join(it));
        match known.iter().find(|(_, path)| path == file) {
            Some((client, _)) => format!("{} ({client})", short.display()),
            None => short.display().to_string(),
        }
    };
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
        plan = files.settle(plan, make_plan, Exit::Failed)?;
        plan.apply()?;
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
    documents: Vec<Document>,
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
                match Document::read(path) {
                    Ok(document) => self.documents.push(document),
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

    /// Plans again without the clients' files that must be left alone, if there are any.
    fn settle(
        &mut self,
        plan: Plan,
        make_plan: impl Fn(&[Document]) -> anyhow::Result<Plan>,
        exit: Exit,
    ) -> anyhow::Result<Plan> {
        let count = self.documents.len();
        for rewrite in &plan.rewrites {
            let Err(problem) = rewrite.check() else { continue };
            match self.documents.iter().position(|document| document.path == rewrite.path) {
                Some(index) => drop(self.documents.remove(index)),
                None => return Err(problem),
            }
            self.report(format!("{problem:#}"), exit);
        }
        if self.documents.len() == count { Ok(plan) } else { make_plan(&self.documents) }
    }
}

fn settings(args: &Args, home: &Home, user_home: &Path) -> anyhow::Result<Settings> {
    let text = |path: PathBuf| {
        let path = std::path::absolute(path)?.into_os_string().into_string();
        path.map_err(|path| usage(format!("{} is not UTF-8, as a config must be", path.display())))
    };
    let path = std::env::var("PATH").unwrap_or_default();
    // A package manager's link on the PATH outlives an upgrade; the file behind it may not.
    let real = std::env::current_exe()?.canonicalize()?;
    let mut links = std::env::split_paths(&path).map(|folder| folder.join("sump"));
    let link = links.find(|link| link.canonicalize().is_ok_and(|target| target == real));

    let xdg = path_in("XDG_CONFIG_HOME").filter(|folder| *folder != user_home.join(".config"));
    let finds_config = match (path_in("SUMP_HOME"), xdg) {
        (Some(folder), _) => Some(("SUMP_HOME", text(folder)?)),
        (None, Some(folder)) => Some(("XDG_CONFIG_HOME", text(folder)?)),
        (None, None) => None,
    };
    let share_into = args.share.then(|| home.config_file());
    Ok(Settings { sump: text(link.unwrap_or(real))?, path, finds_config, share_into })
}

fn advice(args: &Args, sump: &str, files: &Files) -> Vec<String> {
    let mut notes = Vec::new();
    if Path::new(sump).iter().any(|folder| folder == ".cache" || folder == "Caches") {
        notes.push(format!(
            "{sump} lies in a cache, and your servers will not start once that is cleaned. \
             Install sump, as with `uv tool install` or `pipx install`, and adopt with that."
        ));
    }
    for file in PROJECT_FILES.iter().filter(|_| args.files.is_empty()) {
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
