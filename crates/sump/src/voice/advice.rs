//! The steps that set up a part of speech which is missing.

use crate::exit::usage;
use crate::talk::Session;

pub const STARTING: &str = "Waiting for the speech services. A first start may download a model…";
pub const NO_SPEAK: &str = "nothing can speak. Install espeak-ng, or set `speak` in \
    [assistant.voice] to a Wyoming service such as Piper";
pub const NO_PLAY: &str = "nothing can play sound. Install alsa-utils or sox, or set `play` in \
    [assistant.voice] to a command that reads WAV from stdin";
pub const NO_RECORD: &str = "nothing can record sound. Install alsa-utils or sox, or set `record` \
    in [assistant.voice] to a command that writes WAV to stdout";

pub fn no_listen(session: &Session) -> anyhow::Error {
    let language = &session.assistant().config().language;
    let voice = if language == "fr" { "fr_FR-siwis-medium" } else { "en_US-ljspeech-medium" };
    usage(format!(
        r#"no speech-to-text service is set. To run faster-whisper and Piper on this machine:

1. Install them, with Python 3.11 or later:

python3 -m venv ~/speech
~/speech/bin/pip install wyoming-faster-whisper wyoming-piper

2. Add this to {}. Each downloads its model when sump first starts it.

[assistant.voice]
listen = ["${{HOME}}/speech/bin/python", "-m", "wyoming_faster_whisper", "--uri", "{{uri}}",
    "--stt-library", "faster-whisper", "--model", "base", "--data-dir", "${{HOME}}/speech/models"]
speak = ["${{HOME}}/speech/bin/python", "-m", "wyoming_piper", "--uri", "{{uri}}",
    "--voice", "{voice}", "--data-dir", "${{HOME}}/speech/models"]

For a service that already runs, give its address: listen = "tcp://127.0.0.1:10300"
In sump's source, examples/voice/run sets all of this up for a pretend home."#,
        session.config_file().display()
    ))
}
