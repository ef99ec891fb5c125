//! A conversation by microphone and speaker.
//!
//! It does one thing at a time, so the recorder never runs while the player does, and the assistant
//! cannot hear itself.

use std::future::pending;
use std::io::{self, IsTerminal};
use std::pin::pin;
use std::time::Duration;

use anyhow::Result;
use sump_assistant::speech::{
    Player, Recorder, Recording, Segmenter, SpeechError, Synthesizer, Transcriber, Utterance, Wake,
};
use sump_assistant::{ReadBack, Reply, Status, spoken};
use sump_core::assistant::VoiceConfig;

use super::advice;
use crate::exit::usage;
use crate::talk::{Session, Waited, Watch};

/// How often it listens again by itself, before it wants Enter or the wake word. Otherwise a
/// television could keep it asking for ever.
const MAX_FOLLOW_UPS: u32 = 5;
/// A speaker still sounds for a moment after its player has ended.
const ECHO: Duration = Duration::from_millis(200);

enum Step {
    /// Wait for Enter, the wake word, a typed sentence or a late reply.
    Idle,
    /// With the recording in which the wake word was heard, if it was.
    Listen(Option<Box<Recording>>),
    Transcribe(Vec<i16>),
    Typed(String),
    Speak(Reply),
    /// Drop the open question, if there is one.
    Drop,
    End,
}

struct Voice {
    session: Session,
    config: VoiceConfig,
    recorder: Recorder,
    wake: Option<Wake>,
    transcriber: Transcriber,
    /// `None` if replies can only be shown.
    output: Option<(Synthesizer, Player)>,
    /// A terminal's lines interrupt what is going on. Those of a pipe wait for their turn.
    at_terminal: bool,
    has_input: bool,
    follow_ups: u32,
    read_back: ReadBack,
}

pub async fn converse(session: Session) -> Result<()> {
    let mut voice = Voice::start(session).await?;
    let outcome = voice.run().await;
    voice.stop().await;
    outcome
}

impl Voice {
    async fn start(mut session: Session) -> Result<Self> {
        let config = session.assistant().config().clone();
        let transcriber = Transcriber::start(&config).await;
        let transcriber = transcriber.ok_or_else(|| advice::no_listen(&session))?;
        let recorder = Recorder::new(&config.voice).ok_or_else(|| usage(advice::NO_RECORD))?;
        let output = match Player::new(&config.voice) {
            Some(player) => {
                Synthesizer::start(&config).await.map(|it| (it, player)).ok_or(advice::NO_SPEAK)
            }
            None => Err(advice::NO_PLAY),
        };
        if let Err(advice) = &output {
            if config.voice.confirm_by_voice {
                return Err(usage(format!("confirm_by_voice reads a call back, but {advice}")));
            }
            session.screen().notice(&format!("replies are only shown, since {advice}"));
        }
        Ok(Self {
            session,
            recorder,
            wake: Wake::start(&config.voice).await,
            transcriber,
            output: output.ok(),
            config: config.voice,
            at_terminal: io::stdin().is_terminal(),
            has_input: true,
            follow_ups: 0,
            read_back: ReadBack::Missing,
        })
    }

    async fn stop(self) {
        let Self { transcriber, output, wake, .. } = self;
        let stop_synthesizer = async {
            if let Some((synthesizer, _)) = output {
                synthesizer.stop().await;
            }
        };
        let stop_wake = async {
            if let Some(wake) = wake {
                wake.stop().await;
            }
        };
        tokio::join!(transcriber.stop(), stop_synthesizer, stop_wake);
    }

    async fn run(&mut self) -> Result<()> {
        let mut step = self.wait_for_services().await?;
        loop {
            step = match step {
                Step::Idle => self.idle().await?,
                Step::Listen(recording) => self.listen(recording).await?,
                Step::Transcribe(samples) => self.transcribe(&samples).await?,
                Step::Typed(sentence) => {
                    self.session.refresh().await;
                    Step::Speak(self.session.turn(&sentence).await?)
                }
                Step::Speak(reply) => self.speak(&reply).await?,
                Step::Drop => self.session.drop_question().await.map(|_| Step::Idle)?,
                Step::End => break,
            };
        }
        // An open question counts as a no, so its call has not run.
        self.session.forget();
        if self.session.assistant().has_tasks() { self.session.interrupted() } else { Ok(()) }
    }

    /// A service that fails here is tried again for each sentence, unless it cannot be run at all.
    async fn wait_for_services(&mut self) -> Result<Step> {
        self.session.screen().status(advice::STARTING);
        let ready = async {
            let listen = self.transcriber.ready().await;
            match &mut self.output {
                Some((synthesizer, _)) => [listen, synthesizer.ready().await],
                None => [listen, Ok(())],
            }
        };
        let Waited::Done(outcomes) = self.session.wait_for(ready, Watch::SIGNALS).await? else {
            return Ok(Step::End);
        };
        for error in outcomes.into_iter().filter_map(Result::err) {
            if error.is_lasting() {
                return Err(error.into());
            }
            self.report(&error);
        }
        Ok(Step::Idle)
    }

    async fn idle(&mut self) -> Result<Step> {
        self.follow_ups = 0;
        let word = self.config.wake_word.as_ref().map(|it| format!("“{}”", it.replace('_', " ")));
        let word = word.as_deref().unwrap_or("the wake word");
        let prompt = match (&self.wake, self.has_input) {
            (Some(_), true) => Some(format!("Say {word}, or press Enter.")),
            (Some(_), false) => Some(format!("Say {word}.")),
            (None, true) => Some("Press Enter to talk.".into()),
            (None, false) => None,
        };
        if let Some(prompt) = &prompt {
            self.session.screen().status(prompt);
        }
        // With no way to begin a sentence, only the replies of running calls are left to say.
        let is_over = prompt.is_none() && !self.session.assistant().has_tasks();
        let woken = async {
            match &mut self.wake {
                Some(wake) => Some(wake.wait(&self.recorder).await),
                None if is_over => None,
                None => pending().await,
            }
        };
        let watch = Watch { input: self.has_input, late_replies: true };
        Ok(match self.session.wait_for(woken, watch).await? {
            Waited::Done(Some(Ok(recording))) => Step::Listen(Some(recording.into())),
            Waited::Done(Some(Err(error))) if error.is_lasting() => return Err(error.into()),
            Waited::Done(Some(Err(error))) => {
                self.report(&error);
                Step::Idle
            }
            Waited::Done(None) => Step::End,
            Waited::Interrupted => {
                self.session.drop_question().await?.map_or(Step::End, |_| Step::Idle)
            }
            other => self.after_interruption(other).await,
        })
    }

    async fn listen(&mut self, recording: Option<Box<Recording>>) -> Result<Step> {
        let mut recording = match recording {
            Some(recording) => recording,
            None => match self.recorder.start().await {
                Ok(recording) => recording.into(),
                Err(error) => return self.could_not_hear(&error),
            },
        };
        let keys = if self.at_terminal { " Enter ends the sentence, Ctrl-C drops it." } else { "" };
        self.session.screen().status(&format!("Listening…{keys}"));
        let mut segmenter = Segmenter::for_microphone(self.config.pause);
        let watch = self.keyboard();
        let waited = self.session.wait_for(recording.feed(&mut segmenter), watch).await?;
        drop(recording);
        match waited {
            Waited::Done(Ok(())) => {}
            Waited::Line(Some(line)) if line.trim().is_empty() => {}
            Waited::Done(Err(error)) => return self.could_not_hear(&error),
            other => return Ok(self.after_interruption(other).await),
        }
        Ok(match segmenter.finish() {
            Utterance::Speech(samples) => Step::Transcribe(samples),
            Utterance::TooLong => {
                Step::Speak(self.session.tell(Status::Declined, "speech_too_long")?)
            }
            // Nobody may be there, so this is not said aloud.
            Utterance::Silence => {
                self.session.spoken_turn("", self.read_back).await?;
                Step::Idle
            }
        })
    }

    async fn transcribe(&mut self, samples: &[i16]) -> Result<Step> {
        self.session.screen().status("Transcribing…");
        let watch = self.keyboard();
        let waited = {
            let mut transcribing = pin!(self.transcriber.transcribe(samples));
            loop {
                match self.session.wait_for(&mut transcribing, watch).await? {
                    // This Enter came too late to end the sentence, and must not drop it.
                    Waited::Line(Some(line)) if line.trim().is_empty() => {}
                    waited => break waited,
                }
            }
        };
        let transcript = match waited {
            Waited::Done(Ok(transcript)) => transcript,
            Waited::Done(Err(error)) => return self.could_not_hear(&error),
            other => return Ok(self.after_interruption(other).await),
        };
        self.session.refresh().await;
        Ok(Step::Speak(self.session.spoken_turn(&transcript, self.read_back).await?))
    }

    async fn speak(&mut self, reply: &Reply) -> Result<Step> {
        let wants_yes = reply.status == Status::Confirm;
        // Talk in the room would count as a no, so it does not listen for a yes that must be typed.
        let listens_again = reply.is_question()
            && (!wants_yes || self.session.assistant().awaits_phrase())
            && self.follow_ups < MAX_FOLLOW_UPS;
        if wants_yes {
            self.read_back = ReadBack::Missing;
        }
        let records_next = listens_again || self.wake.is_some();
        let watch = self.keyboard();
        if let Some((synthesizer, player)) = &mut self.output {
            let text = spoken::with_screen(reply, self.session.assistant().catalog());
            self.session.screen().status("Speaking…");
            let speaking = async {
                player.play(&synthesizer.synthesize(&text).await?).await?;
                if records_next {
                    tokio::time::sleep(ECHO).await;
                }
                Ok(())
            };
            match self.session.wait_for(speaking, watch).await? {
                Waited::Done(Ok(())) if wants_yes => self.read_back = ReadBack::Complete,
                Waited::Done(Ok(())) => {}
                Waited::Done(Err(error)) => {
                    self.report(&error);
                    return Ok(Step::Idle);
                }
                other => return Ok(self.after_interruption(other).await),
            }
        }
        self.follow_ups += 1;
        Ok(if listens_again { Step::Listen(None) } else { Step::Idle })
    }

    fn keyboard(&self) -> Watch {
        Watch { input: self.at_terminal && self.has_input, ..Watch::SIGNALS }
    }

    /// What follows when something else has come before the end of a step's work.
    async fn after_interruption<T>(&mut self, waited: Waited<T>) -> Step {
        self.follow_ups = 0;
        match waited {
            Waited::Line(Some(line)) if line.trim().is_empty() => Step::Listen(None),
            Waited::Line(Some(line)) => Step::Typed(line),
            Waited::Line(None) => {
                self.has_input = false;
                // Ctrl-D ends the conversation. A service has no input, and lives by its wake word.
                if self.at_terminal {
                    self.session.forget();
                    if let Some(wake) = self.wake.take() {
                        wake.stop().await;
                    }
                } else if self.wake.is_none() {
                    self.session.screen().status("The input has ended, and no `wake` is set.");
                }
                Step::Idle
            }
            Waited::Late(reply) => Step::Speak(reply),
            Waited::Interrupted => Step::Drop,
            Waited::Done(_) => Step::Idle,
            Waited::Stopped => Step::End,
        }
    }

    fn could_not_hear(&mut self, error: &SpeechError) -> Result<Step> {
        self.report(error);
        Ok(Step::Speak(self.session.tell(Status::Failed, "could_not_hear")?))
    }

    fn report(&mut self, error: &SpeechError) {
        self.session.screen().notice(&error.to_string());
    }
}
