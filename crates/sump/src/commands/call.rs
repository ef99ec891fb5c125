//! `sump call`: calls one tool and prints its result.

use std::fs::File;
use std::io::{self, IsTerminal, Read};

use anyhow::Context;
use bytesize::ByteSize;
use serde_json::Value;
use serde_json::value::RawValue;
use sump_client::{Content, Error, Limits, Tool, ToolResult};
use sump_core::router::SEPARATOR;
use sump_language::arguments::Arguments;
use sump_language::schema::Schema;
use sump_language::spelling::suggestion;
use sump_wire::raw;
use sump_wire::text::printable;

use crate::exit::{Exit, usage};
use crate::with_server::{Options, Output, Target, with_server};

const FORMS: &str = "\
Values:
  name=VALUE   VALUE takes the type in the tool's schema; repeat the name to fill a list
  name:=JSON   sent as it is
  name=@FILE   the text of FILE, or of stdin for @-; write @@ for a real @";

#[derive(clap::Args)]
#[command(
    override_usage = "sump call [OPTIONS] SERVER.TOOL [NAME=VALUE]...\n       \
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
    options: Options,
}

pub fn run(Args { tool: typed, words, args, options }: Args) -> anyhow::Result<Exit> {
    let (target, name) = match typed.split_once('.').or_else(|| typed.split_once(SEPARATOR)) {
        _ if !options.command.is_empty() => (Target::Command, typed.clone()),
        Some((server, tool)) => (Target::Daemon(Some(server.to_owned())), tool.to_owned()),
        None => {
            return Err(usage(format!(
                "`{typed}` names no server; write SERVER.{typed}, or give a command after --"
            )));
        }
    };
    let json = options.json;
    let arguments = read_arguments(args.as_deref(), &words, &options.limits.0)?;
    with_server(target, options, move |server, spinner| async move {
        spinner.listing();
        let tools = server.list_tools().await?;
        let Some(tool) = tools.iter().find(|tool| tool.name == name) else {
            let names: Vec<_> = tools.iter().map(|tool| tool.name.as_str()).collect();
            let advice = suggestion(&name, &names, "tools");
            return Err(usage(format!("{} has no tool `{name}`; {advice}", server.name())));
        };
        let arguments = arguments.typed(&tool.input_schema);
        let arguments = arguments.map_err(|error| usage(format!("{typed}: {error}")))?;
        spinner.calling(&typed);
        let call =
            server.call_tool_as::<Box<RawValue>>(&name, RawValue::from_string(arguments.clone())?);
        let mut output = match call.on_progress(move |progress| spinner.show(progress)).await {
            Ok(result) => show(result.get(), json)
                .with_context(|| format!("{}: its result is of no use", server.name()))?,
            Err(Error::Rpc(error)) if !error.is_sumps() => Output {
                stdout: if json { line(serde_json::json!({"error": error})) } else { "".into() },
                stderr: line(format!("sump: {typed}: {error}")),
                exit: Exit::Problem,
            },
            Err(error) => return Err(error.into()),
        };
        if output.exit == Exit::Problem {
            output.stderr.extend(what_is_missing(tool, &arguments));
        }
        output.stderr = printable(&output.stderr).into_owned();
        // A file or a pipe gets the very text.
        if io::stdout().is_terminal() {
            output.stdout = printable(&output.stdout).into_owned();
        }
        Ok(output)
    })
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

fn line(text: impl ToString) -> String {
    let text = text.to_string();
    if text.ends_with('\n') { text } else { text + "\n" }
}

fn show(result: &str, json: bool) -> serde_json::Result<Output> {
    if json {
        let failed = raw::get(result, &["isError"]) == Some("true");
        let exit = if failed { Exit::Problem } else { Exit::Fine };
        return Ok(Output { exit, ..Output::fine(line(result)) });
    }
    let ToolResult { content, is_error, .. } = raw::decode(result)?;
    let text = match content.is_empty() {
        true => raw::get(result, &["structuredContent"]).map(line).unwrap_or_default(),
        false => content.into_iter().map(describe).map(line).collect(),
    };
    let stderr = match (is_error, text.is_empty()) {
        (false, _) => return Ok(Output::fine(text)),
        (true, true) => line("sump: the tool reported an error, and gave no reason"),
        (true, false) => text,
    };
    Ok(Output { stdout: String::new(), stderr, exit: Exit::Problem })
}

/// The text of an item, or else what it is.
fn describe(Content { kind, text, mut other, .. }: Content) -> String {
    let item = other.remove("resource").unwrap_or(Value::Object(other));
    if let Some(text) = text.or_else(|| item["text"].as_str().map(str::to_owned)) {
        return text;
    }
    let base64 = item["data"].as_str().or(item["blob"].as_str());
    let size = base64.map(|data| ByteSize(data.trim_end_matches('=').len() as u64 * 3 / 4));
    let size = size.map(|size| format!("{size}, shown by --json"));
    let facts = [item["uri"].as_str(), item["mimeType"].as_str(), size.as_deref()];
    format!("[{kind}: {}]", facts.into_iter().flatten().collect::<Vec<_>>().join(", "))
}

/// A server's own words for a missing argument are often a validator's dump.
fn what_is_missing(tool: &Tool, arguments: &str) -> Option<String> {
    let mut missing = Schema::new(&tool.input_schema).required();
    missing.retain(|name| raw::get(arguments, &[name]).is_none());
    (!missing.is_empty()).then(|| format!("sump: {} needs {}=…\n", tool.name, missing.join("=… ")))
}
