//! The demo's clients: one connection and one call each.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

/// Only a machine in trouble takes this long.
pub const STEP_TIMEOUT: Duration = Duration::from_secs(60);

/// Connects, and tries again while the daemon starts or its listen queue is full.
pub async fn connect(socket: &Path, time_limit: Duration) -> anyhow::Result<UnixStream> {
    let deadline = Instant::now() + time_limit;
    loop {
        match UnixStream::connect(socket).await {
            Err(_) if Instant::now() < deadline => sleep(Duration::from_millis(1)).await,
            outcome => {
                return outcome.with_context(|| format!("cannot reach {}", socket.display()));
            }
        }
    }
}

fn text(number: u64) -> String {
    format!("lamp {number}")
}

pub async fn send(stream: &mut UnixStream, tool: &str, number: u64) -> std::io::Result<()> {
    let params = json!({"name": tool, "arguments": {"text": text(number)}});
    let call = json!({"jsonrpc": "2.0", "id": number, "method": "tools/call", "params": params});
    stream.write_all(format!("{call}\n").as_bytes()).await
}

/// Makes a call, and checks that the answer is this client's own.
pub async fn call(stream: &mut UnixStream, tool: &str, number: u64) -> anyhow::Result<()> {
    send(stream, tool, number).await?;
    let mut replies = BufReader::new(stream.take(1 << 20));
    loop {
        let mut line = Vec::new();
        replies.read_until(b'\n', &mut line).await?;
        let reply: Value = serde_json::from_slice(&line).context("the daemon hung up")?;
        if reply.get("method").is_none() {
            let is_own =
                reply["id"] == number && reply["result"]["content"][0]["text"] == text(number);
            ensure!(is_own, "client {number} was answered with {reply}");
            return Ok(());
        }
    }
}

/// Connects all the clients, then has them all call at once. Gives their connections, still open.
pub async fn call_at_once(
    socket: &Path,
    tool: &'static str,
    clients: u64,
) -> anyhow::Result<Vec<UnixStream>> {
    let mut streams = Vec::new();
    for _ in 0..clients {
        streams.push(connect(socket, STEP_TIMEOUT).await?);
    }
    let mut calls = JoinSet::new();
    for (number, mut stream) in (1..).zip(streams) {
        calls.spawn(async move { call(&mut stream, tool, number).await.map(|()| stream) });
    }
    let answered = timeout(STEP_TIMEOUT, calls.join_all()).await;
    answered.context("some clients got no answer")?.into_iter().collect()
}
