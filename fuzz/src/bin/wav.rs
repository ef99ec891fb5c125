//! However a WAV stream is cut it gives the same sound or error, and that sound reads back as itself
//! once it is written.

#![no_main]

// The rest of its crate would bring TLS and HTTP, which are slow to instrument.
#[path = "../../../crates/sump-assistant/src/speech/wav.rs"]
#[expect(dead_code, reason = "nothing is recorded or played")]
mod wav;

use wav::{Audio, WavReader};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [chunk, stream @ ..] = input else { return };
    let (mut reader, mut bytes) = (WavReader::default(), Vec::new());
    let mut pieces = stream.chunks(usize::from(*chunk) + 1);
    let format =
        pieces.try_for_each(|it| reader.push(it, &mut bytes)).and_then(|()| reader.finish());
    let in_pieces = format.map(|format| (format, bytes));

    let read = |wav: &[u8]| Audio::from_wav(wav).map(|audio| (audio.format, audio.bytes));
    assert_eq!(read(stream), in_pieces);
    if let Ok(audio) = Audio::from_wav(stream) {
        assert_eq!(read(&audio.to_wav()), in_pieces);
    }
});
