//! `sump tools`: lists a server's tools with their parameters.

use std::fmt::Write;
use std::io;

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use serde_json::{Value, json};
use sump_client::{State, Tool};
use sump_core::overview::{Overview, ServerStatus};
use sump_core::router::SEPARATOR;
use sump_gateway::store::home::Home;
use sump_language::schema::Schema;
use sump_wire::text::one_line;

use crate::exit::{Exit, usage};
use crate::with_server::{Options, Output, Target, with_server};

/// Longer lines are hard to read, however wide the terminal is.
const WIDEST: usize = 100;

/// One long name must not push every description to the right.
const WIDEST_COLUMN: usize = 24;

#[derive(clap::Args)]
#[command(override_usage = "sump tools [OPTIONS] [SERVER]\n       sump tools [OPTIONS] -- CMD...")]
pub struct Args {
    /// One of the daemon's servers [default: all of them]
    #[arg(conflicts_with = "command")]
    server: Option<String>,
    #[command(flatten)]
    options: Options,
}

pub fn run(Args { server: wanted, options }: Args) -> anyhow::Result<Exit> {
    let (json, direct) = (options.json, !options.command.is_empty());
    let target = if direct { Target::Command } else { Target::Daemon(wanted.clone()) };
    with_server(target, options, move |server, spinner| async move {
        spinner.listing();
        // A server with only prompts or resources may not know the method.
        let tools = match server.list_tools().await {
            Err(sump_client::Error::Rpc(error))
                if error.code == sump_wire::code::METHOD_NOT_FOUND =>
            {
                Vec::new()
            }
            listed => listed?,
        };
        let stderr = match (direct, &wanted) {
            (false, None) => left_out(&tools).await?,
            _ if tools.is_empty() => format!("{} has no tools.\n", one_line(server.name())),
            _ => String::new(),
        };
        if json {
            return Ok(Output {
                stderr,
                ..Output::fine(format!("{:#}\n", json!({"tools": tools})))
            });
        }
        // Each is shown as `sump call` takes it.
        let name = |tool: &Tool| match &wanted {
            _ if direct => tool.name.clone(),
            Some(server) => format!("{server}.{}", tool.name),
            None => tool.name.replacen(SEPARATOR, ".", 1),
        };
        let page = Page::for_stdout();
        let entries = tools.iter().map(|tool| page.entry(&name(tool), tool));
        Ok(Output { stderr, ..Output::fine(entries.collect::<Result<Vec<_>, _>>()?.join("\n")) })
    })
}

/// The daemon lists what it has, and does not wait for a server that is dead or slow to start.
async fn left_out(tools: &[Tool]) -> anyhow::Result<String> {
    let home = Home::from_env().map_err(usage)?;
    // The list is worth showing even if the daemon has no room for this question.
    let Ok(Overview { mut servers, .. }) = crate::daemon::status(&home).await else {
        return Ok(String::new());
    };
    servers.retain(|server| server.wrap_pid.is_none());
    if servers.is_empty() {
        return Ok(format!(
            "No servers are configured. Add some to {}\n",
            home.config_file().display()
        ));
    }
    let note = |ServerStatus { name, state, last_failure, .. }: ServerStatus| {
        let starting = (state == State::Starting).then(|| "it is still starting".to_owned());
        let (cause, prefix) = (last_failure.or(starting)?, format!("{name}{SEPARATOR}"));
        let is_listed = tools.iter().any(|tool| tool.name.starts_with(&prefix));
        (!is_listed).then(|| {
            format!("sump: {name} is left out: {}. See: sump tools {name}\n", one_line(&cause))
        })
    };
    Ok(servers.into_iter().filter_map(note).collect())
}

struct Page {
    width: usize,
    styled: bool,
}

impl Page {
    fn for_stdout() -> Self {
        let columns = terminal_size::terminal_size_of(io::stdout()).map(|(width, _)| width.0);
        Self {
            width: columns.map_or(WIDEST, usize::from).min(WIDEST),
            styled: AutoStream::choice(&io::stdout()) != ColorChoice::Never,
        }
    }

    fn entry(&self, name: &str, tool: &Tool) -> Result<String, std::fmt::Error> {
        let [bold, cyan, dim] =
            [Style::new().bold(), AnsiColor::Cyan.on_default(), Style::new().dimmed()]
                .map(|style| if self.styled { style } else { Style::new() });
        let mut entry = format!("{bold}{}{bold:#}\n", one_line(name));
        if let Some(description) = tool.description.as_deref().filter(|it| !it.trim().is_empty()) {
            writeln!(entry, "  {}", self.fill(&first_paragraph(description), 2))?;
        }
        let schema = Schema::new(&tool.input_schema);
        let required = schema.required();
        let row = |name: &str| {
            let parameter = schema.property(name)?;
            let need = if required.contains(&name) { ", required" } else { "" };
            let kind = format!("{parameter}{need}");
            Some([one_line(name).into_owned(), one_line(&kind).into_owned(), about(&parameter)])
        };
        let rows: Vec<_> = schema.names().into_iter().filter_map(row).collect();
        let [names, kinds] = [0, 1].map(|column| {
            let widths = rows.iter().map(|row| row[column].chars().count());
            widths.max().unwrap_or(0).min(WIDEST_COLUMN)
        });
        for [name, kind, about] in rows {
            write!(entry, "    {cyan}{name:names$}{cyan:#}  {dim}")?;
            match self.fill(&about, names + kinds + 8).as_str() {
                "" => writeln!(entry, "{kind}{dim:#}")?,
                about => writeln!(entry, "{kind:kinds$}{dim:#}  {about}")?,
            }
        }
        Ok(entry)
    }

    /// Breaks text that starts at the column `indent` into lines that all do.
    fn fill(&self, text: &str, indent: usize) -> String {
        let width = self.width.saturating_sub(indent).max(WIDEST_COLUMN);
        let options = textwrap::Options::new(width).break_words(false);
        textwrap::wrap(&one_line(text), options).join(&format!("\n{:indent$}", ""))
    }
}

fn about(parameter: &Schema<'_>) -> String {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let choices = [parameter.choices(), parameter.items().choices()].concat();
    let choices: Vec<_> = choices.into_iter().map(plain).collect();
    let parts = [
        parameter.description().map(first_paragraph),
        (!choices.is_empty()).then(|| format!("[one of: {}]", choices.join(", "))),
        parameter.default_value().map(|value| format!("[default: {value}]")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

/// Descriptions are written for models, and can run to pages.
fn first_paragraph(text: &str) -> String {
    let lines = text.trim().lines().take_while(|line| !line.trim().is_empty());
    lines.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
}
