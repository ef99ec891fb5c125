//! The incident, the diagnosis and the cure, with real processes.

mod clients;
mod folder;
pub mod naive;

use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anstyle::Style;
use anyhow::{Context, ensure};
use serde_json::{Value, json};
use sump_doctor::{Error, Kind, Report, Target, count};
use sump_gateway::store::home::Home;
use sump_gateway::sys::signals::StopSignals;
use tokio::time::timeout;

use self::clients::STEP_TIMEOUT;
use self::folder::Folder;
use self::naive::{NAIVE_DAEMON, NAIVE_SOCKET, SERVER};
use crate::sys::process::set_descriptor_limit;

const CLIENTS: u64 = 1100;

struct Demo {
    folder: Folder,
    quiet: bool,
}

/// Runs the demo, and gives its figures, or `None` if a signal cut it short.
pub async fn run(quiet: bool) -> anyhow::Result<Option<Value>> {
    let mut signals = StopSignals::listen()?;
    let mut demo = Demo { folder: Folder::new()?, quiet };
    let outcome = tokio::select! {
        figures = demo.all_steps() => figures.map(Some),
        () = signals.next() => Ok(None),
    };
    demo.folder.stop().await;
    match demo.folder.daemon_stderr().trim() {
        "" => outcome,
        daemon_stderr => outcome
            .with_context(|| format!("the demo failed, and its daemon said:\n{daemon_stderr}\n")),
    }
}

/// The doctor's report, or `None` on a system that has no doctor.
async fn examine(pid: u32) -> anyhow::Result<Option<Report>> {
    let look = move || sump_doctor::capture(&Target::Pid(pid), Duration::from_secs(1));
    match tokio::task::spawn_blocking(look).await? {
        Err(Error::Unsupported) => Ok(None),
        snapshot => Ok(Some(sump_doctor::diagnose(&snapshot?))),
    }
}

/// As many of the clients as this process and sump's daemon have descriptors for.
fn room_for_clients() -> u64 {
    const OWN_USE: u64 = 64;
    CLIENTS.min(set_descriptor_limit(4096).saturating_sub(OWN_USE))
}

impl Demo {
    fn say(&self, text: impl std::fmt::Display) -> std::io::Result<()> {
        if self.quiet { Ok(()) } else { writeln!(anstream::stdout(), "{text}") }
    }

    fn heading(&self, title: &str) -> std::io::Result<()> {
        let style = Style::new().bold().underline();
        self.say(format_args!("\n{style}{title}{style:#}\n"))
    }

    async fn all_steps(&mut self) -> anyhow::Result<Value> {
        let clients = room_for_clients();
        let socket = self.folder.path(NAIVE_SOCKET);
        let pid = self.folder.start(NAIVE_DAEMON, "naive", &socket).await?;
        let incident = self.incident(&socket).await?;
        let diagnosis = self.diagnosis(pid).await?;
        self.folder.stop().await;
        let cure = self.cure(clients).await?;
        self.heading("Next")?;
        self.say("  sump doctor        examine your own processes")?;
        self.say("  sump adopt         put sump in front of the servers that your clients start")?;
        Ok(json!({"incident": incident, "diagnosis": diagnosis, "cure": cure}))
    }

    async fn incident(&self, socket: &Path) -> anyhow::Result<Value> {
        self.heading("1. The incident")?;
        self.say(format_args!(
            "{NAIVE_DAEMON} has a thread per connection and one lock around tool calls. It pipes the stderr\n\
             of {SERVER}, which logs 4 KiB a call, and never reads it."
        ))?;
        let mut answered = 0;
        loop {
            let mut stream = clients::connect(socket, STEP_TIMEOUT).await?;
            let wait = if answered == 0 { STEP_TIMEOUT } else { Duration::from_secs(1) };
            match timeout(wait, clients::call(&mut stream, "echo", answered)).await {
                Ok(outcome) => outcome?,
                Err(_frozen) => break,
            }
            answered += 1;
            ensure!(
                answered < CLIENTS,
                "the daemon did not freeze: this system's pipes are very large"
            );
        }
        self.say(format_args!("\n  {answered} calls are answered. The next one never is."))?;

        // Like a dashboard that polls: it asks, gives up, and asks again.
        let mut stranded = 0;
        while stranded < CLIENTS {
            let near_the_end = stranded + 32 > naive::descriptor_limit();
            let wait = Duration::from_millis(if near_the_end { 500 } else { 5000 });
            let Ok(mut stream) = clients::connect(socket, wait).await else { break };
            // A daemon that can start no more threads hangs up.
            let _ = clients::send(&mut stream, "echo", stranded).await;
            stranded += 1;
        }
        self.say(format_args!(
            "  {} more clients get no answer, and then none can even connect.",
            count(stranded)
        ))?;
        Ok(json!({"answered": answered, "stranded": stranded}))
    }

    async fn diagnosis(&self, pid: u32) -> anyhow::Result<Option<Report>> {
        self.heading("2. The diagnosis")?;
        self.say(format_args!("$ sump doctor {pid}"))?;
        let Some(report) = examine(pid).await? else {
            self.say("The doctor needs Linux, so this part is left out.")?;
            return Ok(None);
        };
        self.say(format!("{report:#}").trim_end())?;
        let found = report.findings.iter().any(|finding| finding.kind == Kind::UnreadPipe);
        ensure!(found, "the doctor did not find the unread pipe");
        Ok(Some(report))
    }

    async fn cure(&mut self, clients: u64) -> anyhow::Result<Value> {
        self.heading("3. The cure")?;
        self.say(format_args!("The same {SERVER}, under `sump serve`.\n"))?;
        let socket = Home::at(&self.folder.path("")).socket();
        let pid = self.folder.start("sump", "serve", &socket).await?;
        clients::call_at_once(&socket, "hue__echo", 1).await?;

        let start = Instant::now();
        let connections = clients::call_at_once(&socket, "hue__echo", clients).await?;
        let (answered, elapsed_ms) = (connections.len() as u64, start.elapsed().as_millis() as u64);
        self.say(format_args!(
            "  {} clients connect and call at once. Each has its own answer after {elapsed_ms} ms.",
            count(answered)
        ))?;
        let report = examine(pid).await?;
        if let Some(report) = &report {
            self.say(format_args!("\n$ sump doctor {pid}\n{}", format!("{report:#}").trim_end()))?;
            ensure!(!report.has_problems(), "the doctor found a problem under sump");
        }
        Ok(json!({"answered": answered, "elapsed_ms": elapsed_ms, "diagnosis": report}))
    }
}
