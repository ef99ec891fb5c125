//! A visit to a server, as `tools` and `call` pay it: start it, ask, print, and stop it.

mod meter;
mod target;

use std::io::{self, Write};

use anyhow::{anyhow, bail};
use serde_json::json;
use sump_client::{Error, Server};
use sump_gateway::signals::StopSignals;

pub use meter::Meter;
pub use target::{FAILURES, Options, Target};

use crate::exit::Exit;

/// What a command prints, and how it exits.
pub struct Output {
    pub stdout: String,
    pub stderr: String,
    pub exit: Exit,
}

impl Output {
    pub fn fine(stdout: String) -> Self {
        Self { stdout, stderr: String::new(), exit: Exit::Fine }
    }

    fn print(self) -> anyhow::Result<Exit> {
        let _ = io::stderr().write_all(self.stderr.as_bytes());
        match io::stdout().write_all(self.stdout.as_bytes()).and_then(|()| io::stdout().flush()) {
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
                bail!("cannot write the result: {error}")
            }
            Ok(()) | Err(_) => Ok(self.exit),
        }
    }
}

/// Runs `ask` once the server is ready. A signal stops the server in order, and a second kills it.
pub fn visit<Asked>(
    target: Target,
    options: Options,
    ask: impl FnOnce(Server, Meter) -> Asked + Send + 'static,
) -> anyhow::Result<Exit>
where
    Asked: Future<Output = anyhow::Result<Output>> + Send,
{
    crate::runtime::run(async move {
        let mut signals = StopSignals::listen()?;
        let (server, ready) = target.builder(&options)?.spawn()?;
        let meter = Meter::new(format!("Starting {}", server.name()));
        let asked = async {
            ready.await?;
            ask(server.clone(), meter.clone()).await
        };
        let outcome = tokio::select! {
            outcome = asked => Some(outcome),
            () = signals.next() => None,
            never = meter.turn(&server) => match never {},
        };
        meter.clear();
        let Some(outcome) = outcome else {
            tokio::select! {
                () = server.shutdown() => {}
                () = signals.next() => {}
            }
            bail!("interrupted.{}", if meter.has_called() { " The call may have run." } else { "" })
        };
        // The reader of stdout may be slow, and must keep neither the server nor Ctrl-C waiting.
        let mut printing = tokio::task::spawn_blocking(move || match outcome {
            Ok(output) => output.print(),
            Err(error) => Err(target.explain(show_as_json(error, options.json))),
        });
        let printed = tokio::select! {
            biased;
            printed = &mut printing => Some(printed),
            () = server.shutdown() => None,
            () = signals.next() => bail!("interrupted."),
        };
        tokio::select! {
            () = server.shutdown() => {}
            () = signals.next() => {}
        }
        match printed {
            Some(printed) => printed?,
            None => tokio::select! {
                printed = printing => printed?,
                () = signals.next() => Err(anyhow!("interrupted.")),
            },
        }
    })
}

/// Gives a script the JSON-RPC error, if there is one.
fn show_as_json(error: anyhow::Error, json: bool) -> anyhow::Error {
    let object = match error.downcast_ref().filter(|_| json) {
        Some(Error::Rpc(error)) => json!(error),
        Some(Error::Failed(failure)) => {
            json!({"code": failure.kind.code(), "message": failure.to_string(), "data": failure})
        }
        _ => return error,
    };
    let _ = writeln!(io::stdout(), "{}", json!({"error": object}));
    error
}
