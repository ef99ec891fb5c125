//! Runs checks side by side, and shows which are still running.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use sump_gateway::sys::signals::StopSignals;

use super::Row;

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Fails once the user has asked to stop, so that each check unwinds and kills what it started.
pub fn check_interrupt() -> anyhow::Result<()> {
    anyhow::ensure!(!INTERRUPTED.load(Ordering::Relaxed), "interrupted");
    Ok(())
}

fn catch_interrupts() -> std::io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let mut signals = runtime.block_on(async { StopSignals::listen() })?;
    std::thread::spawn(move || {
        runtime.block_on(signals.next());
        INTERRUPTED.store(true, Ordering::Relaxed);
    });
    Ok(())
}

struct Semaphore {
    free: Mutex<usize>,
    freed: Condvar,
}

/// One place of a [`Semaphore`], which is given back when this is dropped.
pub struct Permit<'a>(&'a Semaphore);

impl Semaphore {
    fn new(count: usize) -> Self {
        Self { free: Mutex::new(count), freed: Condvar::new() }
    }

    fn take(&self) -> Permit<'_> {
        let free = self.free.lock().and_then(|free| self.freed.wait_while(free, |free| *free == 0));
        *free.unwrap_or_else(PoisonError::into_inner) -= 1;
        Permit(self)
    }
}

impl Drop for Permit<'_> {
    fn drop(&mut self) {
        *self.0.free.lock().unwrap_or_else(PoisonError::into_inner) += 1;
        self.0.freed.notify_one();
    }
}

pub struct Runner {
    jobs: Semaphore,
    /// Programs that all started at once would slow each other past their own timeouts.
    cores: Semaphore,
    bar: ProgressBar,
    running: Mutex<Vec<String>>,
}

impl Runner {
    pub fn new(jobs: usize, checks: usize) -> anyhow::Result<Self> {
        catch_interrupts()?;
        let style = ProgressStyle::with_template("{spinner} {pos}/{len} {wide_msg}")?;
        let bar = ProgressBar::new(checks as u64).with_style(style);
        let bar = bar.with_finish(indicatif::ProgressFinish::AndClear);
        bar.enable_steady_tick(Duration::from_millis(100));
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Ok(Self {
            jobs: Semaphore::new(jobs),
            cores: Semaphore::new(cores),
            bar,
            running: Mutex::default(),
        })
    }

    /// Runs one check on this thread, and times it.
    pub fn one(
        &self,
        name: &str,
        check: impl FnOnce() -> anyhow::Result<Row>,
    ) -> anyhow::Result<Row> {
        self.show(|running| running.push(name.to_owned()));
        let began = Instant::now();
        let row = check();
        self.show(|running| running.retain(|other| other != name));
        self.bar.inc(1);
        Ok(Row { took: began.elapsed(), ..row? })
    }

    /// Starts the checks in order. Each drops its permit once its program is past starting up.
    pub fn all<T: Sync>(
        &self,
        checks: &[T],
        name: impl Fn(&T) -> String + Sync,
        run: impl Fn(&T, Permit) -> anyhow::Result<Row> + Sync,
    ) -> anyhow::Result<Vec<Row>> {
        std::thread::scope(|scope| {
            let mut threads = Vec::new();
            for check in checks {
                let (job, core, name, run) = (self.jobs.take(), self.cores.take(), &name, &run);
                check_interrupt()?;
                threads.push(scope.spawn(move || {
                    let _job = job;
                    self.one(&name(check), || run(check, core))
                }));
            }
            let ended = threads.into_iter().map(|thread| thread.join());
            ended.map(|row| row.unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
        })
    }

    fn show(&self, change: impl FnOnce(&mut Vec<String>)) {
        let mut running = self.running.lock().unwrap_or_else(PoisonError::into_inner);
        change(&mut running);
        self.bar.set_message(running.join(", "));
    }
}
