//! Times the doctor on a frozen process with 1,100 threads, among 1,000 other processes.
//!
//!     cargo run --release -p sump-doctor --example crowd

use std::error::Error;
use std::process::{Command, Stdio};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use sump_doctor::{DEFAULT_PATIENCE, Kind, Target};

const THREADS: usize = 1100;
const BYSTANDERS: usize = 1000;
const RUNS: usize = 9;

/// Deadlocks with a child whose stderr it never reads, with every other thread on one lock.
fn freeze() -> Result<(), Box<dyn Error>> {
    static LOCK: Mutex<()> = Mutex::new(());
    let _held = LOCK.lock();
    for _ in 1..THREADS {
        std::thread::Builder::new().stack_size(64 << 10).spawn(|| drop(LOCK.lock()))?;
    }
    let mut server = Command::new("sh");
    server.args(["-c", "exec yes 3>&1 >&2"]).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut server = server.spawn()?;
    std::io::copy(server.stdout.as_mut().ok_or("no pipe")?, &mut std::io::sink())?;
    Ok(server.wait().map(drop)?)
}

/// The time to a finished report, less the pause between the samples.
fn time(target: &Target) -> Result<Duration, Box<dyn Error>> {
    let start = Instant::now();
    let snapshot = sump_doctor::capture(target, DEFAULT_PATIENCE)?;
    let report = sump_doctor::diagnose(&snapshot);
    std::hint::black_box(report.to_string());
    let kinds = [Kind::UnreadPipe, Kind::Deadlock, Kind::ThreadPileup];
    if !kinds.iter().all(|kind| report.findings.iter().any(|finding| finding.kind == *kind)) {
        return Err(format!("the freeze was missed:\n{report}").into());
    }
    Ok(start.elapsed().saturating_sub(Duration::from_millis(snapshot.watched_ms)))
}

fn measure(pid: u32) -> Result<(), Box<dyn Error>> {
    while std::fs::read_dir(format!("/proc/{pid}/task"))?.count() < THREADS {
        std::thread::sleep(Duration::from_millis(100));
    }
    let all = std::env::args().any(|word| word == "--all").then_some(Target::Mine);
    for target in [Target::Pid(pid)].into_iter().chain(all) {
        let mut times = (0..RUNS).map(|_| time(&target)).collect::<Result<Vec<_>, _>>()?;
        times.sort();
        let (median, worst) = (times[RUNS / 2], times[RUNS - 1]);
        println!("{target:?}: median {median:.0?}, worst {worst:.0?} of {RUNS}, plus the pause");
    }
    Ok(())
}

fn main() -> Result<(), Box<dyn Error>> {
    if std::env::args().any(|word| word == "--freeze") {
        return freeze();
    }
    // The bystanders end with this process, which holds the only end that writes to them.
    let (input, keep) = std::io::pipe()?;
    let mut bystanders = Vec::new();
    for _ in 0..BYSTANDERS {
        bystanders.push(Command::new("cat").stdin(input.try_clone()?).spawn()?);
    }
    let mut frozen = Command::new(std::env::current_exe()?);
    let mut frozen = frozen.arg("--freeze").stdin(Stdio::null()).spawn()?;
    let outcome = measure(frozen.id());
    frozen.kill()?;
    drop(keep);
    for mut child in bystanders.into_iter().chain([frozen]) {
        child.wait()?;
    }
    outcome
}
