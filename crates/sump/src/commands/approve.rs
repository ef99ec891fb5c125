//! `sump approve` and `sump refuse`: answer the calls that wait for a yes.

use std::io::{self, IsTerminal, Write};

use sump_client::{Daemon, DaemonError, PendingCall};
use sump_wire::text::one_line;

use crate::approval::{self, Answer};
use crate::daemon::{explain, handle};
use crate::exit::{Exit, usage};
use crate::terminal::Terminal;

const NONE_PENDING: &str = "No call waits for a yes.";

#[derive(clap::Args)]
pub struct Args {
    /// The call to let run [default: ask about each at a terminal, or else list them]
    id: Option<String>,
    /// Only list the calls, as JSON with all of their arguments
    #[arg(long, conflicts_with = "id")]
    json: bool,
}

#[derive(clap::Args)]
pub struct RefuseArgs {
    /// The call, as `sump status` or `sump approve` lists it
    id: String,
}

pub fn run(Args { id, json }: Args) -> anyhow::Result<Exit> {
    crate::runtime::run(async move {
        let daemon = handle()?;
        let terminal = Terminal::open().filter(|_| io::stdout().is_terminal());
        match (id, terminal) {
            (Some(id), _) => answer_by_id(&daemon, &id, Answer::Yes).await?,
            _ if json => {
                // `json!` would parse the arguments, and round their numbers.
                let calls = serde_json::to_string(&pending(&daemon).await?)?;
                writeln!(io::stdout(), r#"{{"pending":{calls}}}"#)?;
            }
            (None, Some(terminal)) => walk_through(&daemon, &terminal).await?,
            (None, None) => list(&pending(&daemon).await?)?,
        }
        Ok(Exit::Fine)
    })
}

pub fn refuse(RefuseArgs { id }: RefuseArgs) -> anyhow::Result<Exit> {
    crate::runtime::run(async move { answer_by_id(&handle()?, &id, Answer::No).await })?;
    Ok(Exit::Fine)
}

async fn pending(daemon: &Daemon) -> anyhow::Result<Vec<PendingCall>> {
    match daemon.pending().await {
        Err(DaemonError::NotRunning) => Ok(Vec::new()),
        calls => calls.map_err(explain),
    }
}

fn list(calls: &[PendingCall]) -> io::Result<()> {
    if calls.is_empty() {
        return writeln!(io::stdout(), "{NONE_PENDING}");
    }
    for call in calls {
        writeln!(io::stdout(), "Call {}: {}\n", call.id, approval::describe(call))?;
    }
    writeln!(io::stdout(), "Answer with: sump approve ID, or sump refuse ID")
}

async fn answer_by_id(daemon: &Daemon, id: &str, answer: Answer) -> anyhow::Result<()> {
    let calls = pending(daemon).await?;
    let Some(call) = calls.iter().find(|call| call.id.to_string() == id) else {
        return Err(usage(format!(
            "no call {} waits for a yes; it may have been answered, or have timed out. \
             See: sump status",
            one_line(id)
        )));
    };
    answer.send(daemon, call).await.map_err(explain)?;
    Ok(report(call, answer)?)
}

/// Asks about the oldest call until none is left, so that calls that arrive meanwhile count too.
async fn walk_through(daemon: &Daemon, terminal: &Terminal) -> anyhow::Result<()> {
    while let Some(call) = pending(daemon).await?.first() {
        let Some(answer) = approval::ask(terminal, call).await else { return Ok(()) };
        match answer.send(daemon, call).await {
            Ok(()) => report(call, answer)?,
            Err(DaemonError::Rejected(_)) => writeln!(
                io::stdout(),
                "Your answer came too late: that call was answered elsewhere, or has timed out."
            )?,
            Err(error) => return Err(explain(error)),
        }
        writeln!(io::stdout())?;
    }
    Ok(writeln!(io::stdout(), "{NONE_PENDING}")?)
}

fn report(call: &PendingCall, answer: Answer) -> io::Result<()> {
    let verb = match answer {
        Answer::Yes => "Approved",
        Answer::No => "Refused",
    };
    let what = format!("{}.{} from {}", call.server, call.tool, call.client);
    writeln!(io::stdout(), "{verb} {}.", one_line(&what))
}
