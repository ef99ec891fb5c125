//! `sump prompt`: lists a server's prompts, or prints one with its arguments filled in.

use anyhow::Context;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use sump_client::Server;
use sump_language::spelling::suggestion;
use sump_wire::raw;
use sump_wire::text::one_line;

use super::call::{missing_arguments, read_arguments};
use crate::content::{Renderer, Saving};
use crate::exit::{Exit, usage};
use crate::parameters::{Detail, Page};
use crate::with_server::{Options, Output, Target, line, or_empty, with_server};

#[derive(clap::Args)]
#[command(override_usage = "sump prompt [OPTIONS] SERVER[.PROMPT] [NAME=VALUE]...\n       \
                            sump prompt [OPTIONS] [PROMPT] [NAME=VALUE]... -- CMD...")]
pub struct Args {
    /// The prompt to print, or a server whose prompts to list
    #[arg(value_name = "SERVER[.PROMPT]", required_unless_present_any = ["command", "url"])]
    wanted: Option<String>,
    /// The prompt's arguments. NAME=@FILE takes the text of a file
    #[arg(value_name = "NAME=VALUE")]
    words: Vec<String>,
    #[command(flatten)]
    saving: Saving,
    #[command(flatten)]
    options: Options,
}

pub fn run(Args { wanted, words, saving, options }: Args) -> anyhow::Result<Exit> {
    let (target, name) = Target::parse(wanted.as_deref(), &options);
    if name.is_none() && !words.is_empty() {
        return Err(usage("arguments need a prompt; write SERVER.PROMPT"));
    }
    let arguments = read_arguments(None, &words, &options.limits.0)?;
    saving.prepare()?;
    let json = options.json;
    with_server(target.clone(), options, move |server, spinner| async move {
        spinner.begin("Listing prompts");
        let prompts = or_empty(server.fresh_list::<Value>("prompts/list", "prompts").await)?.items;
        let Some(name) = name else { return Ok(list(&server, &target, &prompts, json)) };
        let Some(prompt) = prompts.iter().find(|prompt| prompt["name"] == name) else {
            let names: Vec<_> = prompts.iter().filter_map(|it| it["name"].as_str()).collect();
            let advice = suggestion(&name, &names, "prompts");
            return Err(usage(format!("{} has no prompt `{name}`; {advice}", server.name())));
        };
        let schema = schema_of(prompt);
        let arguments = arguments.typed(&schema).map_err(|it| usage(format!("{name}: {it}")))?;
        if let Some(missing) = missing_arguments(&name, &schema, &arguments) {
            return Err(usage(missing));
        }
        spinner.begin(&format!("Getting {name}"));
        let params = json!({"name": name, "arguments": raw::decode::<Value>(&arguments)?});
        match server.request::<Box<RawValue>>("prompts/get", params).await {
            Ok(result) if json => Ok(Output::verbatim(line(result))),
            Ok(result) => show(result.get(), Renderer::new(saving, &name))
                .with_context(|| format!("{}: its prompt is of no use", server.name())),
            Err(error) => Output::refusal(error, &target.qualify(&name), json),
        }
    })
}

/// A prompt's arguments as the schema of a tool, so that they are shown and checked the same way.
fn schema_of(prompt: &Value) -> Value {
    let (mut properties, mut required) = (Map::new(), Vec::new());
    for argument in prompt["arguments"].as_array().into_iter().flatten() {
        let Some(name) = argument["name"].as_str() else { continue };
        let schema = json!({"type": "string", "description": argument["description"]});
        properties.insert(name.to_owned(), schema);
        required.extend((argument["required"] == true).then_some(name));
    }
    json!({"properties": properties, "required": required})
}

fn list(server: &Server, target: &Target, prompts: &[Value], json: bool) -> Output {
    if json {
        return Output::fine(format!("{:#}\n", json!({"prompts": prompts})));
    }
    let page = Page::for_stdout(Detail::Brief);
    let entry = |prompt: &Value| {
        let name = target.qualify(prompt["name"].as_str().unwrap_or_default());
        page.heading(&name, &[], prompt["description"].as_str())
            + &page.parameters(&schema_of(prompt))
    };
    let mut output = Output::fine(prompts.iter().map(entry).collect::<Vec<_>>().join("\n"));
    if prompts.is_empty() {
        output.stderr = format!("{} has no prompts.\n", one_line(server.name()));
    }
    output
}

/// A lone message from the user is printed bare, so that it can be piped to a model.
fn show(result: &str, mut renderer: Renderer) -> serde_json::Result<Output> {
    #[derive(Deserialize)]
    struct Prompt {
        messages: Vec<Message>,
    }

    #[derive(Deserialize)]
    struct Message {
        role: String,
        content: Value,
    }

    let Prompt { messages } = raw::decode(result)?;
    let is_bare = matches!(&messages[..], [only] if only.role == "user");
    let render = |Message { role, content }: &Message| {
        let text = line(renderer.render(content));
        if is_bare { text } else { format!("[{}]\n{text}", one_line(role)) }
    };
    let text = messages.iter().map(render).collect::<Vec<_>>().join("\n");
    Ok(Output::verbatim(text).with_problems(&renderer.problems))
}
