//! The official Rust client. Usage: `rmcp-client default|tuned CMD…`

use std::error::Error;
use std::time::Duration;

use rmcp::ServiceExt;
use rmcp::model::CallToolRequestParams;
use rmcp::transport::TokioChildProcess;
use tokio::process::Command;
use tokio::time::timeout;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [settings, program, rest @ ..] = &arguments[..] else {
        return Err("usage: rmcp-client default|tuned CMD…".into());
    };
    let patience = if settings == "tuned" { Duration::from_secs(5) } else { Duration::MAX };

    let mut command = Command::new(program);
    command.args(rest);
    let client = timeout(patience, ().serve(TokioChildProcess::new(command)?)).await??;
    for text in ["one", "two", "three"] {
        let mut call = CallToolRequestParams::new("echo");
        call.arguments = Some([("text".to_owned(), text.into())].into_iter().collect());
        match timeout(patience, client.call_tool(call)).await {
            Ok(Ok(_)) => println!("{text}: answered"),
            Ok(Err(error)) => eprintln!("{text}: {error}"),
            Err(error) => eprintln!("{text}: {error}"),
        }
    }
    client.cancel().await?;
    Ok(())
}
