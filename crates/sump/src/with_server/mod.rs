//! What `tools`, `call` and their like share: reach a server, ask it, print, and let it go.

mod elicitation;
mod last_output;
mod lookup;
mod output;
mod questions;
mod spinner;
mod target;
mod trace;

use std::io::{self, Write};
use std::sync::Arc;

use anyhow::{Context, bail};
use serde_json::{Value, json};
use sump_client::{Builder, DaemonError, Error, Server};
use sump_gateway::sys::signals::StopSignals;
use sump_wire::text::printable;

pub use last_output::LogMark;
pub use lookup::{find_tool, or_empty};
pub use output::{Output, line};
pub use spinner::Spinner;
pub use target::{Options, Target};
use trace::Trace;

use crate::exit::Exit;
use crate::terminal::Terminal;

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
        let (terminal, spinner) = (Terminal::open(), Spinner::new());
        let trace = options.trace.then(Arc::<Trace>::default);
        let mut builder = target.builder(&options)?;
        if let Some(trace) = &trace {
            builder = builder.log(trace.clone());
        }
        if let Some(terminal) = &terminal {
            builder = with_elicitation(builder, terminal.clone(), spinner.clone());
        }
        let (server, ready) = builder.spawn()?;
        spinner.begin(&format!("Starting {}", server.name()));
        let answering = questions::answer(server.questions(), terminal.as_ref(), &spinner);
        let asked = async {
            let ready = ready.await;
            // A server that the daemon does not know may be one that the broken edit was to add.
            let has_answered =
                matches!(ready, Ok(_) | Err(Error::Daemon(DaemonError::Rejected(_))));
            if matches!(target, Target::Daemon(_)) && has_answered {
                warn_of_broken_config(&spinner).await;
            }
            ready?;
            ask(server.clone(), spinner.clone()).await
        };
        let outcome = tokio::select! {
            outcome = asked => Some(outcome),
            () = signals.next() => None,
            Err(error) = answering => Some(Err(error)),
            never = spinner.animate(&server), if trace.is_none() => match never {},
        };
        spinner.clear();
        if let Some(trace) = &trace {
            trace.flush();
        }
        let Some(outcome) = outcome else {
            tokio::select! {
                () = server.shutdown() => {}
                () = signals.next() => {}
            }
            bail!("interrupted.{}", spinner.fate_of_call())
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

async fn warn_of_broken_config(spinner: &Spinner) {
    let Ok(daemon) = crate::daemon::handle() else { return };
    let status: Value = daemon.status().await.unwrap_or_default();
    if let Some(problem) = status["config_error"].as_str() {
        let _hidden = spinner.hide();
        let warning = "sump: the config is broken, so the last good one is in force";
        let _ = writeln!(io::stderr(), "{warning}: {}", printable(problem));
    }
}

fn with_elicitation(builder: Builder, terminal: Terminal, spinner: Spinner) -> Builder {
    // A tool that uses `ctx.elicit()` in the Python SDK can ask only in the handshake era.
    builder.handshake_first(true).on_request(elicitation::capabilities(), move |request| {
        let (terminal, spinner) = (terminal.clone(), spinner.clone());
        async move {
            let _hidden = spinner.hide();
            elicitation::answer(&terminal, request).await
        }
    })
}
