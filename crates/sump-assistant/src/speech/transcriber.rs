//! Speech to text, by the service that `listen` names.

use serde_json::json;
use sump_core::assistant::AssistantConfig;

use super::connection::Connection;
use super::error::{Problem, SpeechError};
use super::service::Service;
use super::wyoming::Event;

pub struct Transcriber {
    service: Service,
    language: String,
}

impl Transcriber {
    /// Gives `None` if the config has no `listen`. A command is started, and not waited for.
    pub async fn start(config: &AssistantConfig) -> Option<Self> {
        let mut service = Service::new("listen", config.voice.listen.as_ref()?, &config.voice);
        service.warm_up().await;
        Some(Self { service, language: config.language.clone() })
    }

    /// Waits until the service takes connections.
    pub async fn ready(&mut self) -> Result<(), SpeechError> {
        self.service.connect().await.map(drop)
    }

    pub async fn transcribe(&mut self, samples: &[i16]) -> Result<String, SpeechError> {
        self.service.exchange(|connection| transcribe(connection, &self.language, samples)).await
    }

    pub async fn stop(self) {
        self.service.stop().await;
    }
}

async fn transcribe(
    mut connection: Connection,
    language: &str,
    samples: &[i16],
) -> Result<String, Problem> {
    connection.send(&Event::new("transcribe", json!({"language": language}))).await?;
    connection.start_audio().await?;
    connection.send_audio(samples).await?;
    connection.stop_audio().await?;
    loop {
        // A streaming service sends the text in pieces first, and then whole.
        let event = connection.receive().await?;
        if event.kind == "transcript" {
            let text = event.data["text"].as_str().map(|text| text.trim().to_owned());
            return text.ok_or(Problem::Incomplete(event.kind));
        }
    }
}
