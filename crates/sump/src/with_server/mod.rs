//! What `tools`, `call` and their like share: reach a server, ask it, print, and let it go.

mod spinner;
mod target;

use std::io::{self, Write};

use anyhow::{Context, bail};
use serde_json::json;
use sump_client::Server;
use sump_gateway::sys::signals::StopSignals;

pub use spinner::Spinner;
pub use target::{Options, Target};

use crate::exit::{Exit, even_if_unread};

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
        let mut out = io::stdout();
        let printed = out.write_all(self.stdout.as_bytes()).and_then(|()| out.flush());
        even_if_unread(printed).context("cannot write the result")?;
        Ok(self.exit)
    }
}

/// Runs `ask` once the server is ready. A signal stops the server in order, and a second kills it.
pub fn with_server<Asked>(
    target: Target,
    options: Options,
    ask: impl FnOnce(Server, Spinner) -> Asked + Send + 'static,
) -> anyhow::Result<Exit>
where
    Asked: Future<Output = anyhow::Result<Output>> + Send,
{
    crate::runtime::run(async move {
        let mut signals = StopSignals::listen()?;
        let (server, ready) = target.builder(&options)?.spawn()?;
        let spinner = Spinner::new(format!("Starting {}", server.name()));
        let asked = async {
            ready.await?;
            ask(server.clone(), spinner.clone()).await
        };
        let outcome = tokio::select! {
            outcome = asked => Some(outcome),
            () = signals.next() => None,
            never = spinner.animate(&server) => match never {},
        };
        spinner.clear();
        let Some(outcome) = outcome else {
            tokio::select! {
                () = server.shutdown() => {}
                () = signals.next() => {}
            }
            bail!(
                "interrupted.{}",
                if spinner.has_called() { " The call may have run." } else { "" }
            )
        };
        // The reader of stdout may be slow, and must keep neither the server nor Ctrl-C waiting.
        let printing = tokio::task::spawn_blocking(move || match outcome {
            Ok(output) => output.print(),
            Err(error) => Err(target::explain(error, |error| {
                if options.json {
                    let _ = writeln!(io::stdout(), "{}", json!({"error": error}));
                }
            })),
        });
        let mut printed = None;
        tokio::select! {
            _ = async { tokio::join!(async { printed = Some(printing.await) }, server.shutdown()) } => {}
            () = signals.next() => {}
        }
        printed.context("interrupted.")??
    })
}
