//! The clock for deadlines. It does not count time in which this process could not run.
//!
//! While sump is stopped (by Ctrl-Z, a debugger or a paused container) it neither reads nor writes,
//! so the wait is not its servers' fault. A process is not told when it is stopped. It finds out
//! afterwards, because a timer is late, and that lateness is taken off the clock. A [`Timer`] wakes
//! up a few times on the way, so that a stop costs a deadline at most a quarter of its time left.
//!
//! An `Instant` from [`now`] may only be compared with others from it, and waited for by a `Timer`.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::Context;
use std::time::{Duration, Instant};

use crate::alarm::Alarm;

/// A timer may be this late for ordinary reasons. It is also a timer's shortest step.
const TOLERANCE: Duration = Duration::from_millis(100);

static CLOCK: Mutex<Clock> = Mutex::new(Clock::new());

/// The time, less all the time in which this process was stopped.
pub fn now() -> Instant {
    at(Instant::now())
}

/// The same for a time that was just read from the system's clock.
pub fn at(system_time: Instant) -> Instant {
    clock().read(system_time)
}

fn clock() -> MutexGuard<'static, Clock> {
    CLOCK.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A time on the system's clock at which a timer expects to run, and a number that makes it unique.
type Wakeup = (Instant, u64);

struct Clock {
    stopped_for: Duration,
    /// When the last stop was noticed.
    resumed_at: Option<Instant>,
    wakeups: BTreeSet<Wakeup>,
    last_number: u64,
}

impl Clock {
    const fn new() -> Self {
        Self {
            stopped_for: Duration::ZERO,
            resumed_at: None,
            wakeups: BTreeSet::new(),
            last_number: 0,
        }
    }

    fn read(&mut self, system_time: Instant) -> Instant {
        // Each reading removes the wakeups that have passed, so nothing has run since this one.
        if let Some(&(first, _)) = self.wakeups.first().filter(|(at, _)| *at <= system_time) {
            if system_time - first > TOLERANCE {
                self.stopped_for += system_time - first;
                self.resumed_at = Some(system_time);
            }
            self.wakeups = self.wakeups.split_off(&(system_time, u64::MAX));
        }
        // A time that was read before a stop must not lose the length of that stop.
        self.resumed_at
            .map_or(system_time, |resumed_at| system_time.max(resumed_at) - self.stopped_for)
    }

    /// Plans the next wakeup on the way to `deadline`, unless that has come.
    fn plan(&mut self, system_time: Instant, deadline: Instant) -> Option<Wakeup> {
        let left = deadline.saturating_duration_since(self.read(system_time));
        if left.is_zero() {
            return None;
        }
        self.last_number += 1;
        let wakeup = (system_time + (left / 4).max(TOLERANCE).min(left), self.last_number);
        self.wakeups.insert(wakeup);
        Some(wakeup)
    }
}

/// Wakes a task at a time of this module's clock.
#[derive(Default)]
pub struct Timer {
    alarm: Alarm,
    /// The next wakeup, and the deadline that it was planned for.
    planned: Option<(Wakeup, Instant)>,
}

impl Timer {
    /// Whether `deadline` has come. If not, the task will be woken when it has, or earlier.
    pub fn poll(&mut self, cx: &mut Context<'_>, deadline: Option<Instant>) -> bool {
        loop {
            // A wakeup that was planned for an earlier deadline serves a later one too.
            if let Some(((wake_at, _), planned_for)) = self.planned
                && deadline.is_some_and(|deadline| planned_for <= deadline)
                && !self.alarm.poll(cx, Some(wake_at))
            {
                return false;
            }
            self.cancel();
            let Some(deadline) = deadline else { return false };
            let Some(wakeup) = clock().plan(Instant::now(), deadline) else { return true };
            self.planned = Some((wakeup, deadline));
        }
    }

    fn cancel(&mut self) {
        if let Some((wakeup, _)) = self.planned.take() {
            let mut clock = clock();
            // If the wakeup is late, the clock must see that before it forgets the wakeup.
            clock.read(Instant::now());
            clock.wakeups.remove(&wakeup);
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.cancel();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_stop_costs_a_deadline_at_most_a_quarter_of_its_time() {
        let (mut clock, start) = (Clock::new(), Instant::now());
        clock.plan(start, start + 8 * SECOND);
        clock.plan(start, start + 80 * SECOND);
        assert_eq!(clock.read(start + 3600 * SECOND), start + 2 * SECOND);
        assert_eq!(clock.read(start + 3601 * SECOND), start + 3 * SECOND);
        assert_eq!(clock.read(start + SECOND), start + 2 * SECOND);
    }

    #[test]
    fn a_process_that_runs_reaches_its_deadline_on_time_in_a_few_wakeups() {
        let (mut clock, start) = (Clock::new(), Instant::now());
        let (mut time, mut wakeups) = (start, 0);
        while let Some((wake_at, _)) = clock.plan(time, start + 600 * SECOND) {
            time = wake_at + TOLERANCE / 100;
            wakeups += 1;
        }
        assert_eq!(time, start + 600 * SECOND + TOLERANCE / 100);
        assert!(wakeups < 40 && clock.wakeups.is_empty(), "{wakeups}");
    }
}
