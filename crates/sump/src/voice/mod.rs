//! The assistant by speech: `sump voice`, its `--serve`, and the audio files of `sump ask`.

mod advice;
mod conversations;
mod files;
mod live;
mod log;
mod serve;

pub use files::{AnswerFile, RecordedSentence};
pub use live::converse;
pub use serve::serve;
