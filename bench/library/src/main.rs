//! Prints the calls a second that one library makes to an echo server.
//!
//! Usage: `sump-bench-library sump|rmcp AT_ONCE MILLISECONDS CMD…`

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rmcp::model::CallToolRequestParams;
use rmcp::transport::TokioChildProcess;
use rmcp::{Peer, RoleClient, ServiceExt};
use serde_json::json;
use sump_client::Server;
use tokio::task::JoinSet;

#[derive(Clone)]
enum Client {
    Sump(Server),
    Rmcp(Peer<RoleClient>),
}

impl Client {
    async fn echo(&self, text: &str) -> Result<()> {
        let is_right = match self {
            Self::Sump(server) => {
                let result = server.call_tool("echo", json!({"text": text})).await?;
                result.content.first().and_then(|item| item.text.as_deref()) == Some(text)
            }
            Self::Rmcp(peer) => {
                let mut call = CallToolRequestParams::new("echo");
                call.arguments = Some([("text".to_owned(), text.into())].into_iter().collect());
                let result = peer.call_tool(call).await?;
                let item = result.content.first().and_then(|item| item.as_text());
                item.is_some_and(|item| item.text == text)
            }
        };
        ensure!(is_right, "the call with {text} got another's reply");
        Ok(())
    }

    async fn rate(self, at_once: usize, span: Duration) -> Result<f64> {
        let (began, mut callers) = (Instant::now(), JoinSet::new());
        for caller in 0..at_once {
            let client = self.clone();
            callers.spawn(async move {
                // Made once, so that what is timed is the library.
                let texts: Vec<String> = (0..16).map(|call| format!("{caller}-{call}")).collect();
                let mut calls = 0;
                while began.elapsed() < span {
                    for text in &texts {
                        client.echo(text).await?;
                    }
                    calls += texts.len();
                }
                anyhow::Ok(calls as f64)
            });
        }
        let calls: f64 = callers.join_all().await.into_iter().sum::<Result<_>>()?;
        Ok(calls / began.elapsed().as_secs_f64())
    }
}

async fn run(arguments: Vec<String>) -> Result<f64> {
    let [library, at_once, millis, program, rest @ ..] = &arguments[..] else {
        bail!("usage: sump-bench-library sump|rmcp AT_ONCE MILLISECONDS CMD…");
    };
    let (at_once, span) = (at_once.parse()?, Duration::from_millis(millis.parse()?));
    if library == "sump" {
        let server = Server::command(program).args(rest).start().await?;
        let rate = Client::Sump(server.clone()).rate(at_once, span).await;
        server.shutdown().await;
        return rate;
    }
    let mut command = tokio::process::Command::new(program);
    command.args(rest);
    let service = ().serve(TokioChildProcess::new(command)?).await.context("rmcp")?;
    let rate = Client::Rmcp(service.peer().clone()).rate(at_once, span).await;
    service.cancel().await?;
    rate
}

fn main() -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    println!("{}", runtime.block_on(run(std::env::args().skip(1).collect()))?);
    Ok(())
}
