//! Plays sound, by a command that reads a WAV file from stdin.

use std::time::Duration;

use sump_core::assistant::VoiceConfig;

use super::command::Command;
use super::error::SpeechError;
use super::wav::Audio;

const PLAYERS: &[&str] =
    &["aplay -q", "paplay", "play -q -t wav -", "ffplay -nodisp -autoexit -loglevel error -"];

pub struct Player {
    command: Command,
    timeout: Duration,
}

impl Player {
    /// Gives `None` if the config has no `play`, and the machine has no player.
    pub fn new(config: &VoiceConfig) -> Option<Self> {
        let own = config.play.as_ref().map(|line| Command::new("play", line));
        let command = own.or_else(|| Command::first_installed("play", PLAYERS))?;
        Some(Self { command, timeout: config.timeout })
    }

    /// Ends when all has been played. Dropping this future stops the sound.
    pub async fn play(&self, audio: &Audio) -> Result<(), SpeechError> {
        let limit = Duration::from_secs(audio.duration().as_secs() + 1) + self.timeout;
        self.command.run(&audio.to_wav(), limit).await.map(drop)
    }
}
