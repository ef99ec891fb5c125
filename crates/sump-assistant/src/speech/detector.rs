//! Tells voice from other sound, one window of samples at a time.

/// The samples that are judged at a time, which last 16 ms.
pub const WINDOW: usize = 256;

/// The model's score from which a window sounds like voice.
const VOICE: f32 = 0.5;
/// A syllable has ended when the energy falls to this fraction of its peak, which is 6 dB less.
const SYLLABLE_END: f32 = 0.25;
/// A sound that holds its level for this many windows, about a second, is not voice.
const STEADY_WINDOWS: usize = 64;

/// The model alone takes a loud hiss or hum for voice, so this also follows the sound's level.
pub struct Detector {
    model: Box<earshot::Detector>,
    run: Run,
    /// The highest energy since the last syllable ended, and the windows since then.
    peak: f32,
    steady_windows: usize,
}

/// The windows of voice in a row that end with the latest one.
#[derive(Clone, Copy, Default)]
pub struct Run {
    pub windows: usize,
    pub has_syllable: bool,
}

impl Detector {
    pub fn new() -> Self {
        let model = earshot::Detector::default_boxed();
        Self { model, run: Run::default(), peak: 0.0, steady_windows: 0 }
    }

    pub fn run(&self) -> Run {
        self.run
    }

    pub fn push(&mut self, window: &[i16]) {
        let sounds_like_voice = self.model.predict_i16(window) >= VOICE;
        let energy = energy(window);
        if !sounds_like_voice || energy < self.peak * SYLLABLE_END {
            (self.peak, self.steady_windows, self.run.has_syllable) = (energy, 0, true);
        } else {
            self.peak = self.peak.max(energy);
            self.steady_windows += 1;
        }
        if sounds_like_voice && self.steady_windows < STEADY_WINDOWS {
            self.run.windows += 1;
        } else {
            self.run = Run::default();
        }
    }
}

/// It sums the steps between samples, since a rumble would make the samples' own energy waver.
fn energy(window: &[i16]) -> f32 {
    window.windows(2).map(|pair| (f32::from(pair[1]) - f32::from(pair[0])).powi(2)).sum()
}
