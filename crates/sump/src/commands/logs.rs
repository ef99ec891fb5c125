//! `sump logs`: shows a server's log.

use std::collections::VecDeque;
use std::fs;
use std::io::{self, Write};
use std::time::Duration;

use sump_gateway::config::make_valid_name;
use sump_gateway::store::home::Home;
use sump_gateway::store::log::{LogFiles, Place, split_line};
use sump_wire::text::one_line;

use crate::exit::{Exit, usage};

#[derive(clap::Args)]
pub struct Args {
    /// The server's name
    server: String,
    /// Keep showing new lines
    #[arg(short, long)]
    follow: bool,
    /// How many of the last lines to begin with
    #[arg(short = 'n', long, value_name = "N", default_value_t = 200)]
    lines: usize,
    /// Print each line as a JSON object with `time` and `text`
    #[arg(long)]
    json: bool,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let (home, name) = (Home::from_env().map_err(usage)?, make_valid_name(&args.server));
    let files = LogFiles::of(&home, &name);
    if !files.older.exists() && !files.newer.exists() && !is_known(&home, &name) {
        return Err(usage(no_such_log(&home, &name)));
    }
    let mut last = VecDeque::new();
    let mut reached = files.read(Place::default(), u64::MAX, |line| {
        last.push_back(line.to_owned());
        last.drain(..last.len().saturating_sub(args.lines));
        Ok(())
    })?;
    last.iter().try_for_each(|line| show(line, args.json))?;
    if !args.follow {
        return Ok(Exit::Fine);
    }
    loop {
        std::thread::sleep(Duration::from_millis(50));
        reached = files.read(reached.next, u64::MAX, |line| show(line, args.json))?;
    }
}

/// Whether it is a server that has yet to log anything.
fn is_known(home: &Home, name: &str) -> bool {
    let (asked, wanted) = (home.clone(), name.to_owned());
    let is_listed = async move {
        Ok(crate::daemon::status(&asked).await?.servers.iter().any(|it| it.name == wanted))
    };
    crate::runtime::run(is_listed).unwrap_or(false)
}

fn no_such_log(home: &Home, name: &str) -> String {
    let files =
        fs::read_dir(home.logs()).into_iter().flatten().flatten().map(|file| file.file_name());
    let mut names: Vec<String> =
        files.filter_map(|file| Some(file.to_str()?.strip_suffix(".log")?.into())).collect();
    names.sort();
    match names.is_empty() {
        true => {
            format!("there is no log of {name}, nor of any server, in {}", home.logs().display())
        }
        false => format!("there is no log of {name}; there are: {}", names.join(", ")),
    }
}

fn show(line: &str, json: bool) -> io::Result<()> {
    let (time, text) = split_line(line);
    match json {
        true => writeln!(io::stdout(), "{}", serde_json::json!({"time": time, "text": text})),
        false => writeln!(io::stdout(), "{}", one_line(line)),
    }
}
