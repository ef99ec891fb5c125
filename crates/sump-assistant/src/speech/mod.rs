//! Sound into a sentence, and a reply into sound.
//!
//! | Modules | Job |
//! |---|---|
//! | `wav`, `decoder`, `segmenter` | Bytes become 16 kHz samples, in which the end of speech is found. No I/O. |
//! | `wyoming`, `connection` | The events of the Wyoming protocol, and a socket that carries them. |
//! | `command`, `service` | A command that sump runs; a Wyoming service, at an address or run by sump. |
//! | `recorder`, `wake`, `transcriber` | Hearing. |
//! | `synthesizer`, `player` | Speaking. |

mod command;
mod connection;
mod decoder;
mod error;
mod player;
mod recorder;
mod segmenter;
mod service;
mod synthesizer;
mod transcriber;
mod wake;
mod wav;
mod wyoming;

pub use connection::Connection;
pub use decoder::{FileError, read_file};
pub use error::{Problem, SpeechError};
pub use player::Player;
pub use recorder::{Recorder, Recording};
pub use segmenter::{MAX_SPEECH_SECONDS, Segmenter, Utterance};
pub use service::within;
pub use synthesizer::Synthesizer;
pub use transcriber::Transcriber;
pub use wake::Wake;
pub use wav::Audio;
pub use wyoming::Event;
