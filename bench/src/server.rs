//! An echo server for what `sump fault` does not do: many tools, endless chatter, and a journal.

use std::fs::{self, File};
use std::io::{self, BufRead, Write};
use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct Args {
    /// How many tools to list beside `echo`
    #[arg(long, default_value_t = 0)]
    tools: usize,
    /// Log without pause, from a second thread
    #[arg(long)]
    chatter: bool,
    /// Write the pid to NAME.pid, and the text of each call to NAME.ran before running it
    #[arg(long, value_name = "NAME")]
    journal: Option<String>,
}

const LOG_LINE: &str = "DEBUG polled the bridge, and found every light as it was a moment ago\n";

pub fn run(args: &Args) -> Result<()> {
    let mut journal = None;
    if let Some(name) = &args.journal {
        journal = Some(File::options().append(true).create(true).open(format!("{name}.ran"))?);
        fs::write(format!("{name}.pid"), std::process::id().to_string())?;
        io::stderr().write_all(LOG_LINE.as_bytes())?;
    }
    if args.chatter {
        std::thread::spawn(|| while io::stderr().write_all(LOG_LINE.as_bytes()).is_ok() {});
    }
    for line in io::stdin().lock().split(b'\n') {
        // The input may end within a line, when sump takes back what was not read.
        let Ok(request) = serde_json::from_slice::<Value>(&line?) else { continue };
        let (Some(id), params) = (request.get("id"), &request["params"]) else { continue };
        let (key, outcome) = match request["method"].as_str().unwrap_or_default() {
            "initialize" => ("result", greet(params)),
            "ping" => ("result", json!({})),
            "tools/list" => ("result", list(args.tools)),
            "tools/call" => ("result", echo(&params["arguments"], journal.as_mut())?),
            _ => ("error", json!({"code": -32601, "message": "Method not found"})),
        };
        let reply = json!({"jsonrpc": "2.0", "id": id, key: outcome});
        io::stdout().write_all(format!("{reply}\n").as_bytes())?;
    }
    Ok(())
}

fn greet(params: &Value) -> Value {
    json!({
        "protocolVersion": params["protocolVersion"],
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "sump-bench", "version": "0"},
    })
}

fn list(more: usize) -> Value {
    let schema = json!({"type": "object", "properties": {"text": {"type": "string"}}});
    let tool = |name| json!({"name": name, "description": "Returns text.", "inputSchema": schema});
    let names = (0..more).map(|number| format!("echo{number}")).chain(["echo".into()]);
    json!({"tools": names.map(tool).collect::<Vec<_>>()})
}

/// Logs `log_bytes`, prints `stray_lines` on stdout, works for `work_ms`, and returns `text` and `padding`.
fn echo(arguments: &Value, journal: Option<&mut File>) -> Result<Value> {
    let text = |name: &str| arguments[name].as_str().unwrap_or_default();
    let number = |name: &str| arguments[name].as_u64().unwrap_or(0);
    if let Some(journal) = journal {
        journal.write_all(format!("{}\n", text("text")).as_bytes())?;
    }
    let lines = usize::try_from(number("log_bytes"))?.div_ceil(LOG_LINE.len());
    io::stderr().write_all(LOG_LINE.repeat(lines).as_bytes())?;
    io::stdout().write_all("y\n".repeat(usize::try_from(number("stray_lines"))?).as_bytes())?;
    std::thread::sleep(Duration::from_millis(number("work_ms")));
    Ok(json!({"content": [{"type": "text", "text": ([text("text"), text("padding")].concat())}]}))
}
