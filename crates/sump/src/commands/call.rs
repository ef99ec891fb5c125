//! `sump call`: calls one tool and prints its result.

use std::fs::File;
use std::io::{self, Read};

use anyhow::Context;
use bytesize::ByteSize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use sump_client::{Limits, List, Server, Tool, ToolResult};
use sump_language::arguments::Arguments;
use sump_language::schema::Schema;
use sump_wire::raw;

use crate::content::{Renderer, Saving};
use crate::exit::{Exit, usage};
use crate::with_server::{LogMark, Options, Output, Target, find_tool, line, with_server};

const FORMS: &str = "\
Values:
  name=VALUE   VALUE takes the type in the tool's schema; repeat the name to fill a list
  name:=JSON   sent as it is
  name=@FILE   the text of FILE, or of stdin for @-; write @@ for a real @";

#[derive(clap::Args)]
#[command(
    override_usage = "sump call [OPTIONS] SERVER.TOOL [NAME=VALUE]...\n       \
                      sump call [OPTIONS] TOOL [NAME=VALUE]... --url URL\n       \
                      sump call [OPTIONS] TOOL [NAME=VALUE]... -- CMD...",
    after_help = FORMS
)]
pub struct Args {
    /// The tool, as `sump tools` shows it
    tool: String,
    /// The tool's arguments
    #[arg(value_name = "NAME=VALUE")]
    words: Vec<String>,
    /// The arguments as a JSON object, or @FILE. NAME=VALUE overrides its members
    #[arg(long, value_name = "JSON")]
    args: Option<String>,
    #[command(flatten)]
    saving: Saving,
    #[command(flatten)]
    options: Options,
}

pub fn run(Args { tool: typed, words, args, saving, options }: Args) -> anyhow::Result<Exit> {
    if sump_gateway::remote::is_url(&typed) {
        return Err(usage("a URL names no tool; write TOOL --url URL"));
    }
    let (target, Some(name)) = Target::parse(Some(&typed), &options) else {
        return Err(usage(match words.first().filter(|word| !word.contains('=')) {
            Some(tool) => format!("a dot joins a server and its tool; write {typed}.{tool}"),
            None => format!(
                "`{typed}` names no server; write SERVER.{typed}, or give a command after --"
            ),
        }));
    };
    let json = options.json;
    // A trace shows the server's stderr, unless that goes to the daemon.
    let traces_stderr = options.trace && !matches!(target, Target::Daemon(_));
    let arguments = read_arguments(args.as_deref(), &words, &options.limits.0)?;
    saving.prepare()?;
    with_server(target.clone(), options, move |server, spinner| async move {
        spinner.begin("Listing tools");
        let (schema, arguments) = fit_to_tool(&server, &name, &typed, &arguments).await?;
        spinner.calling(&typed);
        let before = LogMark::now(&server, &target);
        let call = server.call_tool_as::<Box<RawValue>>(&name, &arguments);
        let mut output = match call.on_progress(move |progress| spinner.show(progress)).await {
            Ok(result) if json => show_json(result.get()),
            Ok(result) => show(result.get(), Renderer::new(saving, &name))
                .with_context(|| format!("{}: its result is of no use", server.name()))?,
            Err(error) => Output::refusal(error, &typed, json)?,
        };
        if output.exit != Exit::Problem {
            return Ok(output);
        }
        let logged = if traces_stderr { Vec::new() } else { before.lines_since(&server).await };
        if !logged.is_empty() {
            output.note(&format!("during the call, {} logged:", server.name()));
            output.stderr.extend(logged.iter().map(|line| format!("    {line}\n")));
        }
        if let Some(missing) = missing_arguments(&name, &schema, arguments.get()) {
            output.note(&missing);
        }
        Ok(output)
    })
}

/// The tool's schema, and the arguments with the types that it gives them. The daemon's cache may
/// be from before an upgrade of the server, so a call is refused only by the server's own list.
async fn fit_to_tool(
    server: &Server,
    name: &str,
    shown_name: &str,
    arguments: &Arguments,
) -> anyhow::Result<(Value, Box<RawValue>)> {
    let fit = |list: &List<Tool>| {
        let schema = &find_tool(server, list, name)?.input_schema;
        let typed = arguments.typed(schema).map_err(|it| usage(format!("{shown_name}: {it}")))?;
        Ok((schema.clone(), RawValue::from_string(typed)?))
    };
    let list = server.tool_list().await?;
    match fit(&list) {
        Err(_) if list.cached => fit(&server.fresh_tool_list().await?),
        fitted => fitted,
    }
}

/// Parses a call's words, and reads the files that they name.
pub(super) fn read_arguments(
    base: Option<&str>,
    words: &[String],
    limits: &Limits,
) -> anyhow::Result<Arguments> {
    let read = |path: &str| read_value(path, limits.max_message).map_err(|error| error.to_string());
    Arguments::parse(base, words, read).map_err(usage)
}

fn read_value(path: &str, max_bytes: usize) -> io::Result<String> {
    let file: Box<dyn Read> = match path {
        "-" => Box::new(io::stdin()),
        path => Box::new(File::open(path)?),
    };
    let mut bytes = Vec::new();
    if io::copy(&mut file.take(max_bytes as u64 + 1), &mut bytes)? > max_bytes as u64 {
        let limit = ByteSize(max_bytes as u64);
        return Err(io::Error::other(format!("it is larger than max_message, {limit}")));
    }
    String::from_utf8(bytes).map_err(|_| io::Error::other("it is not UTF-8 text"))
}

fn show_json(result: &str) -> Output {
    let has_failed = raw::get(result, &["isError"]) == Some("true");
    let exit = if has_failed { Exit::Problem } else { Exit::Fine };
    Output { exit, ..Output::verbatim(line(result)) }
}

fn show(result: &str, mut renderer: Renderer) -> serde_json::Result<Output> {
    let ToolResult { content, is_error, .. } = raw::decode(result)?;
    let text = if content.is_empty() {
        raw::get(result, &["structuredContent"]).map(line).unwrap_or_default()
    } else {
        content.iter().map(|item| line(renderer.render(&json!(item)))).collect()
    };
    let output = match (is_error, text.is_empty()) {
        (false, _) => Output::verbatim(text),
        (true, true) => failure(line("sump: the tool reported an error, and gave no reason")),
        (true, false) => failure(text),
    };
    Ok(output.with_problems(&renderer.problems))
}

fn failure(stderr: String) -> Output {
    Output { stdout: Vec::new(), stderr, exit: Exit::Problem }
}

/// Names the required arguments that were not given. A server's own words for that are often a
/// validator's dump.
pub(super) fn missing_arguments(name: &str, schema: &Value, arguments: &str) -> Option<String> {
    let mut missing = Schema::new(schema).required();
    missing.retain(|name| raw::get(arguments, &[name]).is_none());
    (!missing.is_empty()).then(|| format!("{name} needs {}=…", missing.join("=… ")))
}
