//! Text to speech, by the service that `speak` names, or else by a program that the machine has.

use std::time::Duration;

use serde_json::{Value, json};
use sump_core::assistant::AssistantConfig;

use super::command::Command;
use super::connection::Connection;
use super::error::{Problem, SpeechError};
use super::folder::PrivateFolder;
use super::service::Service;
use super::wav::{Audio, Format, WavError};
use super::wyoming::Event;

pub struct Synthesizer(Engine);

enum Engine {
    Wyoming(Service),
    /// It reads the text from stdin, so no word of a reply can become a flag.
    Program {
        command: Command,
        timeout: Duration,
    },
}

impl Synthesizer {
    /// Gives `None` if nothing can speak. A command is started, and not waited for.
    pub async fn start(config: &AssistantConfig) -> Option<Self> {
        if let Some(speak) = &config.voice.speak {
            let mut service = Service::new("speak", speak, &config.voice);
            service.warm_up().await;
            return Some(Self(Engine::Wyoming(service)));
        }
        let espeak = format!("espeak-ng --stdin --stdout -b 1 -v {}", config.language);
        let say = "say --file-format=WAVE --data-format=LEI16@22050 -f - -o";
        let command = Command::first_installed("speak", &[&espeak, say])?;
        Some(Self(Engine::Program { command, timeout: config.voice.timeout }))
    }

    /// Waits until the service takes connections.
    pub async fn ready(&mut self) -> Result<(), SpeechError> {
        match &mut self.0 {
            Engine::Wyoming(service) => service.connect().await.map(drop),
            Engine::Program { .. } => Ok(()),
        }
    }

    pub async fn synthesize(&mut self, text: &str) -> Result<Audio, SpeechError> {
        let (command, wav) = match &mut self.0 {
            Engine::Wyoming(service) => return service.exchange(|it| synthesize(it, text)).await,
            Engine::Program { command, timeout } if command.is("say") => {
                (&*command, run_say(command.clone(), text, *timeout).await?)
            }
            Engine::Program { command, timeout } => {
                (&*command, command.run(text.as_bytes(), *timeout).await?)
            }
        };
        Audio::from_wav(&wav).map_err(|error| SpeechError::new(&command.name, error.into()))
    }

    pub async fn stop(self) {
        if let Engine::Wyoming(service) = self.0 {
            service.stop().await;
        }
    }
}

/// macOS's `say` cannot write to a pipe, so its sound passes through a file that only the user can read.
async fn run_say(mut say: Command, text: &str, limit: Duration) -> Result<Vec<u8>, SpeechError> {
    let folder = PrivateFolder::new(&say)?;
    let file = folder.path().join("reply.wav");
    say.launch.args.push(file.clone().into());
    say.run(text.as_bytes(), limit).await?;
    std::fs::read(file).map_err(|_| SpeechError::new(&say.name, WavError::Empty.into()))
}

async fn synthesize(mut connection: Connection, text: &str) -> Result<Audio, Problem> {
    connection.send(&Event::new("synthesize", json!({"text": text}))).await?;
    let mut audio: Option<Audio> = None;
    loop {
        let event = connection.receive().await?;
        match event.kind.as_str() {
            "audio-chunk" => {
                let format = format_of(&event.data).ok_or(Problem::Incomplete(event.kind))??;
                let audio = audio.get_or_insert(Audio { format, bytes: vec![] });
                if audio.bytes.len() + event.payload.len() > Audio::MAX_BYTES {
                    return Err(Problem::TooMuch);
                }
                audio.bytes.extend(event.payload);
            }
            "audio-stop" => return audio.ok_or(WavError::Empty.into()),
            _ => {}
        }
    }
}

fn format_of(data: &Value) -> Option<Result<Format, WavError>> {
    let small = |key| u16::try_from(data[key].as_u64()?).ok();
    let rate = data["rate"].as_u64()?.try_into().ok()?;
    Some(Format::new(rate, small("channels")?, small("width")?, false))
}
