//! A spinner or bar on stderr, if that is a terminal and the wait is long.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use sump_client::{Progress, Server, State};
use sump_wire::text::one_line;

/// A quick answer comes with no flicker before it.
const QUIET: Duration = Duration::from_millis(300);
const FRAME: Duration = Duration::from_millis(100);
const STEPS: u64 = 1000;

#[derive(Clone)]
pub struct Spinner {
    bar: ProgressBar,
    called: Arc<AtomicBool>,
    awaits_yes: Arc<AtomicBool>,
}

pub(super) struct Hidden(ProgressBar);

impl Drop for Hidden {
    fn drop(&mut self) {
        self.0.reset();
    }
}

fn style(middle: &str) -> ProgressStyle {
    let template =
        format!("{{spinner:.cyan}} {{prefix}} {middle}{{elapsed:.dim}} {{wide_msg:.dim}}");
    ProgressStyle::with_template(&template).expect("the template is valid")
}

impl Spinner {
    pub(super) fn new() -> Self {
        let bar = ProgressBar::with_draw_target(Some(STEPS), ProgressDrawTarget::hidden());
        Self { bar: bar.with_style(style("")), called: Arc::default(), awaits_yes: Arc::default() }
    }

    /// Says what is being waited for.
    pub fn begin(&self, doing: &str) {
        self.bar.set_prefix(one_line(doing).into_owned());
        self.bar.set_message("");
    }

    pub fn calling(&self, tool: &str) {
        self.called.store(true, Ordering::Relaxed);
        self.begin(&format!("Calling {tool}"));
    }

    pub(super) fn set_awaits_yes(&self, awaits_yes: bool) {
        self.awaits_yes.store(awaits_yes, Ordering::Relaxed);
    }

    /// What an interruption now means for the call, as a sentence that follows another.
    pub(super) fn fate_of_call(&self) -> &'static str {
        if self.awaits_yes.load(Ordering::Relaxed) {
            " The call was still waiting for a yes."
        } else if self.called.load(Ordering::Relaxed) {
            " The call may have run."
        } else {
            ""
        }
    }

    pub fn show(&self, Progress { progress, total, message, .. }: Progress) {
        let total = total.filter(|total| *total > 0.0);
        if let Some(total) = total {
            self.bar.set_style(style("{bar:24.cyan} {percent}% "));
            self.bar.set_position(((progress / total).clamp(0.0, 1.0) * STEPS as f64) as u64);
        }
        let message = message.or_else(|| total.is_none().then(|| progress.to_string()));
        self.bar.set_message(one_line(&message.unwrap_or_default()).into_owned());
    }

    /// Animates it. While the server starts, its last line says what takes so long.
    pub(super) async fn animate(&self, server: &Server) -> Infallible {
        tokio::time::sleep(QUIET).await;
        self.bar.set_draw_target(ProgressDrawTarget::stderr());
        while !self.bar.is_hidden() {
            if server.status().state == State::Starting
                && let Some(line) = server.tail().last()
            {
                self.bar.set_message(one_line(line).into_owned());
            }
            self.bar.tick();
            tokio::time::sleep(FRAME).await;
        }
        std::future::pending().await
    }

    /// Keeps it off the screen, where a person is being asked, until the guard is dropped.
    pub(super) fn hide(&self) -> Hidden {
        self.clear();
        Hidden(self.bar.clone())
    }

    pub(super) fn clear(&self) {
        self.bar.finish_and_clear();
    }
}
