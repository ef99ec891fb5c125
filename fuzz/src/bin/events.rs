//! However an event stream is cut, the relay finds the data that a reader of the whole text finds.

#![no_main]

// The parser is private to its crate, whose TLS and HTTP would also be slow to instrument.
#[path = "../../../crates/sump-gateway/src/remote/events.rs"]
#[expect(dead_code, reason = "the names of events are not needed")]
mod events;

#[path = "../../../crates/sump-gateway/src/streamable"]
mod streamable {
    #[expect(dead_code, reason = "only its buffer is needed")]
    pub mod body;
}

use events::{Bookmark, Events};
use streamable::body::Budget;

/// Space around a line of data means nothing in JSON.
fn squeezed(data: &[u8]) -> Vec<u8> {
    data.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [chunk, stream @ ..] = input else { return };
    // The relay also forgives a byte order mark that is not at the start.
    let Some(text) = str::from_utf8(stream).ok().filter(|text| text.rfind('\u{feff}') <= Some(0))
    else {
        return;
    };
    let (mut bookmark, mut found) = (Bookmark::default(), Vec::new());
    let mut events = Events::new(&Budget::new(stream.len(), stream.len()), &mut bookmark);
    for mut chunk in stream.chunks(usize::from(*chunk) + 1) {
        while let Some(data) = events.next(&mut chunk).expect("room") {
            found.push(squeezed(&data));
        }
    }

    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let (mut expected, mut data, mut id, mut last_id) = (Vec::new(), String::new(), None, None);
    for line in text.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
        match line.split_once(':') {
            Some(("data", more)) => data += more,
            Some(("id", new)) => id = Some(new.trim_ascii().as_bytes()),
            None if line.is_empty() => {
                expected.push(squeezed(std::mem::take(&mut data).as_bytes()));
                last_id = id;
            }
            _ => {}
        }
    }
    expected.retain(|data| !data.is_empty());
    assert_eq!((found, bookmark.last_id.as_deref()), (expected, last_id));
});
