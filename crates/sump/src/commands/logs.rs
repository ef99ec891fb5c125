//! `sump logs`: shows a server's log.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::time::Duration;

use sump_gateway::config::make_valid_name;
use sump_gateway::home::Home;
use sump_gateway::log::{LogFiles, is_still_at};
use sump_gateway::socket::dial::load_config;
use sump_wire::text::one_line;
use sump_wire::{Frame, Framer};

use crate::exit::{Exit, usage};

/// No line in a log is nearly as long.
const LINE_BYTES: usize = 1 << 20;

/// Show the log of a wrapped server, or of one of the daemon's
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
    let (older, mut newer) = (File::open(&files.older).ok(), File::open(&files.newer).ok());
    if older.is_none() && newer.is_none() && !is_known(&home, &name) {
        return Err(usage(no_such_log(&home, &name)));
    }
    let (mut framer, mut last) = (Framer::new(LINE_BYTES), VecDeque::new());
    for file in older.iter().chain(&newer) {
        read_lines(file, &mut framer, |line| {
            last.push_back(line.to_vec());
            last.drain(..last.len().saturating_sub(args.lines));
            Ok(())
        })?;
    }
    last.iter().try_for_each(|line| show(line, args.json))?;
    if !args.follow {
        return Ok(Exit::Fine);
    }
    loop {
        // Once it is rotated, nothing more is written to it, so it is read to its end first.
        let rotated = newer.as_ref().is_none_or(|file| !is_still_at(file, &files.newer));
        newer
            .iter()
            .try_for_each(|file| read_lines(file, &mut framer, |line| show(line, args.json)))?;
        if rotated {
            newer = File::open(&files.newer).ok();
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Whether it is a server that has yet to log anything.
fn is_known(home: &Home, name: &str) -> bool {
    let (asked, wanted) = (home.clone(), name.to_owned());
    let is_running = async move {
        Ok(crate::daemon::status(&asked).await?.servers.iter().any(|it| it.name == wanted))
    };
    load_config(home, None).is_ok_and(|config| config.server(name).is_some())
        || crate::runtime::run(is_running).unwrap_or(false)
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

fn read_lines(
    mut file: &File,
    framer: &mut Framer,
    mut take: impl FnMut(&[u8]) -> io::Result<()>,
) -> io::Result<()> {
    let mut buffer = vec![0; 64 * 1024];
    while let read @ 1.. = file.read(&mut buffer)? {
        let mut bytes = &buffer[..read];
        while let Some(frame) = framer.next(&mut bytes) {
            if let Frame::Line(line) = frame {
                take(&line)?;
            }
        }
    }
    Ok(())
}

fn show(line: &[u8], json: bool) -> io::Result<()> {
    let line = String::from_utf8_lossy(line);
    let (time, text) = line.split_once(' ').unwrap_or((&line, ""));
    match json {
        true => writeln!(io::stdout(), "{}", serde_json::json!({"time": time, "text": text})),
        false => writeln!(io::stdout(), "{}", one_line(&line)),
    }
}
