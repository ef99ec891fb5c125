//! Records sound, by a command that writes it to stdout: as WAV, or raw in 16 kHz, 16 bits, mono.

use std::time::Duration;

use sump_client::Exit;
use sump_client::internal::Piped;
use sump_core::assistant::VoiceConfig;
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::time::{Instant, timeout_at};

use super::command::Command;
use super::decoder::{Decoder, READ_BYTES, SPEECH_FORMAT};
use super::error::{Problem, SpeechError, within};
use super::segmenter::{MAX_SPEECH_SECONDS, MAX_WAIT_SECONDS, Segmenter};
use super::wav::{WavError, WavReader, has_header};

const RECORDERS: &[&str] = &[
    "arecord -q -t raw -f S16_LE -r 16000 -c 1",
    "parec --format=s16le --rate=16000 --channels=1 --latency-msec=50",
    "rec -q -t raw -e signed -b 16 -r 16000 -c 1 -",
];
const SIGNATURE_BYTES: usize = 4;

pub struct Recorder {
    command: Command,
    timeout: Duration,
}

impl Recorder {
    /// Gives `None` if the config has no `record`, and the machine has no recorder.
    pub fn new(config: &VoiceConfig) -> Option<Self> {
        let own = config.record.as_ref().map(|line| Command::new("record", line));
        let command = own.or_else(|| Command::first_installed("record", RECORDERS))?;
        Some(Self { command, timeout: config.timeout })
    }

    pub async fn start(&self) -> Result<Recording, SpeechError> {
        let (process, pipes) = self.command.start().await?;
        Ok(Recording {
            command: self.command.clone(),
            process,
            stdout: pipes.stdout,
            timeout: self.timeout,
            last_sound: Instant::now(),
            bytes: Vec::with_capacity(READ_BYTES),
            decoder: None,
            unread: vec![],
        })
    }
}

/// The microphone is on for as long as this exists.
pub struct Recording {
    command: Command,
    process: Piped,
    stdout: pipe::Receiver,
    timeout: Duration,
    last_sound: Instant,
    bytes: Vec<u8>,
    /// `None` until the first bytes have shown whether they are WAV.
    decoder: Option<Decoder>,
    unread: Vec<i16>,
}

impl Recording {
    /// Feeds the segmenter until it has a sentence, or the recorder ends.
    pub async fn feed(&mut self, segmenter: &mut Segmenter) -> Result<(), SpeechError> {
        // Only a recorder that gives sound more slowly than time passes meets this limit.
        let limit = Duration::from_secs(MAX_WAIT_SECONDS + MAX_SPEECH_SECONDS) + self.timeout;
        let feed = async {
            while !segmenter.has_ended()
                && let Some(samples) = self.read().await?
            {
                segmenter.push(&samples);
            }
            Ok(())
        };
        within(limit, feed).await.map_err(|problem| self.failure(problem))
    }

    /// The next samples, or `None` if the recorder has ended well. Nothing is lost if this future
    /// is dropped.
    pub(super) async fn read(&mut self) -> Result<Option<Vec<i16>>, Problem> {
        if !self.unread.is_empty() {
            return Ok(Some(std::mem::take(&mut self.unread)));
        }
        let (deadline, stalled) = (self.last_sound + self.timeout, Problem::Stalled(self.timeout));
        let samples = timeout_at(deadline, self.decode()).await.map_err(|_| stalled)?;
        self.last_sound = Instant::now();
        samples
    }

    async fn decode(&mut self) -> Result<Option<Vec<i16>>, Problem> {
        while let Ok(1..) = self.stdout.read_buf(&mut self.bytes).await {
            if self.decoder.is_none() && self.bytes.len() < SIGNATURE_BYTES {
                continue;
            }
            let decoder = self.decoder.get_or_insert_with(|| {
                let is_wav = has_header(&self.bytes);
                Decoder::new(if is_wav {
                    WavReader::default()
                } else {
                    WavReader::raw(SPEECH_FORMAT)
                })
            });
            let samples = decoder.push(&self.bytes)?;
            self.bytes.clear();
            if !samples.is_empty() {
                return Ok(Some(samples));
            }
        }
        // After a failure the end of the sentence may be missing, so none of it is used.
        match self.process.ended().await {
            Some(Exit::Code(0)) => self.decoder.as_ref().ok_or(WavError::Empty)?.finish()?,
            exit => return Err(Problem::Ended(exit)),
        }
        Ok(None)
    }

    /// Makes the next [`read`](Self::read) give these samples, which an earlier one has given.
    pub(super) fn put_back(&mut self, samples: Vec<i16>) {
        self.unread = samples;
    }

    pub(super) fn failure(&self, problem: Problem) -> SpeechError {
        self.command.failure(&self.process, problem)
    }
}
