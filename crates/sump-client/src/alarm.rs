//! Wakes a task at the time that a machine without a clock has asked for.

use std::pin::Pin;
use std::task::Context;
use std::time::Instant;

use tokio::time::{Sleep, sleep_until};

/// Has the task polled again, but only after the runtime has looked for I/O and timers. A task that
/// merely wakes itself gets dozens of turns in a row before the runtime does that.
pub fn continue_later(cx: &mut Context<'_>) {
    let _ = std::pin::pin!(tokio::task::yield_now()).poll(cx);
}

#[derive(Default)]
pub struct Alarm(Option<Pin<Box<Sleep>>>);

impl Alarm {
    /// Whether `time` has come. If not, the task will be woken when it has.
    pub fn poll(&mut self, cx: &mut Context<'_>, time: Option<Instant>) -> bool {
        let Some(time) = time else { return false };
        // A flood uses up the task's budget, and then the runtime's timers never say yes.
        if time <= Instant::now() {
            return true;
        }
        let sleep = self.0.get_or_insert_with(|| Box::pin(sleep_until(time.into())));
        if sleep.deadline() != time.into() {
            sleep.as_mut().reset(time.into());
        }
        sleep.as_mut().poll(cx).is_ready()
    }
}
