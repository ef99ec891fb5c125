//! `sump ask`: does what one sentence says.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use sump_assistant::Confirmer;
use sump_language::MAX_SENTENCE;

use crate::exit::{Exit, usage};
use crate::talk::{Flags, Input, Kind, Session, Setup};
use crate::voice::{AnswerFile, RecordedSentence};

#[derive(clap::Args)]
pub struct Args {
    /// What you want, in your own words. With -, each line of stdin is a sentence of its own
    #[arg(required_unless_present = "audio", allow_negative_numbers = true)]
    sentence: Vec<String>,
    /// Take the sentence from a WAV file of up to 60 s, or with - from stdin
    #[arg(long, value_name = "IN.wav", conflicts_with = "sentence")]
    audio: Option<PathBuf>,
    /// Also write the reply as speech, to a WAV file
    #[arg(long, value_name = "OUT.wav")]
    speak: Option<PathBuf>,
    #[command(flatten)]
    flags: Flags,
}

pub fn run(Args { sentence, audio, speak, flags }: Args) -> anyhow::Result<Exit> {
    let sentence = sentence.join(" ");
    if sentence.chars().nth(MAX_SENTENCE).is_some() {
        return Err(usage(format!("the sentence is longer than {MAX_SENTENCE} characters")));
    }
    if sentence == "-" && speak.is_some() {
        return Err(usage("--speak writes one reply, so it takes one sentence, and not -"));
    }
    let [input, output] = [&audio, &speak].map(|path| path.as_ref()?.canonicalize().ok());
    if input.is_some() && input == output {
        return Err(usage("--speak would overwrite the recording, so give it another file"));
    }
    let recorded = audio.as_deref().map(RecordedSentence::read).transpose()?;
    let can_answer = sentence != "-" && io::stdin().is_terminal();
    let confirmer = if can_answer { Confirmer::Speaker } else { Confirmer::OwnerAtShell };
    let kind = if recorded.is_some() { Kind::AskByAudio } else { Kind::Ask };
    let setup = Setup::new(flags, kind, confirmer)?;
    crate::runtime::run(async move {
        let mut session = Session::start(setup, Input::plain()).await?;
        if sentence == "-" {
            return each_line(&mut session).await;
        }
        let answer_file = match speak {
            Some(path) => Some(AnswerFile::prepare(path, &mut session).await?),
            None => None,
        };
        let mut reply = match recorded {
            Some(recorded) => recorded.take_turn(&mut session).await?,
            None => session.turn(&sentence).await?,
        };
        while reply.is_question() && can_answer {
            let Some(answer) = session.read().await? else { break };
            reply = session.turn(&answer).await?;
        }
        if let Some(file) = answer_file {
            file.write(&reply, &mut session).await?;
        }
        Ok(Session::exit(&reply))
    })
}

/// Exits as the worst of the sentences would.
async fn each_line(session: &mut Session) -> anyhow::Result<Exit> {
    let mut worst = Exit::Fine;
    while let Some(line) = session.read().await? {
        let exit = Session::exit(&session.turn(&line).await?);
        worst = std::cmp::max_by_key(worst, exit, |exit| *exit as u8);
        session.forget();
    }
    Ok(worst)
}
