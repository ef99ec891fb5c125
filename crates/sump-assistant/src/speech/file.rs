//! Reads a sentence from a WAV file.

use std::io::{self, Read};

use super::decoder::{Decoder, READ_BYTES};
use super::segmenter::{Segmenter, Utterance};
use super::wav::{WavError, WavReader};

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("cannot be read: {0}")]
    Io(#[from] io::Error),
    #[error(transparent)]
    Wav(#[from] WavError),
}

impl FileError {
    /// Whether the same sound in a plain WAV could be read.
    pub fn needs_converting(&self) -> bool {
        use WavError::{Channels, NotWav, OtherEncoding, OtherFormat, Rate};
        matches!(
            self,
            Self::Wav(NotWav | OtherFormat(_) | OtherEncoding(_) | Rate(_) | Channels(_))
        )
    }
}

/// Reads a WAV file as one sentence, whatever pauses it has. It stops once that is too long.
pub fn read_file(mut file: impl Read) -> Result<Utterance, FileError> {
    let mut decoder = Decoder::new(WavReader::default());
    let mut segmenter = Segmenter::for_file();
    let mut buffer = vec![0; READ_BYTES];
    // A writer may keep its pipe open after the length that it has stated.
    while !segmenter.has_ended() && !decoder.is_complete() {
        match file.read(&mut buffer)? {
            0 => {
                decoder.finish()?;
                break;
            }
            read => segmenter.push(&decoder.push(&buffer[..read])?),
        }
    }
    Ok(segmenter.finish())
}
