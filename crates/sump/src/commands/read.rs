//! `sump read`: lists a server's resources, or prints one.

use std::io::{self, IsTerminal};

use anyhow::Context;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use sump_client::Server;
use sump_wire::raw;
use sump_wire::text::one_line;

use crate::content::{Renderer, Saving, decode};
use crate::exit::{Exit, usage};
use crate::parameters::{Detail, Page};
use crate::with_server::{Options, Output, Target, line, or_empty, with_server};

#[derive(clap::Args)]
#[command(override_usage = "sump read [OPTIONS] SERVER [URI]\n       \
                            sump read [OPTIONS] [URI] -- CMD...")]
pub struct Args {
    /// One of the daemon's servers
    #[arg(required_unless_present_any = ["command", "url"])]
    server: Option<String>,
    /// The resource to print [default: list them, and the templates]
    #[arg(conflicts_with = "command")]
    uri: Option<String>,
    #[command(flatten)]
    saving: Saving,
    #[command(flatten)]
    options: Options,
}

pub fn run(Args { server, uri, saving, options }: Args) -> anyhow::Result<Exit> {
    let (target, uri) = if let Some(url) = &options.url {
        (Target::Url(url.clone()), server)
    } else if options.command.is_empty() {
        (Target::Daemon(server), uri)
    } else {
        (Target::Command, server)
    };
    if uri.is_none() && saving.is_on() {
        return Err(usage("--save needs the URI of a resource"));
    }
    saving.prepare()?;
    let json = options.json;
    with_server(target, options, move |server, spinner| async move {
        let Some(uri) = uri else {
            spinner.begin("Listing resources");
            return list(&server, json).await;
        };
        spinner.begin(&format!("Reading {uri}"));
        let read = server.request::<Box<RawValue>>("resources/read", json!({"uri": uri}));
        match read.on_progress(move |progress| spinner.show(progress)).await {
            Ok(result) if json => Ok(Output::verbatim(line(result))),
            Ok(result) => show(result.get(), &uri, saving)
                .with_context(|| format!("{}: its resource is of no use", server.name())),
            Err(error) => Output::refusal(error, &uri, json),
        }
    })
}

async fn list(server: &Server, json: bool) -> anyhow::Result<Output> {
    let resources = or_empty(server.fresh_list::<Value>("resources/list", "resources").await)?;
    let templates = server.fresh_list::<Value>("resources/templates/list", "resourceTemplates");
    let (resources, templates) = (resources.items, or_empty(templates.await)?.items);
    if json {
        let json = json!({"resources": resources, "resourceTemplates": templates});
        return Ok(Output::fine(format!("{json:#}\n")));
    }
    let page = Page::for_stdout(Detail::Brief);
    let entry = |item: &Value| {
        let template = item["uriTemplate"].as_str();
        let uri = item["uri"].as_str().or(template).unwrap_or_default();
        let marks = [template.map(|_| "template"), item["mimeType"].as_str()];
        let about = ["description", "title", "name"].into_iter().find_map(|key| item[key].as_str());
        page.heading(uri, &marks.into_iter().flatten().collect::<Vec<_>>(), about)
    };
    let mut output =
        Output::fine(resources.iter().chain(&templates).map(entry).collect::<String>());
    if output.stdout.is_empty() {
        output.stderr = format!("{} has no resources.\n", one_line(server.name()));
    }
    Ok(output)
}

fn show(result: &str, uri: &str, saving: Saving) -> anyhow::Result<Output> {
    #[derive(Deserialize)]
    struct Resource {
        contents: Vec<Value>,
    }

    let Resource { contents } = raw::decode(result)?;
    // Redirected to a file, a single resource gives its very bytes.
    if let [only] = &contents[..]
        && !io::stdout().is_terminal()
    {
        match (only["text"].as_str(), only["blob"].as_str()) {
            (Some(text), _) => return Ok(Output::fine(text)),
            (None, Some(blob)) if !saving.is_on() => return Ok(Output::fine(decode(blob)?)),
            _ => {}
        }
    }
    let file_name = uri.rsplit(['/', ':']).next().unwrap_or_default();
    let mut renderer = Renderer::new(saving, file_name.split('.').next().unwrap_or_default());
    let text = contents.iter().map(|item| line(renderer.render(item))).collect();
    Ok(Output::verbatim(text).with_problems(&renderer.problems))
}
