//! However a stream is cut, its frames are its lines, and one that is too long keeps its id. A
//! line that is long enough to be checked in pieces gives the same message as in one.

#![no_main]

use sump_fuzz::value;
use sump_wire::{Frame, Framer, Line, Message};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [limit, chunk, stream @ ..] = input else { return };
    let limit = usize::from(*limit);
    let (mut framer, mut frames) = (Framer::new(limit), Vec::new());
    for mut chunk in stream.chunks(usize::from(*chunk) + 1) {
        frames.extend(std::iter::from_fn(|| framer.next(&mut chunk)));
        assert!(framer.held() <= limit);
    }
    frames.extend(framer.finish());

    let mut frames = frames.into_iter();
    for line in stream.split(|byte| *byte == b'\n') {
        let bare = line.trim_ascii_end();
        let bare = sump_wire::text::without_bom(bare);
        if line.len() > limit {
            let Some(Frame::TooLarge(envelope)) = frames.next() else { panic!("not refused") };
            let Ok(message) = Message::parse(bare.to_vec()) else { continue };
            // With a method beside an outcome, whichever comes first decides.
            let is_clear = value(&message.to_string()).is_some_and(|it| {
                it.get("method").is_none() || it.get("result").or(it.get("error")).is_none()
            });
            if is_clear && message.id().is_some_and(|id| id.to_string().len() < 1024) {
                assert_eq!(envelope.id.as_ref(), message.id());
                assert_eq!(envelope.kind(), Some(message.kind()));
            }
        } else if !bare.is_empty() {
            assert_eq!(frames.next(), Some(Frame::Line(bare.into())));
        }
    }
    assert_eq!(frames.next(), None);

    if let Some(members) = stream.strip_prefix(b"{") {
        compare_long_line(members, usize::from(*chunk) + 1);
    }
});

fn compare_long_line(members: &[u8], piece_bytes: usize) {
    let start = format!(r#"{{"padding":"{}","#, "x".repeat(64 * 1024));
    let mut line = Line::default();
    line.push(start.as_bytes());
    members.chunks(piece_bytes).for_each(|piece| line.push(piece));
    let describe = |message: Message| {
        let mut members = Vec::new();
        message.members(|name, json| members.push((name.to_owned(), json.to_owned())));
        let (method, body) = (message.method().to_owned(), message.body().to_owned());
        (message.to_string(), message.kind(), message.id().cloned(), method, body, members)
    };
    let whole = Message::parse([start.as_bytes(), members].concat());
    assert!(Message::parse(line).map(describe) == whole.map(describe));
}
