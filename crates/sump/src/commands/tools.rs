//! `sump tools`: lists a server's tools with their parameters, or shows one in full.

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};

use bytesize::ByteSize;
use serde::Serialize;
use serde_json::json;
use sump_client::{List, Server, Tool};
use sump_core::policy::Effect;
use sump_core::router::SEPARATOR;
use sump_gateway::config::load_for_user;
use sump_gateway::store::home::Home;
use sump_language::Language;
use sump_language::search::Index;
use sump_wire::text::one_line;

use crate::exit::{Exit, usage};
use crate::parameters::{Detail, Page};
use crate::sample_call::sample_call;
use crate::serving::record::kept_flags;
use crate::with_server::{Options, Output, Target, find_tool, or_empty, with_server};

/// The usual rule of thumb for English and JSON. Each model's tokenizer differs.
const BYTES_PER_TOKEN: usize = 4;

/// How many tools `--find` shows.
const MAX_FOUND: usize = 5;

#[derive(clap::Args)]
#[command(override_usage = "sump tools [OPTIONS] [SERVER[.TOOL] | URL]\n       \
                            sump tools [OPTIONS] [TOOL] -- CMD...")]
pub struct Args {
    /// One of the daemon's servers, a remote server's URL, or one tool to show in full [default: all servers]
    #[arg(value_name = "SERVER[.TOOL]")]
    wanted: Option<String>,
    /// List only the tools that best fit these words, the best first
    #[arg(long, value_name = "WORDS")]
    find: Option<String>,
    #[command(flatten)]
    options: Options,
}

pub fn run(Args { wanted, find, options }: Args) -> anyhow::Result<Exit> {
    let (target, tool) = Target::parse(wanted.as_deref(), &options);
    if find.is_some() && tool.is_some() {
        return Err(usage("--find searches a list; name a server, or none"));
    }
    let command = options.command.iter().map(|word| word.to_string_lossy().into()).collect();
    let view = View { target: target.clone(), json: options.json, command };
    with_server(target, options, move |server, spinner| async move {
        spinner.begin("Listing tools");
        // For all servers the cache will do, since a fresh list would start every one of them.
        let list = match view.target {
            Target::Daemon(None) => server.tool_list().await,
            _ => server.fresh_tool_list().await,
        };
        let list = or_empty(list)?;
        match (tool, find) {
            (Some(name), _) => Ok(view.one(find_tool(&server, &list, &name)?)),
            (None, Some(words)) => Ok(view.best(&list, &words)),
            (None, None) => view.all(&server, &list).await,
        }
    })
}

struct View {
    target: Target,
    json: bool,
    /// The server's command, unless the daemon runs it.
    command: Vec<String>,
}

impl View {
    /// The name that `sump call` takes.
    fn name(&self, tool: &Tool) -> String {
        self.target.qualify(&tool.name)
    }

    fn one(&self, tool: &Tool) -> Output {
        if self.json {
            return Output::fine(format!("{:#}\n", json!(tool)));
        }
        let (page, name) = (Page::for_stdout(Detail::Full), self.name(tool));
        let mut text = page.heading(&name, &marks(tool), tool.description.as_deref());
        let result = tool.other.get("outputSchema");
        for (title, schema) in [("Parameters", Some(&tool.input_schema)), ("Result", result)] {
            if let Some(table) = schema.map(|it| page.parameters(it)).filter(|it| !it.is_empty()) {
                text += &format!("\n  {title}:\n{table}");
            }
        }
        let mut call = sample_call(&name, &tool.input_schema, &self.command);
        if let Target::Url(_) = self.target {
            call += " --url URL";
        }
        Output::fine(format!("{text}\n  To call it:\n    {call}\n"))
    }

    async fn all(&self, server: &Server, list: &List<Tool>) -> anyhow::Result<Output> {
        let sizes = self.sizes(server, &list.items);
        let mut output = if self.json {
            let json = json!({"tools": list.items, "missing": list.missing, "sizes": sizes});
            Output::fine(format!("{json:#}\n"))
        } else {
            // A script that reads both streams would take the table's rows for tools.
            let stderr =
                if io::stderr().is_terminal() { size_table(&sizes) } else { String::new() };
            Output { stderr, ..Output::fine(self.entries(&list.items)) }
        };
        self.note_missing(list, &mut output);
        if list.items.is_empty() && list.missing.is_empty() {
            output.stderr += &self.why_empty(server).await?;
        }
        Ok(output)
    }

    fn best(&self, list: &List<Tool>, words: &str) -> Output {
        let texts = list.items.iter().map(|tool| {
            let name = self.name(tool).replacen('.', SEPARATOR, 1);
            (name, tool.description.as_deref().unwrap_or_default())
        });
        let ranked = Index::new(language(), texts).rank(words, MAX_FOUND);
        let found: Vec<_> = ranked.into_iter().map(|index| list.items[index].clone()).collect();
        let mut output = if self.json {
            Output::fine(format!("{:#}\n", json!({"tools": found, "missing": list.missing})))
        } else {
            Output::fine(self.entries(&found))
        };
        self.note_missing(list, &mut output);
        if found.is_empty() {
            output.note("no tool has anything in common with those words");
        }
        output
    }

    fn entries(&self, tools: &[Tool]) -> String {
        let page = Page::for_stdout(Detail::Brief);
        let entry = |tool: &Tool| {
            page.heading(&self.name(tool), &marks(tool), tool.description.as_deref())
                + &page.parameters(&tool.input_schema)
        };
        tools.iter().map(entry).collect::<Vec<_>>().join("\n")
    }

    fn note_missing(&self, list: &List<Tool>, output: &mut Output) {
        for (name, cause) in &list.missing {
            let (shown, cause) = (name.replacen(SEPARATOR, ".", 1), cause.trim_end_matches('.'));
            let is_server = !name.contains(SEPARATOR) && self.target == Target::Daemon(None);
            let advice = if is_server { format!(" See: sump tools {name}") } else { String::new() };
            output.note(&one_line(&format!("{shown} is left out: {cause}.{advice}")));
        }
    }

    async fn why_empty(&self, server: &Server) -> anyhow::Result<String> {
        if self.target != Target::Daemon(None) {
            return Ok(format!("{} has no tools.\n", one_line(server.name())));
        }
        let home = Home::from_env().map_err(usage)?;
        let servers = crate::daemon::status(&home).await?.servers;
        if servers.iter().any(|server| server.wrap_pid.is_none()) {
            return Ok("No server has any tools.\n".into());
        }
        Ok(format!("No servers are configured. Add some to {}\n", home.config_file().display()))
    }

    fn sizes(&self, server: &Server, tools: &[Tool]) -> BTreeMap<String, Size> {
        let mut sizes = BTreeMap::<String, Size>::new();
        for tool in tools {
            let owner = match (&self.target, tool.name.split_once(SEPARATOR)) {
                (Target::Daemon(None), Some((owner, _))) => owner,
                _ => server.name(),
            };
            sizes.entry(owner.to_owned()).or_default().add(Size::of(tool));
        }
        sizes
    }
}

/// The language of the user's words, as the assistant and `find_tools` take it from the config.
fn language() -> &'static Language {
    let configured = Home::from_env().ok().and_then(|home| {
        let config = load_for_user(&home, kept_flags(&home).config.as_deref()).ok()?;
        Language::named(&config.assistant.language)
    });
    configured.unwrap_or(Language::english())
}

/// A tool that says nothing of its effect gets no mark for it, since every other mark would drown.
fn marks(tool: &Tool) -> Vec<&'static str> {
    let claimed = json!({"annotations": tool.other.get("annotations")}).to_string();
    let effect = match (tool.effect(), Effect::of_tool(&claimed)) {
        (Some("read"), _) | (None, Effect::Read) => Some("read-only"),
        (Some("destructive"), _) | (None, Effect::Destructive) => {
            Effect::is_annotated(&claimed).then_some("destructive")
        }
        _ => None,
    };
    effect.into_iter().chain(tool.asks().then_some("asks first")).collect()
}

/// What tools cost in a model's context.
#[derive(Clone, Copy, Default, Serialize)]
struct Size {
    tools: usize,
    bytes: usize,
    estimated_tokens: usize,
}

impl Size {
    /// Clients give a model only these three members of a tool.
    fn of(Tool { name, description, input_schema, .. }: &Tool) -> Self {
        let json = json!({"name": name, "description": description, "inputSchema": input_schema});
        let bytes = json.to_string().len();
        Self { tools: 1, bytes, estimated_tokens: bytes.div_ceil(BYTES_PER_TOKEN) }
    }

    fn add(&mut self, other: Self) {
        self.tools += other.tools;
        self.bytes += other.bytes;
        self.estimated_tokens = self.bytes.div_ceil(BYTES_PER_TOKEN);
    }
}

fn size_table(sizes: &BTreeMap<String, Size>) -> String {
    if sizes.is_empty() {
        return String::new();
    }
    let mut rows: Vec<_> = sizes.iter().map(|(name, size)| (one_line(name), *size)).collect();
    if rows.len() > 1 {
        let mut total = Size::default();
        sizes.values().for_each(|size| total.add(*size));
        rows.push(("in all".into(), total));
    }
    let width = rows.iter().map(|(name, _)| name.chars().count()).fold("SERVER".len(), usize::max);
    let mut table = format!("\n{:width$}  TOOLS       SIZE  TOKENS\n", "SERVER");
    for (name, Size { tools, bytes, estimated_tokens }) in rows {
        let bytes = ByteSize(bytes as u64).to_string();
        table += &format!("{name:width$}  {tools:5}  {bytes:>9}  {estimated_tokens:6}\n");
    }
    format!("{table}Tokens are an estimate, at {BYTES_PER_TOKEN} bytes each.\n")
}
