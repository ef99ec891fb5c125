//! One run of the program against one fault, and what was seen of it.

use std::ffi::OsString;
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use anyhow::Context;
use sump_doctor::resident_bytes;

use crate::check::Job;
use crate::check::output::{Source, Tail, wait_for};
use crate::check::program::Program;
use crate::check::runner::{Permit, check_interrupt};
use crate::fault::{Event, Fault};
use crate::sys::pipe::Interest;
use crate::sys::process::Ending;

/// Four times sump's own limit on a message, which leaves room for a buffer that doubles.
pub const MOST_GROWTH_BYTES: u64 = 256 << 20;
/// How long after its server starts a program is taken to be waiting rather than working.
const WARM_UP: Duration = Duration::from_millis(500);
/// A child that was started just before its parent's end needs a moment to report.
const SETTLING: Duration = Duration::from_millis(500);
const TIMED_CALLS: usize = 16;

#[derive(Default)]
pub struct Observed {
    /// `None` if the program had to be killed.
    pub ending: Option<Ending>,
    /// From the first server's start to the program's end.
    pub took: Duration,
    pub servers_started: usize,
    /// How many of the server's processes outlived the program.
    pub left_behind: usize,
    /// How far the memory of the program and its descendants rose, if that was measured.
    pub growth_bytes: Option<u64>,
    pub showed_last_words: bool,
    pub output: Tail,
    pub findings: Vec<String>,
    pub events: [usize; 8],
    /// When each of the first calls came, counted like `took`.
    call_times: Vec<Duration>,
}

impl Observed {
    pub fn count(&self, event: Event) -> usize {
        self.events[event as usize]
    }

    pub fn saw(&self, event: Event) -> bool {
        self.count(event) > 0
    }

    /// The time from each call to the next, and from the last one to the program's end.
    pub fn waits(&self) -> impl Iterator<Item = Duration> {
        let ends = self.call_times.iter().skip(1).chain([&self.took]);
        self.call_times.iter().zip(ends).map(|(call, end)| end.saturating_sub(*call))
    }

    fn record(&mut self, event: u8, time: Duration) {
        if let Some(count) = self.events.get_mut(usize::from(event)) {
            *count += 1;
        }
        if event == Event::Call as u8 && self.call_times.len() < TIMED_CALLS {
            self.call_times.push(time);
        }
    }

    pub fn grew_too_much(&self) -> bool {
        self.growth_bytes > Some(MOST_GROWTH_BYTES)
    }
}

struct Trial {
    fault: Fault,
    program: Program,
    output: Source,
    listener: UnixListener,
    servers: Vec<Source>,
    /// The program's start, and then its first server's.
    began: Instant,
    least_memory: u64,
    seen: Observed,
}

pub fn run(job: &Job, fault: Fault, mut permit: Option<Permit>) -> anyhow::Result<Observed> {
    let folder = tempfile::Builder::new().prefix("sump-check-").tempdir();
    let folder = folder.context("cannot make a temporary folder")?;
    let mut trial = Trial::start(job, fault, folder.path())?;
    while trial.seen.ending.is_none() && !trial.seen.grew_too_much() {
        if trial.began.elapsed() > job.timeout {
            trial.seen.findings = trial.program.findings();
            break;
        }
        if trial.seen.servers_started > 0 && trial.began.elapsed() > WARM_UP {
            drop(permit.take());
        }
        trial.watch()?;
    }
    drop(permit);
    trial.seen.took = trial.began.elapsed();
    if trial.seen.ending.is_some()
        && matches!(fault, Fault::IgnoresStop | Fault::GrandchildKeepsPipes)
    {
        // Something that the program started, such as `sump wrap`, may still be cleaning up.
        let ended = Instant::now();
        while ended.elapsed() < if trial.servers.is_empty() { SETTLING } else { job.timeout / 2 } {
            trial.watch()?;
        }
        trial.seen.left_behind = trial.servers.len();
    }
    Ok(trial.seen)
}

impl Trial {
    fn start(job: &Job, fault: Fault, folder: &Path) -> anyhow::Result<Self> {
        // A process that is forked while a script is open for writing keeps it from being run.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _alone = ONE_AT_A_TIME.lock();
        let socket = folder.join("socket");
        let listener = UnixListener::bind(&socket)
            .with_context(|| format!("cannot listen at {}", socket.display()))?;
        listener.set_nonblocking(true)?;
        let server = write_server(fault, folder, job.timeout)?;
        let filled = |word: &OsString| match word.to_str() {
            Some(word) => word.replace("{server}", &server.to_string_lossy()).into(),
            None => word.clone(),
        };
        let words: Vec<OsString> = job.command.iter().map(filled).collect();
        let (output, stdout) = std::io::pipe()?;
        let stderr = stdout.try_clone()?;
        let program = Program::start(&words, |command| {
            command.env("SUMP_CHECK_SERVER", &server);
            command.stdin(Stdio::null()).stdout(stdout).stderr(stderr)
        })?;
        Ok(Self {
            fault,
            program,
            output: Source::new(output)?,
            listener,
            servers: Vec::new(),
            began: Instant::now(),
            least_memory: u64::MAX,
            // Where memory can be read at all, a program too brief to measure has not grown.
            seen: Observed {
                growth_bytes: resident_bytes(std::process::id()).map(|_| 0),
                ..Observed::default()
            },
        })
    }

    /// Waits a moment, then takes in all that has happened.
    fn watch(&mut self) -> anyhow::Result<()> {
        check_interrupt()?;
        let sources = self.servers.iter().chain([&self.output]).filter_map(Source::watch);
        wait_for(sources.chain([Interest::Read(self.listener.as_fd())]));
        // This comes first, so that whatever the program did before its end is read below.
        self.seen.ending = self.program.ending();
        let seen = &mut self.seen;
        while let Ok((server, _)) = self.listener.accept() {
            if seen.servers_started == 0 {
                self.began = Instant::now();
            }
            seen.servers_started += 1;
            self.servers.push(Source::new(server)?);
        }
        self.servers.retain_mut(|server| {
            server.drain(|events| {
                for event in events {
                    seen.record(*event, self.began.elapsed());
                }
            });
            server.is_open()
        });
        self.output.drain(|bytes| {
            seen.output.push(bytes);
            seen.showed_last_words |= seen.output.contains(self.fault.last_words());
        });
        if self.fault == Fault::EndlessLine && seen.servers_started > 0 && seen.ending.is_none() {
            self.measure_memory();
        }
        Ok(())
    }

    fn measure_memory(&mut self) {
        let Some(memory) = resident_bytes(self.program.child.id()) else { return };
        self.least_memory = self.least_memory.min(memory);
        self.seen.growth_bytes = self.seen.growth_bytes.max(Some(memory - self.least_memory));
    }
}

/// Writes the one-word command. It needs nothing from the environment, which clients strip.
fn write_server(fault: Fault, folder: &Path, timeout: Duration) -> anyhow::Result<PathBuf> {
    let quoted =
        |path: PathBuf| anyhow::Ok(shlex::try_quote(&path.to_string_lossy())?.into_owned());
    let once = format!("--once {}", quoted(folder.join("struck"))?);
    let options = match fault {
        // Event loops buffer a few hundred kilobytes of a pipe that nobody reads.
        Fault::StderrFlood | Fault::StderrNoNewline | Fault::StderrBinary => "--size 1MiB".into(),
        // More than any queue holds, yet few enough to parse within a short timeout.
        Fault::NotificationFlood => format!("{once} --size 1MB"),
        Fault::RepliesLate => format!("{once} --delay {}ms", (timeout / 2).as_millis()),
        // One strike tells as much as three, and leaves two calls to show a recovery.
        Fault::NeverAnswers
        | Fault::EndlessLine
        | Fault::ClosesStdout
        | Fault::GrandchildKeepsPipes
        | Fault::HugeReply => once,
        // A client may spend its first process on a probe.
        Fault::None
        | Fault::DiesAtStart
        | Fault::DiesMidCall
        | Fault::HangsAtStart
        | Fault::StopsReading
        | Fault::StdoutText
        | Fault::SharedWrite
        | Fault::IgnoresStop => String::new(),
    };
    let (sump, socket) = (quoted(std::env::current_exe()?)?, quoted(folder.join("socket"))?);
    let script =
        format!("#!/bin/sh\nexec {sump} fault {} --witness {socket} {options}\n", fault.name());
    let path = folder.join("server");
    std::fs::write(&path, script)?;
    std::fs::set_permissions(&path, std::fs::Permissions::from_mode(0o700))?;
    Ok(path)
}
