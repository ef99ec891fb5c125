//! The clock of one server's deadlines, which stands still while its output is not read.

use std::task::Context;
use std::time::{Duration, Instant};

use crate::clock::{self, Timer};

#[derive(Default)]
pub struct PausableClock {
    paused_since: Option<Instant>,
    paused_for: Duration,
    timer: Timer,
}

impl PausableClock {
    /// The time, less all pauses and all the time in which sump itself was stopped.
    pub fn now(&self) -> Instant {
        self.at(Instant::now())
    }

    /// The same for a time that was just read from the system's clock.
    pub fn at(&self, system_time: Instant) -> Instant {
        self.paused_since.unwrap_or_else(|| clock::at(system_time)) - self.paused_for
    }

    pub fn set_paused(&mut self, paused: bool) {
        if paused {
            self.paused_since.get_or_insert_with(clock::now);
        } else if let Some(since) = self.paused_since.take() {
            self.paused_for += clock::now() - since;
        }
    }

    /// Whether `deadline` has come. If not, the task will be woken when it has. None comes during
    /// a pause.
    pub fn poll(&mut self, cx: &mut Context<'_>, deadline: Option<Instant>) -> bool {
        let deadline = deadline.filter(|_| self.paused_since.is_none());
        self.timer.poll(cx, deadline.map(|at| at + self.paused_for))
    }
}
