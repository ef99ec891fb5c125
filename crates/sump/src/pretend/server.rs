//! One pretend device as an MCP server on stdio. It takes one call at a time, as many real ones do.

use std::io::{self, Write};

use serde_json::{Value, json};
use sump_wire::code;

use super::devices::{self, State, Work};
use crate::exit::Exit;

const PROGRESS_STEPS: u32 = 20;

pub fn serve(device: &str) -> anyhow::Result<Exit> {
    let mut state = State::new();
    for request in serde_json::Deserializer::from_reader(io::stdin().lock()).into_iter::<Value>() {
        let request = request?;
        let (Some(id), Some(method)) = (request.get("id"), request["method"].as_str()) else {
            continue;
        };
        let params = &request["params"];
        let is_tool = || devices::tools(device).iter().any(|tool| tool["name"] == params["name"]);
        let result = match method {
            "initialize" => json!({
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": device, "version": env!("CARGO_PKG_VERSION")},
            }),
            "ping" => json!({}),
            "tools/list" => json!({"tools": devices::tools(device)}),
            "tools/call" if is_tool() => {
                let tool = params["name"].as_str().unwrap_or_default();
                work(
                    state.call(device, tool, &params["arguments"]),
                    params["_meta"].get("progressToken"),
                )?
            }
            _ => {
                let error =
                    json!({"code": code::METHOD_NOT_FOUND, "message": "no such method or tool"});
                writeln!(io::stdout(), "{}", json!({"jsonrpc": "2.0", "id": id, "error": error}))?;
                continue;
            }
        };
        writeln!(io::stdout(), "{}", json!({"jsonrpc": "2.0", "id": id, "result": result}))?;
    }
    Ok(Exit::Fine)
}

fn work(Work { result, time }: Work, token: Option<&Value>) -> io::Result<Value> {
    for step in (0..PROGRESS_STEPS).filter(|_| !time.is_zero()) {
        if let Some(token) = token {
            let params = json!({"progressToken": token, "progress": step, "total": PROGRESS_STEPS});
            let report =
                json!({"jsonrpc": "2.0", "method": "notifications/progress", "params": params});
            writeln!(io::stdout(), "{report}")?;
        }
        std::thread::sleep(time / PROGRESS_STEPS);
    }
    let (Ok(text) | Err(text)) = &result;
    Ok(json!({"content": [{"type": "text", "text": text}], "isError": result.is_err()}))
}
