//! Sound that a detector takes for a voice, and WAV files as recorders write them.

use std::f64::consts::TAU;

/// Levels from -1 to 1.
pub struct Sound {
    rate: u32,
    pub levels: Vec<f64>,
}

impl Sound {
    pub fn at(rate: u32) -> Self {
        Self { rate, levels: vec![] }
    }

    /// A second of voice between short silences.
    pub fn sentence(rate: u32) -> Self {
        Self::at(rate).silence(0.2).voice(1.0).silence(0.3)
    }

    fn then(mut self, seconds: f64, mut level: impl FnMut(f64) -> f64) -> Self {
        let rate = f64::from(self.rate);
        self.levels.extend((0..(seconds * rate) as u32).map(|at| level(f64::from(at) / rate)));
        self
    }

    pub fn silence(self, seconds: f64) -> Self {
        self.then(seconds, |_| 0.0)
    }

    pub fn noise(self, seconds: f64) -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        self.then(seconds, |_| 0.2 * (random.f64() - 0.5))
    }

    /// A machine's steady hum, whose overtones are like those of a voice.
    pub fn hum(self, seconds: f64) -> Self {
        let overtone = |time: f64, number: f64| (TAU * 120.0 * number * time).sin() / number;
        self.then(seconds, |time| 0.25 * (1..6).map(|it| overtone(time, it.into())).sum::<f64>())
    }

    /// Four syllables a second: the overtones of a gliding pitch, shaped as a mouth shapes them.
    pub fn voice(self, seconds: f64) -> Self {
        self.then(seconds, |time| {
            let phase = TAU * 140.0 * time + 20.0 * (TAU * time).sin();
            let opening = (TAU * 4.0 * time).sin();
            let formants = [550.0 + 200.0 * opening, 1500.0 - 300.0 * opening, 2600.0];
            let overtone = |number: u32| {
                let pitch = 140.0 * f64::from(number);
                let near = |formant: &f64| 1.0 / (1.0 + ((pitch - formant) / 120.0).powi(2));
                let weight = 0.2 + formants.iter().map(near).sum::<f64>();
                weight * (phase * f64::from(number)).sin() / f64::from(number)
            };
            0.25 * (0.7 + 0.3 * opening) * (1..=20).map(overtone).sum::<f64>()
        })
    }

    /// Without a header, in 16 bits.
    pub fn raw(&self) -> Vec<u8> {
        self.samples(Layout::PLAIN)
    }

    fn samples(&self, Layout { channels, bits, encoding, .. }: Layout) -> Vec<u8> {
        let sample = |level: f64| match (encoding, bits) {
            (FLOAT, 32) => (level as f32).to_le_bytes().to_vec(),
            (FLOAT, _) => level.to_le_bytes().to_vec(),
            (_, 8) => vec![(level * 127.0 + 128.5) as u8],
            _ => {
                let whole = (level * f64::from(i32::MAX)) as i32;
                whole.to_le_bytes()[4 - usize::from(bits / 8)..].to_vec()
            }
        };
        self.levels.iter().flat_map(|level| sample(*level).repeat(channels.into())).collect()
    }

    pub fn wav(&self, layout: Layout) -> Vec<u8> {
        let Layout { channels, bits, encoding, is_extensible, length, has_tags } = layout;
        let frame = channels * bits / 8;
        let words = |words: &[u16]| words.iter().flat_map(|it| it.to_le_bytes()).collect();
        let mut format: Vec<u8> = words(&[if is_extensible { 0xFFFE } else { encoding }, channels]);
        format.extend(self.rate.to_le_bytes());
        format.extend((self.rate * u32::from(frame)).to_le_bytes());
        format.extend(words(&[frame, bits]));
        if is_extensible {
            format
                .extend(words(&[22, bits, 3, 0, encoding, 0, 0, 16, 128, 0xAA00, 0x3800, 0x719B]));
        }
        let chunk = |name: &[u8], body: &[u8], length: Option<u32>| {
            let length = length.unwrap_or(body.len() as u32).to_le_bytes();
            [name, &length, body, &[0][..body.len() % 2]].concat()
        };
        // Its odd size needs padding, and as samples it would be a loud noise.
        let tags = if has_tags { chunk(b"LIST", &[0x7F; 9001], None) } else { vec![] };
        let data = chunk(b"data", &self.samples(layout), length);
        let body = [b"WAVE", &tags[..], &chunk(b"fmt ", &format, None), &data, &tags].concat();
        chunk(b"RIFF", &body, length)
    }
}

pub const FLOAT: u16 = 3;

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub channels: u16,
    pub bits: u16,
    pub encoding: u16,
    pub is_extensible: bool,
    /// What a recorder that writes to a pipe puts in place of the lengths.
    pub length: Option<u32>,
    pub has_tags: bool,
}

impl Layout {
    pub const PLAIN: Self = Self {
        channels: 1,
        bits: 16,
        encoding: 1,
        is_extensible: false,
        length: None,
        has_tags: false,
    };
}
