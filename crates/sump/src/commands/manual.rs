//! `sump manual`: the command reference, made from the same definitions as `--help`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Context;
use clap::builder::StyledStr;
use clap::{Arg, Command, CommandFactory};
use sump_core::limits::LIMIT_KEYS;

use crate::Cli;
use crate::exit::Exit;

const INTRODUCTION: &str = "\
# Commands

<!-- Generated. To update it: cargo run -q -p sump -- manual > docs/commands.md -->

| Exit code | Meaning |
|---|---|
| 0 | Fine. |
| 1 | The tool reported an error, or a doctor or check found a problem. |
| 2 | Wrong usage or config. |
| 3 | The server or daemon failed, timed out or was busy. |
";

#[derive(clap::Args)]
pub struct Args {
    /// Write man pages into DIR, such as ~/.local/share/man/man1
    #[arg(long, value_name = "DIR")]
    man: Option<PathBuf>,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let mut sump = Cli::command().disable_help_subcommand(true);
    match args.man {
        Some(folder) => std::fs::create_dir_all(&folder)
            .and_then(|()| clap_mangen::generate_to(sump, &folder))
            .with_context(|| format!("cannot write man pages into {}", folder.display()))?,
        None => {
            sump.build();
            markdown(&mut io::stdout().lock(), &sump)?;
        }
    }
    Ok(Exit::Fine)
}

fn markdown(out: &mut impl Write, sump: &Command) -> io::Result<()> {
    let commands = commands_under(sump);
    writeln!(out, "{INTRODUCTION}\n| Command | Does |\n|---|---|")?;
    for command in &commands {
        let name = full_name(command);
        let about = cell(command.get_about());
        writeln!(out, "| [`{name}`](#{}) | {about} |", name.replace(' ', "-"))?;
    }
    commands.into_iter().try_for_each(|command| section(out, command))
}

fn commands_under(parent: &Command) -> Vec<&Command> {
    let shown = parent.get_subcommands().filter(|it| !it.is_hide_set() && it.get_name() != "help");
    shown.flat_map(|command| [vec![command], commands_under(command)].concat()).collect()
}

fn full_name(command: &Command) -> &str {
    command.get_bin_name().unwrap_or(command.get_name())
}

fn section(out: &mut impl Write, command: &Command) -> io::Result<()> {
    writeln!(out, "\n## {}", full_name(command))?;
    if let Some(about) = command.get_long_about().or(command.get_about()) {
        writeln!(out, "\n{about}")?;
    }
    writeln!(out, "\n```text\n{}\n```", command.clone().render_usage())?;
    // The config's page lists the limits once for all. A lone `--timeout` is a command's own.
    let takes_limits =
        command.get_arguments().filter(|arg| is_limit(arg)).count() == LIMIT_KEYS.len();
    let shown = |arg: &&Arg| {
        !(arg.is_hide_set() || arg.get_id() == "help" || takes_limits && is_limit(arg))
    };
    for (index, arg) in command.get_arguments().filter(shown).enumerate() {
        if index == 0 {
            writeln!(out, "\n| Argument | Meaning |\n|---|---|")?;
        }
        let short = arg.get_short().filter(|_| arg.get_long().is_some());
        let short = short.map(|short| format!("-{short}, ")).unwrap_or_default();
        writeln!(out, "| `{short}{}` | {} |", arg.to_string().replace('|', r"\|"), meaning(arg))?;
    }
    if takes_limits {
        writeln!(out, "\nEach [limit](config.md#limits) is a flag too, such as `--timeout 30s`.")?;
    }
    match command.get_after_long_help().or(command.get_after_help()) {
        Some(more) => writeln!(out, "\n```text\n{}\n```", more.to_string().trim_end()),
        None => Ok(()),
    }
}

fn is_limit(arg: &Arg) -> bool {
    LIMIT_KEYS.iter().any(|key| arg.get_id() == key.name)
}

fn meaning(arg: &Arg) -> String {
    let mut meaning = cell(arg.get_long_help().or(arg.get_help()));
    if !arg.get_action().takes_values() {
        return meaning;
    }
    let values = arg.get_possible_values();
    let values: Vec<_> =
        values.iter().filter(|it| !it.is_hide_set()).map(|it| it.get_name()).collect();
    if !values.is_empty() {
        meaning += &format!(" [one of: `{}`]", values.join("`, `"));
    }
    if let [default] = arg.get_default_values() {
        meaning += &format!(" [default: {}]", default.display());
    }
    meaning
}

/// Help text as one cell of a table.
fn cell(help: Option<&StyledStr>) -> String {
    let help = help.map(StyledStr::to_string).unwrap_or_default();
    help.split_whitespace().collect::<Vec<_>>().join(" ").replace('|', r"\|")
}
