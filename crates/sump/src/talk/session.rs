//! One conversation with the assistant, turn by turn.

use std::collections::VecDeque;
use std::path::Path;
use std::pin::pin;

use anyhow::bail;
use sump_assistant::{Assistant, Output, ReadBack, Reply, Status};
use sump_gateway::sys::signals::StopSignals;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::input::Input;
use super::screen::Screen;
use super::setup::{Kind, Setup};
use crate::exit::Exit;

pub struct Session {
    assistant: Assistant,
    setup: Setup,
    screen: Screen,
    input: Input,
    interrupts: Signal,
    stop_signals: StopSignals,
    /// The warnings that have been shown.
    warnings: Vec<String>,
    /// The late replies that have been shown, and that a voice has yet to say.
    unspoken: VecDeque<Reply>,
}

/// What ends [`Session::wait_for`], besides the work itself and a signal.
#[derive(Clone, Copy)]
pub struct Watch {
    pub input: bool,
    pub late_replies: bool,
}

impl Watch {
    pub const SIGNALS: Self = Self { input: false, late_replies: false };
}

pub enum Waited<T> {
    Done(T),
    /// A line of input, or `None` at its end.
    Line(Option<String>),
    Late(Reply),
    /// Ctrl-C.
    Interrupted,
    /// SIGTERM or SIGHUP.
    Stopped,
}

impl Session {
    pub async fn start(mut setup: Setup, input: Input) -> anyhow::Result<Self> {
        let mut session = Self {
            assistant: setup.connect().await?,
            screen: Screen::new(setup.flags.json),
            setup,
            input,
            interrupts: signal(SignalKind::interrupt())?,
            stop_signals: StopSignals::listen()?,
            warnings: vec![],
            unspoken: VecDeque::new(),
        };
        session.warn(session.assistant.catalog().warnings().to_vec());
        Ok(session)
    }

    pub fn assistant(&self) -> &Assistant {
        &self.assistant
    }

    pub fn config_file(&self) -> &Path {
        &self.setup.config_file
    }

    pub fn screen(&mut self) -> &mut Screen {
        &mut self.screen
    }

    fn warn(&mut self, warnings: Vec<String>) {
        for warning in warnings.iter().filter(|it| !self.warnings.contains(it)) {
            self.screen.notice(warning);
        }
        self.warnings = warnings;
    }

    /// Takes up edits to the config, and changes to the servers' tools.
    pub async fn refresh(&mut self) {
        let problem = self.setup.refresh(&mut self.assistant).await;
        self.warn(self.assistant.catalog().warnings().iter().cloned().chain(problem).collect());
    }

    pub fn forget(&mut self) {
        self.assistant.forget();
    }

    /// The next line of input. Late replies are shown meanwhile.
    pub async fn read(&mut self) -> anyhow::Result<Option<String>> {
        loop {
            tokio::select! {
                biased;
                output = self.assistant.next() => drop(self.show(output)?),
                line = self.input.next() => return Ok(line),
                () = self.stop_signals.next() => return self.interrupted(),
            }
        }
    }

    /// Waits for `work`, which is dropped if something else comes first. Late replies are shown
    /// meanwhile.
    pub async fn wait_for<T>(
        &mut self,
        work: impl Future<Output = T>,
        watch: Watch,
    ) -> anyhow::Result<Waited<T>> {
        let mut work = pin!(work);
        loop {
            if let Some(reply) = self.unspoken.pop_front_if(|_| watch.late_replies) {
                return Ok(Waited::Late(reply));
            }
            tokio::select! {
                biased;
                _ = self.interrupts.recv() => {
                    // Ctrl-C is a stop signal too, and must not count twice.
                    self.stop_signals = StopSignals::listen()?;
                    return Ok(Waited::Interrupted);
                }
                () = self.stop_signals.next() => return Ok(Waited::Stopped),
                output = self.assistant.next() => drop(self.show(output)?),
                line = self.input.next(), if watch.input => return Ok(Waited::Line(line)),
                done = &mut work => return Ok(Waited::Done(done)),
            }
        }
    }

    /// Says a sentence, and shows the reply.
    pub async fn turn(&mut self, sentence: &str) -> anyhow::Result<Reply> {
        self.assistant.say(sentence);
        self.reply().await
    }

    /// The same for a transcript.
    pub async fn spoken_turn(
        &mut self,
        transcript: &str,
        read_back: ReadBack,
    ) -> anyhow::Result<Reply> {
        self.screen.heard(transcript);
        self.assistant.hear(transcript, read_back);
        self.reply().await
    }

    /// Drops the open question, if there is one, and shows the reply that says so.
    pub async fn drop_question(&mut self) -> anyhow::Result<Option<Reply>> {
        let Some(()) = self.assistant.drop_question() else { return Ok(None) };
        self.reply().await.map(Some)
    }

    /// Shows a reply to a sentence that never reached the assistant.
    pub fn tell(&mut self, status: Status, wording: &str) -> anyhow::Result<Reply> {
        let reply = Reply::new(status, self.assistant.catalog().say(wording, &[]));
        self.show(Output::Reply(reply.clone()))?;
        Ok(reply)
    }

    async fn reply(&mut self) -> anyhow::Result<Reply> {
        loop {
            tokio::select! {
                biased;
                _ = self.interrupts.recv(), if self.setup.kind.is_conversation() => {
                    self.stop_signals = StopSignals::listen()?;
                    self.assistant.interrupt();
                }
                () = self.stop_signals.next() => return self.interrupted(),
                output = self.assistant.next() => {
                    if let Some(reply) = self.show(output)?.filter(|reply| !reply.is_late) {
                        return Ok(reply);
                    }
                }
            }
        }
    }

    /// Waits for the calls that were left to run. An open question counts as a no.
    pub async fn finish(&mut self) -> anyhow::Result<()> {
        self.assistant.forget();
        while self.assistant.has_tasks() {
            tokio::select! {
                output = self.assistant.next() => drop(self.show(output)?),
                () = self.stop_signals.next() => return self.interrupted(),
            }
        }
        Ok(())
    }

    pub fn interrupted<T>(&self) -> anyhow::Result<T> {
        bail!(
            "interrupted.{}",
            if self.assistant.has_tasks() { " A call may have run." } else { "" }
        )
    }

    fn show(&mut self, output: Output) -> anyhow::Result<Option<Reply>> {
        match output {
            Output::Progress(text) => self.screen.progress(&text),
            Output::Notice(text) => self.screen.notice(&text),
            Output::Reply(reply) => {
                if reply.is_question() {
                    self.input.discard_typed();
                }
                if reply.is_late && self.setup.kind == Kind::Voice {
                    self.unspoken.push_back(reply.clone());
                }
                let text = self.input.around(self.screen.format(&reply)?);
                self.screen.print(&text)?;
                return Ok(Some(reply));
            }
        }
        Ok(None)
    }

    pub fn exit(reply: &Reply) -> Exit {
        match reply.status {
            Status::Done | Status::Told | Status::Running => Exit::Fine,
            Status::Question | Status::Confirm | Status::Declined | Status::Error => Exit::Problem,
            Status::Failed => Exit::Failed,
        }
    }
}
