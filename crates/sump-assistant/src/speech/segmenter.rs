//! Tells whether sound holds speech, and when that speech has ended. Its only clock is the samples.

use std::time::Duration;

use super::detector::{Detector, WINDOW};

/// Samples in a second.
pub const RATE: u32 = 16_000;
pub const MAX_SPEECH_SECONDS: u64 = 60;
/// How long a microphone waits for speech to begin.
pub const MAX_WAIT_SECONDS: u64 = 8;

/// So many windows of voice in a row begin speech. A knock or a click is shorter.
const ONSET_WINDOWS: usize = 8;
/// So many in a row show that it goes on.
const CONTINUING_WINDOWS: usize = 3;

#[derive(Debug, PartialEq)]
pub enum Utterance {
    /// All that was recorded, since a soft "don't" may come before what the detector noticed.
    Speech(Vec<i16>),
    Silence,
    TooLong,
}

pub struct Segmenter {
    detector: Detector,
    /// The samples of quiet that end the speech. With `None`, only the end of the sound does.
    pause: Option<usize>,
    samples: Vec<i16>,
    /// How many of the samples the detector has seen.
    judged: usize,
    /// Where speech began, and where it was last heard.
    speech: Option<(usize, usize)>,
}

fn samples_in(time: Duration) -> usize {
    (time.as_secs_f64() * f64::from(RATE)) as usize
}

impl Segmenter {
    /// `pause` is the silence that ends the sentence.
    pub fn for_microphone(pause: Duration) -> Self {
        Self { pause: Some(samples_in(pause)), ..Self::for_file() }
    }

    /// Only the end of the sound ends the sentence.
    pub fn for_file() -> Self {
        Self { detector: Detector::new(), pause: None, samples: vec![], judged: 0, speech: None }
    }

    pub fn push(&mut self, samples: &[i16]) {
        self.samples.extend_from_slice(samples);
        while !self.has_ended()
            && let Some(window) = self.samples[self.judged..].get(..WINDOW)
        {
            self.detector.push(window);
            let run = self.detector.run();
            self.judged += WINDOW;
            match &mut self.speech {
                Some((_, last)) if run.windows >= CONTINUING_WINDOWS => *last = self.judged,
                None if run.windows >= ONSET_WINDOWS && run.has_syllable => {
                    self.speech = Some((self.judged - run.windows * WINDOW, self.judged));
                }
                _ => {}
            }
        }
    }

    /// Whether no more sound is wanted.
    pub fn has_ended(&self) -> bool {
        let is_over = match (self.pause, self.speech) {
            (Some(pause), Some((_, last))) => self.judged - last >= pause,
            (Some(_), None) => self.judged >= samples_in(Duration::from_secs(MAX_WAIT_SECONDS)),
            (None, _) => false,
        };
        // Voice that has only just begun may yet turn out to be speech.
        (is_over && self.detector.run().windows == 0) || self.is_too_long()
    }

    fn is_too_long(&self) -> bool {
        let start = self.pause.and(self.speech).map_or(0, |(start, _)| start);
        self.judged - start > samples_in(Duration::from_secs(MAX_SPEECH_SECONDS))
    }

    pub fn finish(mut self) -> Utterance {
        if self.is_too_long() {
            Utterance::TooLong
        } else if self.speech.is_some() {
            self.samples.truncate(self.judged);
            Utterance::Speech(self.samples)
        } else {
            Utterance::Silence
        }
    }
}
