//! WAV: the header that sump writes, and a reader of what recorders write.
//!
//! The reader takes a stream in pieces. A recorder that writes to a pipe cannot know the length, and
//! puts 0 or a huge number in its place, which the usual libraries refuse or take for no audio.

use std::ops::RangeInclusive;
use std::time::Duration;

const RATES: RangeInclusive<u32> = 8_000..=192_000;
const CHANNELS: RangeInclusive<u16> = 1..=8;
/// Room for cover art and the like before the samples.
const MAX_HEADER_BYTES: u64 = 16 << 20;
/// Lengths from here up stand for "unknown". Each recorder has its own.
const PLACEHOLDER_LENGTHS: u32 = 0x7000_0000;
const MAX_FORMAT_BYTES: u32 = 1024;

const PCM: u16 = 1;
const FLOAT: u16 = 3;
const EXTENSIBLE: u16 = 0xFFFE;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum WavError {
    #[error("is empty")]
    Empty,
    #[error("is {0}, and only WAV can be read")]
    OtherFormat(&'static str),
    #[error("is not WAV")]
    NotWav,
    #[error("is a WAV of {0}, and only PCM and float samples can be read")]
    OtherEncoding(String),
    #[error("has a rate of {0} Hz, which is not from 8 to 192 kHz")]
    Rate(u32),
    #[error("has {0} channels, which is not from 1 to 8")]
    Channels(u16),
    #[error("has a damaged WAV header")]
    Damaged,
    #[error("is cut short, so the end of the sentence may be missing")]
    CutShort,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Format {
    pub rate: u32,
    pub channels: u16,
    /// The bytes of one sample.
    pub width: u16,
    pub is_float: bool,
}

impl Format {
    pub fn new(rate: u32, channels: u16, width: u16, is_float: bool) -> Result<Self, WavError> {
        if !RATES.contains(&rate) {
            Err(WavError::Rate(rate))
        } else if !CHANNELS.contains(&channels) {
            Err(WavError::Channels(channels))
        } else if !matches!((is_float, width), (false, 1..=4) | (true, 4 | 8)) {
            Err(WavError::OtherEncoding(format!("{}-bit samples", 8 * u32::from(width))))
        } else {
            Ok(Self { rate, channels, width, is_float })
        }
    }

    /// The bytes of one sample of every channel.
    pub fn frame_bytes(&self) -> usize {
        usize::from(self.width * self.channels)
    }

    /// Reads the body of a `fmt ` chunk.
    fn parse(body: &[u8]) -> Result<Self, WavError> {
        let word = |at: usize| {
            let bytes = body.get(at..).and_then(<[u8]>::first_chunk).ok_or(WavError::Damaged)?;
            Ok(u16::from_le_bytes(*bytes))
        };
        let encoding = if word(0)? == EXTENSIBLE { word(24)? } else { word(0)? };
        let name = match encoding {
            PCM | FLOAT => {
                let (channels, rate) = (word(2)?, u32::from(word(4)?) | u32::from(word(6)?) << 16);
                // The size of a frame is trusted over the bits, which may not fill their bytes.
                let width = word(12)?.checked_div(channels).unwrap_or(0);
                return Self::new(rate, channels, width, encoding == FLOAT);
            }
            2 | 0x11 => "ADPCM".into(),
            6 => "A-law".into(),
            7 => "µ-law".into(),
            0x31 => "GSM".into(),
            0x55 => "MP3".into(),
            code => format!("encoding {code:#06x}"),
        };
        Err(WavError::OtherEncoding(name))
    }
}

/// Sound that is held whole.
pub struct Audio {
    pub(super) format: Format,
    pub(super) bytes: Vec<u8>,
}

impl Audio {
    /// A reply of five minutes at 24 kHz fits.
    pub const MAX_BYTES: usize = 16 << 20;

    pub fn from_wav(wav: &[u8]) -> Result<Self, WavError> {
        let (mut reader, mut samples) = (WavReader::default(), Vec::new());
        reader.push(wav, &mut samples)?;
        Ok(Self { format: reader.finish()?, bytes: samples })
    }

    pub fn duration(&self) -> Duration {
        let frames = self.bytes.len() / self.format.frame_bytes();
        Duration::from_secs_f64(frames as f64 / f64::from(self.format.rate))
    }

    pub fn to_wav(&self) -> Vec<u8> {
        let Format { rate, channels, width, is_float } = self.format;
        let length = self.bytes.len() as u32;
        let padding = length % 2;
        let parts: [&[u8]; 14] = [
            b"RIFF",
            &(36 + length + padding).to_le_bytes(),
            b"WAVEfmt ",
            &16_u32.to_le_bytes(),
            &if is_float { FLOAT } else { PCM }.to_le_bytes(),
            &channels.to_le_bytes(),
            &rate.to_le_bytes(),
            &(rate * u32::from(width * channels)).to_le_bytes(),
            &(width * channels).to_le_bytes(),
            &(8 * width).to_le_bytes(),
            b"data",
            &length.to_le_bytes(),
            &self.bytes,
            &[0][..padding as usize],
        ];
        parts.concat()
    }
}

/// Separates the samples of a WAV stream from the rest.
#[derive(Default)]
pub struct WavReader {
    state: State,
    /// What has come of the part of the header that is being read.
    part: Vec<u8>,
    header_bytes: u64,
    format: Option<Format>,
}

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Signature,
    ChunkHeader,
    FormatChunk(u32),
    OtherChunk(u64),
    /// With how many bytes are left, if that is known.
    Samples(Option<u32>),
}

impl WavReader {
    /// A stream that has no header.
    pub fn raw(format: Format) -> Self {
        Self { state: State::Samples(None), format: Some(format), ..Self::default() }
    }

    /// The format of the samples, once the header has ended.
    pub fn format(&self) -> Option<Format> {
        self.format.filter(|_| matches!(self.state, State::Samples(_)))
    }

    /// Whether all samples that the header announced have come.
    pub fn is_complete(&self) -> bool {
        matches!(self.state, State::Samples(Some(0)))
    }

    /// Adds the samples that `input` holds to `samples`.
    pub fn push(&mut self, mut input: &[u8], samples: &mut Vec<u8>) -> Result<(), WavError> {
        while !input.is_empty() {
            let mut take = |most: u64| {
                let (taken, rest) = input.split_at(most.min(input.len() as u64) as usize);
                input = rest;
                taken
            };
            let size = match self.state {
                State::Samples(left) => {
                    let taken = take(left.map_or(u64::MAX, u64::from));
                    samples.extend_from_slice(taken);
                    self.state = State::Samples(left.map(|left| left - taken.len() as u32));
                    break;
                }
                State::OtherChunk(left) => {
                    let left = left - take(left).len() as u64;
                    self.state =
                        if left > 0 { State::OtherChunk(left) } else { State::ChunkHeader };
                    continue;
                }
                State::Signature => 12,
                State::ChunkHeader => 8,
                State::FormatChunk(size) => size as usize,
            };
            self.part.extend_from_slice(take((size - self.part.len()) as u64));
            if self.part.len() == size {
                let part = std::mem::take(&mut self.part);
                self.state = self.after(&part)?;
            }
        }
        Ok(())
    }

    /// Reads a whole part of the header, and tells what follows it.
    fn after(&mut self, part: &[u8]) -> Result<State, WavError> {
        match (self.state, part) {
            (State::ChunkHeader, &[ref name @ .., a, b, c, d]) => {
                let size = u32::from_le_bytes([a, b, c, d]);
                if name == b"data" {
                    self.format.ok_or(WavError::Damaged)?;
                    let is_known = (1..PLACEHOLDER_LENGTHS).contains(&size);
                    return Ok(State::Samples(is_known.then_some(size)));
                }
                // A chunk of odd size is followed by a byte of padding.
                let padded = u64::from(size).next_multiple_of(2);
                self.header_bytes += 8 + padded;
                match name {
                    _ if self.header_bytes > MAX_HEADER_BYTES => Err(WavError::Damaged),
                    b"fmt " if size > MAX_FORMAT_BYTES => Err(WavError::Damaged),
                    b"fmt " => Ok(State::FormatChunk(padded as u32)),
                    _ => Ok(State::OtherChunk(padded)),
                }
            }
            (State::FormatChunk(_), _) => {
                self.format = Some(Format::parse(part)?);
                Ok(State::ChunkHeader)
            }
            _ if has_signature(part) && part.ends_with(b"WAVE") => Ok(State::ChunkHeader),
            _ => Err(other_format(part)),
        }
    }

    /// Checks that the stream may end here.
    pub fn finish(&self) -> Result<Format, WavError> {
        match self.state {
            State::Signature if self.part.is_empty() => Err(WavError::Empty),
            State::Signature if !has_signature(&self.part) => Err(other_format(&self.part)),
            State::Samples(None | Some(0)) => self.format.ok_or(WavError::Damaged),
            _ => Err(WavError::CutShort),
        }
    }
}

/// Whether a stream begins as a sound file does. Raw samples often begin as MP3 and AAC do, with 0xFF.
pub fn has_header(start: &[u8]) -> bool {
    has_signature(start) || (!start.starts_with(&[0xFF]) && other_format(start) != WavError::NotWav)
}

fn has_signature(start: &[u8]) -> bool {
    start.starts_with(b"RIFF") || start.starts_with(b"RF64")
}

fn other_format(start: &[u8]) -> WavError {
    WavError::OtherFormat(match start {
        [0xFF, 0xF1 | 0xF9, ..] => "AAC",
        [b'I', b'D', b'3', ..] | [0xFF, 0xE2 | 0xE3 | 0xF2 | 0xF3 | 0xFA | 0xFB, ..] => "MP3",
        [b'O', b'g', b'g', b'S', ..] => "Ogg",
        [b'f', b'L', b'a', b'C', ..] => "FLAC",
        [_, _, _, _, b'f', b't', b'y', b'p', ..] => "MP4 or M4A",
        [0x1A, 0x45, 0xDF, 0xA3, ..] => "WebM or Matroska",
        [b'F', b'O', b'R', b'M', ..] => "AIFF",
        [b'c', b'a', b'f', b'f', ..] => "CAF",
        [b'.', b's', b'n', b'd', ..] => "AU",
        [b'#', b'!', b'A', b'M', b'R', ..] => "AMR",
        [b'R', b'I', b'F', b'X', ..] => "big-endian RIFX",
        _ => return WavError::NotWav,
    })
}
