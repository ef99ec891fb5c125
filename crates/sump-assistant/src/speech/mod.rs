//! Sound into a sentence, and a reply into sound.
//!
//! | Modules | Job |
//! |---|---|
//! | `wav`, `decoder`, `segmenter` | Bytes become 16 kHz samples, in which the end of speech is found. No I/O. |
//! | `wyoming`, `connection` | The events of the Wyoming protocol, and a socket that carries them. |
//! | `command`, `folder`, `service` | A command that sump runs, and its temporary files; a Wyoming service, at an address or run by sump. |
//! | `file`, `recorder`, `wake`, `transcriber` | Hearing. |
//! | `synthesizer`, `player` | Speaking. |

mod command;
mod connection;
mod decoder;
mod detector;
mod error;
mod file;
mod folder;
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
pub use error::{Problem, SpeechError, within};
pub use file::{FileError, read_file};
pub use player::Player;
pub use recorder::{Recorder, Recording};
pub use segmenter::{MAX_SPEECH_SECONDS, Segmenter, Utterance};
pub use synthesizer::Synthesizer;
pub use transcriber::Transcriber;
pub use wake::Wake;
pub use wav::Audio;
pub use wyoming::Event;
