//! Waits for a wake word, by the service that `wake` names.

use std::collections::VecDeque;
use std::time::Duration;

use serde_json::{Value, json};
use sump_client::Exit;
use sump_core::assistant::VoiceConfig;
use tokio::time::{Instant, sleep_until};

use super::connection::Connection;
use super::error::{Problem, SpeechError, within};
use super::recorder::{Recorder, Recording};
use super::segmenter::RATE;
use super::service::Service;
use super::wyoming::Event;

/// How far a slow service may lag behind the microphone without the sentence losing its start.
const KEPT_SAMPLES: usize = 3 * RATE as usize;
const FIRST_RETRY: Duration = Duration::from_millis(250);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

pub struct Wake {
    service: Service,
    word: Option<String>,
    next_try: Instant,
    /// It doubles with each failure that follows soon after the last.
    retry: Duration,
}

enum Failure {
    Service(Problem),
    Recorder(Problem),
}

impl From<Problem> for Failure {
    fn from(problem: Problem) -> Self {
        Self::Service(problem)
    }
}

impl Wake {
    /// Gives `None` if the config has no `wake`. A command is started, and not waited for.
    pub async fn start(config: &VoiceConfig) -> Option<Self> {
        let mut service = Service::new("wake", config.wake.as_ref()?, config);
        service.warm_up().await;
        let word = config.wake_word.clone();
        Some(Self { service, word, next_try: Instant::now(), retry: FIRST_RETRY })
    }

    /// Records until the wake word has been said, and gives the recording from there on.
    pub async fn wait(&mut self, recorder: &Recorder) -> Result<Recording, SpeechError> {
        sleep_until(self.next_try).await;
        let began = Instant::now();
        let outcome = self.try_once(recorder).await;
        if outcome.is_ok() || began.elapsed() > LONGEST_RETRY {
            self.retry = FIRST_RETRY;
        }
        if outcome.is_err() {
            self.next_try = Instant::now() + self.retry;
            self.retry = LONGEST_RETRY.min(2 * self.retry);
        }
        outcome
    }

    async fn try_once(&mut self, recorder: &Recorder) -> Result<Recording, SpeechError> {
        let connection = self.service.connect().await?;
        let mut recording = recorder.start().await?;
        match self.detect(connection, &mut recording).await {
            Ok(()) => Ok(recording),
            Err(Failure::Service(problem)) => Err(self.service.fail(problem).await),
            Err(Failure::Recorder(problem)) => Err(recording.failure(problem)),
        }
    }

    async fn detect(
        &mut self,
        mut connection: Connection,
        recording: &mut Recording,
    ) -> Result<(), Failure> {
        let limit = self.service.timeout;
        let word = self.word.as_deref();
        let names = word.map(|word| [word]);
        if word.is_some() {
            within(limit, connection.send(&Event::new("describe", json!({})))).await?;
        }
        within(limit, connection.send(&Event::new("detect", json!({"names": names})))).await?;
        within(limit, connection.start_audio()).await?;
        let mut kept = VecDeque::new();
        let detection = loop {
            let samples = tokio::select! {
                event = answer(&mut connection, word) => match event? {
                    Some(detection) => break detection,
                    None => continue,
                },
                samples = recording.read() => samples.map_err(Failure::Recorder)?,
            };
            let Some(samples) = samples else {
                within(limit, connection.stop_audio()).await?;
                let last = within(limit, answer(&mut connection, word)).await?;
                break last.ok_or(Failure::Recorder(Problem::Ended(Some(Exit::Code(0)))))?;
            };
            within(limit, connection.send_audio(&samples)).await?;
            kept.extend(samples);
            kept.drain(..kept.len().saturating_sub(KEPT_SAMPLES));
        };
        // What was sent after the word is the start of the sentence.
        let heard_at = detection.data["timestamp"].as_u64().unwrap_or(u64::MAX);
        let since = connection.timestamp().saturating_sub(heard_at) * u64::from(RATE) / 1000;
        // An earlier time may be in another unit, and talk from before the word must not count.
        if let Some(start) = kept.len().checked_sub(since as usize) {
            recording.put_back(kept.split_off(start).into());
        }
        Ok(())
    }

    pub async fn stop(self) {
        self.service.stop().await;
    }
}

/// The next `detection`, or `None` for `not-detected`.
async fn answer(connection: &mut Connection, word: Option<&str>) -> Result<Option<Event>, Problem> {
    loop {
        let event = connection.receive().await?;
        match event.kind.as_str() {
            "detection" => return Ok(Some(event)),
            "not-detected" => return Ok(None),
            "info" => word.map_or(Ok(()), |word| check_word(word, &event.data))?,
            _ => {}
        }
    }
}

/// A service that lacks the word would wait for it for ever, and say nothing.
fn check_word(word: &str, info: &Value) -> Result<(), Problem> {
    let programs = info["wake"].as_array().into_iter().flatten();
    let models = programs.filter_map(|program| program["models"].as_array()).flatten();
    let known: Vec<String> = models.filter_map(|it| it["name"].as_str()).map(Into::into).collect();
    // A model's name may go on with its version.
    if known.is_empty() || known.iter().any(|name| name.starts_with(word)) {
        return Ok(());
    }
    Err(Problem::UnknownWord { word: word.into(), known })
}
