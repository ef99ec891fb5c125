//! `sump ask --audio` and `--speak`: a sentence from a WAV file, and a reply into one.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::fs::{Access, access};
use sump_assistant::speech::{MAX_SPEECH_SECONDS, Synthesizer, Transcriber, Utterance, read_file};
use sump_assistant::{ReadBack, Reply, spoken};

use super::advice;
use crate::exit::usage;
use crate::talk::{Session, Waited, Watch};

pub struct RecordedSentence {
    /// `None` if the recording holds no speech.
    samples: Option<Vec<i16>>,
}

impl RecordedSentence {
    pub fn read(path: &Path) -> Result<Self> {
        let (name, utterance) = if path == Path::new("-") {
            if io::stdin().is_terminal() {
                return Err(usage("--audio - reads WAV from a pipe. To talk, run: sump voice"));
            }
            ("stdin".into(), read_file(io::stdin().lock()))
        } else {
            (path.display().to_string(), File::open(path).map_err(Into::into).and_then(read_file))
        };
        match utterance {
            Ok(Utterance::Speech(samples)) => Ok(Self { samples: Some(samples) }),
            Ok(Utterance::Silence) => Ok(Self { samples: None }),
            Ok(Utterance::TooLong) => Err(usage(format!(
                "{name} is longer than {MAX_SPEECH_SECONDS} s. Cut it to one sentence"
            ))),
            Err(error) if error.needs_converting() => Err(usage(format!(
                "{name} {error}. Convert it with: ffmpeg -i FILE -ar 16000 -ac 1 sentence.wav"
            ))),
            Err(error) => Err(usage(format!("{name} {error}"))),
        }
    }

    pub async fn take_turn(self, session: &mut Session) -> Result<Reply> {
        let transcriber = Transcriber::start(session.assistant().config()).await;
        let mut transcriber = transcriber.ok_or_else(|| advice::no_listen(session))?;
        session.screen().progress(advice::STARTING);
        let transcript = match self.samples {
            Some(samples) => unless_stopped(session, transcriber.transcribe(&samples)).await,
            None => Ok(Ok(String::new())),
        };
        transcriber.stop().await;
        session.spoken_turn(&transcript??, ReadBack::Missing).await
    }
}

pub struct AnswerFile {
    path: PathBuf,
    synthesizer: Synthesizer,
}

impl AnswerFile {
    /// Finds the mistakes that can be found before a call is made.
    pub async fn prepare(path: PathBuf, session: &mut Session) -> Result<Self> {
        // With its file forgotten, --speak would take the first word of the sentence.
        if path.is_dir() || path.extension().is_none_or(|it| !it.eq_ignore_ascii_case("wav")) {
            return Err(usage(format!("--speak needs a .wav file, not {}", path.display())));
        }
        let writable = if path.exists() { path.clone() } else { path.with_file_name(".") };
        access(writable, Access::WRITE_OK).map_err(|error| {
            usage(format!("cannot write {}: {}", path.display(), io::Error::from(error)))
        })?;
        let synthesizer = Synthesizer::start(session.assistant().config()).await;
        let mut synthesizer = synthesizer.ok_or_else(|| usage(advice::NO_SPEAK))?;
        session.screen().progress(advice::STARTING);
        unless_stopped(session, synthesizer.ready()).await??;
        Ok(Self { path, synthesizer })
    }

    pub async fn write(mut self, reply: &Reply, session: &mut Session) -> Result<()> {
        let text = spoken::with_screen(reply, session.assistant().catalog());
        let audio = unless_stopped(session, self.synthesizer.synthesize(&text)).await;
        self.synthesizer.stop().await;
        let audio = audio?.context("the reply stands, but could not be spoken")?;
        std::fs::write(&self.path, audio.to_wav())
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}

async fn unless_stopped<T>(session: &mut Session, work: impl Future<Output = T>) -> Result<T> {
    match session.wait_for(work, Watch::SIGNALS).await? {
        Waited::Done(done) => Ok(done),
        _ => session.interrupted(),
    }
}
