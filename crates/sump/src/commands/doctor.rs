//! `sump doctor`: explains a frozen process, and frees it on request.

use std::io::{self, Read, Write};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow};
use sump_doctor::{Action, Drain, Error, Remedy, Snapshot, Target};
use sump_gateway::store::home::{Home, make_folder_for};

use crate::exit::{Exit, even_if_unread, usage};
use crate::question::agrees;

const LARGEST_SNAPSHOT_BYTES: u64 = 256 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// A process id, a process name or the path of a Unix socket [default: all of your processes]
    #[arg(value_name = "PID|NAME|SOCKET")]
    target: Option<String>,
    /// Free a stuck pipe from outside: drain a log into a file, or enlarge any other
    #[arg(long, conflicts_with = "load")]
    rescue: bool,
    /// Rescue without asking
    #[arg(long, short, requires = "rescue")]
    yes: bool,
    /// How long a pipe must stand still to count as unread [default: 2500ms]
    #[arg(long, value_name = "DURATION", value_parser = patience, conflicts_with = "load")]
    patience: Option<Duration>,
    /// Also write what was seen to a file, without secrets, for a bug report
    #[arg(long, value_name = "FILE")]
    save: Option<PathBuf>,
    /// Explain a saved snapshot instead of this machine
    #[arg(long, value_name = "FILE", conflicts_with_all = ["target", "save"])]
    load: Option<PathBuf>,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

fn patience(text: &str) -> Result<Duration, String> {
    let patience =
        sump_core::limits::parse_duration_or_zero(text).map_err(|bad| bad.to_string())?;
    let allowed = Duration::from_millis(500)..=Duration::from_secs(3600);
    allowed.contains(&patience).then_some(patience).ok_or("it must be from 500ms to 1h".into())
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let snapshot = match &args.load {
        Some(file) => load(file).map_err(|error| usage(format!("{}: {error}", file.display())))?,
        None => {
            let patience = args.patience.unwrap_or(sump_doctor::DEFAULT_PATIENCE);
            sump_doctor::capture(&target(args.target.as_deref())?, patience).map_err(|error| {
                match error {
                    Error::Proc(_) | Error::Hidden(_) => anyhow!(error),
                    _ => usage(error),
                }
            })?
        }
    };
    let report = sump_doctor::diagnose(&snapshot);
    // A report that cannot be printed is still saved, and the reverse.
    let saved = args.save.as_deref().map_or(Ok(()), |file| {
        save(&snapshot, file)
            .map_err(|error| usage(format!("cannot write {}: {error}", file.display())))
    });
    even_if_unread(match args.json {
        true => writeln!(io::stdout(), "{}", serde_json::to_string_pretty(&report)?),
        false => write!(anstream::stdout(), "{report:#}"),
    })?;
    saved?;
    if args.rescue && !report.remedies.is_empty() {
        return rescue(&report.remedies, args.yes);
    } else if args.rescue {
        say("\nNo pipe is stuck, so there is nothing to rescue.");
    }
    Ok(match (report.has_problems(), report.blind) {
        (true, _) => Exit::Problem,
        (false, true) => Exit::Failed,
        (false, false) => Exit::Fine,
    })
}

fn target(word: Option<&str>) -> anyhow::Result<Target> {
    let Some(word) = word else { return Ok(Target::Mine) };
    let is_socket = std::fs::metadata(word).map(|file| file.file_type().is_socket());
    Ok(match (word.parse(), is_socket) {
        (Ok(pid), _) => Target::Pid(pid),
        (_, Ok(true)) => Target::Socket(word.into()),
        (_, Ok(false)) if word.contains('/') => {
            return Err(usage(format!("{word} is not a socket")));
        }
        (_, Err(error)) if word.contains('/') => return Err(usage(format!("{word}: {error}"))),
        _ => Target::Name(word.to_owned()),
    })
}

fn load(file: &Path) -> anyhow::Result<Snapshot> {
    let mut bytes = Vec::new();
    let copied =
        io::copy(&mut std::fs::File::open(file)?.take(LARGEST_SNAPSHOT_BYTES + 1), &mut bytes)?;
    anyhow::ensure!(copied <= LARGEST_SNAPSHOT_BYTES, "a snapshot may be 256 MiB at most");
    Ok(Snapshot::from_json(&bytes)?)
}

fn save(snapshot: &Snapshot, file: &Path) -> io::Result<()> {
    let mut options = std::fs::File::options();
    options.write(true).create(true).truncate(true).mode(0o600);
    options.open(file)?.write_all(&serde_json::to_vec(snapshot)?)
}

/// On stderr, so that `--json` stays whole. A closed terminal must not end a drain.
fn say(text: impl std::fmt::Display) {
    let _ = writeln!(io::stderr(), "{text}");
}

fn rescue(remedies: &[Remedy], yes: bool) -> anyhow::Result<Exit> {
    let logs = Home::from_env().map_err(usage)?.logs();
    let file = |remedy: &Remedy| logs.join(format!("rescue-{}.log", remedy.writer.pid));
    say("\nThe rescue will:");
    for remedy in remedies {
        say(match remedy.action {
            Action::Drain => {
                format!("  - drain the {} into {}", remedy.role, file(remedy).display())
            }
            Action::Enlarge { because } => {
                format!("  - enlarge the {}, and not drain it: {because}", remedy.role)
            }
        });
    }
    say("Every call that queued up during the freeze will then run, however old it is.");
    if !yes && !agrees("Go ahead?")? {
        say("Nothing was changed. To go ahead without the question, add --yes.");
        return Ok(Exit::Problem);
    }
    // Each on its own thread: a drain lasts as long as its writer.
    let outcomes: Vec<bool> = std::thread::scope(|scope| {
        let start = |remedy| {
            let file = file(remedy);
            scope.spawn(move || {
                apply(remedy, &file)
                    .inspect_err(|error| say(format_args!("sump: {error:#}")))
                    .is_ok()
            })
        };
        let running: Vec<_> = remedies.iter().map(start).collect();
        running.into_iter().map(|thread| thread.join().unwrap_or(false)).collect()
    });
    Ok(if outcomes.contains(&false) { Exit::Failed } else { Exit::Fine })
}

fn apply(remedy: &Remedy, file: &Path) -> anyhow::Result<()> {
    let role = &remedy.role;
    if remedy.action != Action::Drain {
        let bytes =
            sump_doctor::enlarge(remedy).with_context(|| format!("cannot enlarge the {role}"))?;
        say(format_args!("The {role} now has room for {bytes} bytes. Unread, it will fill again."));
        return Ok(());
    }
    let drain = make_folder_for(file).and_then(|_| Drain::open(remedy, file));
    let drain = drain.with_context(|| format!("cannot drain the {role}"))?;
    say(format_args!("Draining the {role}. Leave this running: after Ctrl-C it will fill again."));
    let bytes = drain.run().with_context(|| format!("part of the {role} was not kept"))?;
    say(format_args!("The {role} has ended, after {bytes} bytes."));
    Ok(())
}
