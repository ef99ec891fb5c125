//! A stdio MCP client that cannot freeze. Usage: `cargo run --example three_calls -- CMD…`

use std::time::Duration;

use serde_json::json;
use sump_client::{Limits, Server};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut command = std::env::args_os().skip(1);
    let program = command.next().ok_or("usage: three_calls CMD…")?;

    let mut limits = Limits::default();
    let patience = Duration::from_secs(5);
    (limits.start_timeout, limits.write_timeout, limits.timeout) = (patience, patience, patience);
    let server = Server::command(program).args(command).limits(limits).start().await?;
    for text in ["one", "two", "three"] {
        match server.call_tool("echo", json!({"text": text})).await {
            Ok(result) => println!("{:.100}", result.text()),
            Err(error) => eprintln!("{error}"),
        }
    }
    server.shutdown().await;
    Ok(())
}
