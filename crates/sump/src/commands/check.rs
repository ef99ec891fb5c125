//! `sump check`: a verdict on somebody's client or server.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use serde_json::{Value, json};
use sump_client::Limits;
use sump_language::spelling::suggestion;
use sump_wire::text::one_line;

use super::call::read_arguments;
use crate::check::{Job, Row, Verdict, client, report, server};
use crate::exit::{Exit, even_if_unread, usage};

#[derive(clap::Subcommand)]
pub enum Side {
    /// Run a program that uses an MCP client once against each fault
    ///
    /// `{server}` in its arguments, and $SUMP_CHECK_SERVER, stand for a one-word command that
    /// starts the faulty server. The program should connect, call the tool `echo` three times with
    /// a `text`, print any error and go on, then stop the server and exit with code 0.
    #[command(after_help = "Example:\n  sump check client -- python3 my_client.py {server}")]
    Client(Options),
    /// Try a stdio server with what real clients do to it
    #[command(
        after_help = "Example:\n  sump check server --call search query=cats -- node server.js"
    )]
    Server {
        /// Call this tool, several times. Without it no tool is called
        #[arg(long, num_args = 1.., value_names = ["TOOL", "NAME=VALUE"])]
        call: Vec<String>,
        #[command(flatten)]
        options: Options,
    },
}

#[derive(clap::Args)]
pub struct Options {
    /// Run only these checks, separated by commas
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    only: Vec<String>,
    /// How long a client may take over one fault, or a server over one answer
    #[arg(long, value_name = "DURATION", default_value = "20s", value_parser = timeout)]
    timeout: Duration,
    /// Run at most N checks at once [default: all]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// Print the verdicts as JSON
    #[arg(long)]
    json: bool,
    /// Also write the verdicts to FILE as JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// The program and its arguments
    #[arg(last = true, required = true, value_name = "CMD")]
    command: Vec<OsString>,
}

fn timeout(text: &str) -> anyhow::Result<Duration> {
    let mut limits = Limits::default();
    limits.set("timeout", text)?;
    Ok(limits.timeout)
}

pub fn run(side: Side) -> anyhow::Result<Exit> {
    let (suite, names, options) = match &side {
        Side::Client(options) => ("sump check client", client::names(), options),
        Side::Server { options, .. } => ("sump check server", server::names(), options),
    };
    if let Some(unknown) = options.only.iter().find(|name| !names.contains(name)) {
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        let advice = suggestion(unknown, &names, "checks");
        return Err(usage(format!("no check is named `{unknown}`; {advice}")));
    }
    // A path that cannot be written is better learnt before the checks than after.
    let create = |path: &PathBuf| {
        File::create(path)
            .map_err(|error| usage(format!("cannot write {}: {error}", path.display())))
    };
    let junit = options.junit.as_ref().map(create).transpose()?;
    let job = Job {
        command: options.command.clone(),
        only: options.only.clone(),
        timeout: options.timeout,
        jobs: options.jobs.map_or(names.len(), usize::from),
    };
    let (rows, settings) = match &side {
        Side::Client(_) => (client::check(&job)?, None),
        Side::Server { call, .. } => {
            let rows = check_server(&job, call)?;
            let is_ready =
                !rows.iter().any(|row| row.name == "ready" && row.verdict == Verdict::Fail);
            let settings = is_ready.then(|| settings(&rows));
            (rows, settings)
        }
    };

    if let Some(mut file) = junit.map(BufWriter::new) {
        let written = report::junit(&mut file, suite, &rows).and_then(|()| file.flush());
        written.context("cannot write the JUnit report")?;
    }
    even_if_unread(print(&rows, settings, options))?;
    let is_untested = report::count(&rows, Verdict::NotTested) == rows.len();
    let has_failed = report::count(&rows, Verdict::Fail) > 0;
    Ok(if has_failed || is_untested { Exit::Problem } else { Exit::Fine })
}

fn check_server(job: &Job, call: &[String]) -> anyhow::Result<Vec<Row>> {
    let Some((name, words)) = call.split_first() else { return server::check(job, None) };
    let arguments = read_arguments(None, words, &Limits::default())?;
    let params = |tools: &[Value]| {
        let Some(tool) = tools.iter().find(|tool| tool["name"] == *name) else {
            let names: Vec<_> = tools.iter().filter_map(|tool| tool["name"].as_str()).collect();
            let advice = suggestion(name, &names, "tools");
            return Err(usage(format!("the server has no tool `{name}`; {advice}")));
        };
        let typed = arguments.typed(&tool["inputSchema"]);
        let typed = typed.map_err(|error| usage(format!("{name}: {error}")))?;
        Ok(sump_wire::Message::tool_call(0, name, &typed).body().to_owned())
    };
    server::check(job, Some(&params))
}

type Settings = BTreeMap<&'static str, String>;

/// The limits that the rows ask for. Of two values for one, the larger serves both.
fn settings(rows: &[Row]) -> Settings {
    let mut wanted: Vec<_> = rows.iter().filter_map(|row| row.setting.clone()).collect();
    wanted.sort_by_key(|(_, value)| (value.len(), value.clone()));
    wanted.into_iter().collect()
}

fn print(rows: &[Row], settings: Option<Settings>, options: &Options) -> std::io::Result<()> {
    let mut out = anstream::stdout().lock();
    if options.json {
        let mut report = json!({"checks": rows});
        if let Some(settings) = settings {
            report["settings"] = json!(settings);
        }
        return writeln!(std::io::stdout(), "{report:#}");
    }
    report::text(&mut out, rows)?;
    let Some(settings) = settings else { return Ok(()) };
    let flag = |(key, value): (&&str, _)| format!("--{} {value} ", key.replace('_', "-"));
    let flags: String = settings.iter().map(flag).collect();
    let words: Vec<_> = options.command.iter().map(|word| word.to_string_lossy()).collect();
    let command =
        shlex::try_join(words.iter().map(AsRef::as_ref)).map_err(std::io::Error::other)?;
    let which = if flags.is_empty() { "sump's default limits" } else { "These limits" };
    writeln!(out, "\n{which} suit this server:\n  sump wrap {flags}-- {}", one_line(&command))
}
