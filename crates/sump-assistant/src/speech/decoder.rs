//! Turns a stream of any WAV format into what speech models take: 16 kHz, 16 bits, one channel.

use rubato::audioadapter_buffers::direct::InterleavedSlice;
use rubato::{Async, FixedAsync, Resampler, SincInterpolationParameters, WindowFunction};

use super::detector::WINDOW;
use super::segmenter::RATE;
use super::wav::{Format, WavError, WavReader};

pub const SPEECH_FORMAT: Format = Format { rate: RATE, channels: 1, width: 2, is_float: false };
pub const READ_BYTES: usize = 16 * 1024;
/// The length of the resampler's filter, which is ample for speech.
const FILTER_TAPS: usize = 64;

pub struct Decoder {
    reader: WavReader,
    /// The bytes of a frame that has not come whole.
    bytes: Vec<u8>,
    /// Samples at the stream's own rate, which wait until the resampler has enough.
    mono: Vec<f32>,
    resampler: Option<Async<f32>>,
}

impl Decoder {
    pub fn new(reader: WavReader) -> Self {
        Self { reader, bytes: vec![], mono: vec![], resampler: None }
    }

    pub fn push(&mut self, input: &[u8]) -> Result<Vec<i16>, WavError> {
        self.reader.push(input, &mut self.bytes)?;
        let Some(format) = self.reader.format() else { return Ok(vec![]) };
        let frames = self.bytes.chunks_exact(format.frame_bytes());
        let whole = self.bytes.len() - frames.remainder().len();
        self.mono.extend(frames.map(|frame| {
            let samples = frame.chunks_exact(format.width.into());
            let sum: f32 = samples.map(|sample| level(sample, format.is_float)).sum();
            sum / f32::from(format.channels)
        }));
        self.bytes.drain(..whole);
        let levels = if format.rate == RATE {
            std::mem::take(&mut self.mono)
        } else {
            self.resample(format.rate).ok_or(WavError::Rate(format.rate))?
        };
        Ok(levels.into_iter().map(|level| (level * 32768.0).round() as i16).collect())
    }

    /// Whether all samples that the header announced have come.
    pub fn is_complete(&self) -> bool {
        self.reader.is_complete()
    }

    /// Checks that the stream may end here. The resampler keeps less than 16 ms, which is lost.
    pub fn finish(&self) -> Result<(), WavError> {
        self.reader.finish().map(drop)
    }

    fn resample(&mut self, rate: u32) -> Option<Vec<f32>> {
        if self.resampler.is_none() {
            let filter = SincInterpolationParameters::new(FILTER_TAPS, WindowFunction::Hann2);
            let ratio = f64::from(RATE) / f64::from(rate);
            self.resampler =
                Async::new_sinc(ratio, 1.0, &filter, WINDOW, 1, FixedAsync::Output).ok();
        }
        let resampler = self.resampler.as_mut()?;
        let (mut output, mut used) = (Vec::new(), 0);
        while let Some(input) = self.mono[used..].get(..resampler.input_frames_next()) {
            let mut window = [0.0; WINDOW];
            let input = InterleavedSlice::new(input, 1, input.len()).ok()?;
            let mut target = InterleavedSlice::new_mut(&mut window, 1, WINDOW).ok()?;
            used += resampler.process_into_buffer(&input, &mut target, None).ok()?.0;
            output.extend(window);
        }
        self.mono.drain(..used);
        Some(output)
    }
}

/// A little-endian sample, as a number from -1 to 1.
fn level(sample: &[u8], is_float: bool) -> f32 {
    let level = match (is_float, sample) {
        (true, &[a, b, c, d]) => f32::from_le_bytes([a, b, c, d]),
        (true, _) => sample.try_into().map_or(0.0, f64::from_le_bytes) as f32,
        // Only samples of one byte have no sign.
        (false, &[only]) => (f32::from(only) - 128.0) / 128.0,
        (false, &[.., low, high]) => f32::from(i16::from_le_bytes([low, high])) / 32768.0,
        (false, []) => 0.0,
    };
    if level.is_nan() { 0.0 } else { level.clamp(-1.0, 1.0) }
}
