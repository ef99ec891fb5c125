//! Cuts a stream into lines, and never holds more than one line of the allowed size.

use std::mem::MaybeUninit;

use crate::skim::{Envelope, Skim};
use crate::text::without_bom;

/// A line that grows by doubling leaves its smaller copies resident in the heap. So a long one gets
/// more room at once than allocators keep in their heaps. Only the pages that it fills cost memory.
const LONG_LINE_BYTES: usize = 1 << 20;
const LONG_LINE_ROOM_BYTES: usize = 33 << 20;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame {
    /// A line that is not blank, without its end.
    Line(Vec<u8>),
    /// A line past the limit, reported as soon as its id is known. The rest of it is skipped.
    TooLarge(Envelope),
}

enum State {
    Keeping(Vec<u8>),
    Skimming(Box<Skim>),
    Skipping,
}

pub struct Framer {
    max_bytes: usize,
    state: State,
}

impl Framer {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, state: State::Keeping(Vec::new()) }
    }

    pub fn set_max_bytes(&mut self, max_bytes: usize) {
        self.max_bytes = max_bytes;
    }

    /// Takes bytes from the front of `input` until they complete a frame. `None` once all are taken.
    pub fn next(&mut self, input: &mut &[u8]) -> Option<Frame> {
        while !input.is_empty() {
            let end = memchr::memchr(b'\n', input);
            let piece = &input[..end.unwrap_or(input.len())];
            *input = &input[end.map_or(input.len(), |end| end + 1)..];
            if let Some(frame) = self.take(piece, end.is_some()) {
                return Some(frame);
            }
        }
        None
    }

    /// The last line of a stream that ended without a line end.
    pub fn finish(&mut self) -> Option<Frame> {
        self.take(&[], true)
    }

    /// The size of the unfinished line that is held.
    pub fn held(&self) -> usize {
        match &self.state {
            State::Keeping(line) => line.len(),
            State::Skimming(_) | State::Skipping => 0,
        }
    }

    /// The room that a long unfinished line has been given, and has not filled yet.
    pub fn room_of_long_line(&mut self) -> Option<&mut [MaybeUninit<u8>]> {
        match &mut self.state {
            State::Keeping(line) if line.capacity() >= LONG_LINE_ROOM_BYTES => {
                Some(line.spare_capacity_mut())
            }
            State::Keeping(_) | State::Skimming(_) | State::Skipping => None,
        }
    }

    /// Lets go of the unfinished line, and treats it as too large. The frame comes now if the line
    /// has shown its id already, and otherwise later.
    pub fn give_up(&mut self) -> Option<Frame> {
        self.start_skimming();
        self.take(&[], false)
    }

    fn start_skimming(&mut self) {
        if let State::Keeping(line) = &self.state {
            let mut skim = Box::<Skim>::default();
            skim.push(line);
            self.state = State::Skimming(skim);
        }
    }

    fn take(&mut self, piece: &[u8], ends_line: bool) -> Option<Frame> {
        if self.held() + piece.len() > self.max_bytes {
            self.start_skimming();
        }
        let frame = match &mut self.state {
            State::Keeping(line) if ends_line && line.is_empty() => {
                return trimmed(piece.to_vec()).map(Frame::Line);
            }
            State::Keeping(line) => {
                if line.len() >= LONG_LINE_BYTES {
                    let _ = line.try_reserve(LONG_LINE_ROOM_BYTES.saturating_sub(line.len()));
                }
                line.extend_from_slice(piece);
                ends_line.then(|| trimmed(std::mem::take(line))).flatten().map(Frame::Line)
            }
            State::Skimming(skim) => {
                skim.push(piece);
                let envelope = (ends_line || skim.is_settled()).then(|| skim.envelope.clone())?;
                self.state = State::Skipping;
                Some(Frame::TooLarge(envelope))
            }
            State::Skipping => None,
        };
        if ends_line {
            self.state = State::Keeping(Vec::new());
        }
        frame
    }
}

/// Programs from Windows end lines with CRLF, and may begin with a byte order mark.
fn trimmed(mut line: Vec<u8>) -> Option<Vec<u8>> {
    line.truncate(line.trim_ascii_end().len());
    line.drain(..line.len() - without_bom(&line[..]).len());
    (!line.is_empty()).then_some(line)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Frames `stream` cut at random places, with a limit of 40 bytes.
    fn check(stream: &str, expected: &[&str]) {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (mut framer, mut rest, mut frames) = (Framer::new(40), stream.as_bytes(), vec![]);
            while !rest.is_empty() {
                let mut chunk;
                (chunk, rest) = rest.split_at(random.usize(1..=rest.len().min(1 + seed as usize)));
                frames.extend(std::iter::from_fn(|| framer.next(&mut chunk)));
                assert!(framer.held() <= 40);
            }
            frames.extend(framer.finish());
            let describe = |frame: &Frame| match frame {
                Frame::Line(line) => String::from_utf8_lossy(line).into_owned(),
                Frame::TooLarge(envelope) => {
                    let id = envelope.id.as_ref().map(ToString::to_string).unwrap_or_default();
                    format!("{:?} {id}", envelope.kind())
                }
            };
            assert_eq!(frames.iter().map(describe).collect::<Vec<_>>(), expected, "seed {seed}");
        }
    }

    #[test]
    fn line_ends_blank_lines_and_a_byte_order_mark_are_dropped() {
        check("\u{feff}one\r\n\n \r\ntwo\nthree", &["one", "two", "three"]);
    }

    #[test]
    fn a_long_line_gives_up_its_own_id_even_when_that_comes_last() {
        let line = r#"{"result":{"id":1,"a":["\\\"id\":2,}\\",{"method":3}]},"id":"x\",y"}"#;
        check(&format!("{line}\nnext\n"), &[r#"Some(Response) "x\",y""#, "next"]);
    }

    #[test]
    fn a_long_line_gives_up_its_id_however_the_key_is_spelled() {
        check(r#"{"\u0069d":1,"m\u0065thod":"a name that is far too long"}"#, &["Some(Request) 1"]);
    }

    #[test]
    fn a_long_line_gives_up_its_id_behind_a_byte_order_mark() {
        check(
            "\u{feff}{\"id\":1,\"result\":\"a text that is far too long\"}",
            &["Some(Response) 1"],
        );
    }

    #[test]
    fn a_line_that_never_ends_is_reported_at_once() {
        let mut framer = Framer::new(20);
        let frame = framer.next(&mut &br#"{"id":7,"method":"m","params":"aaaaaaaa"#[..]);
        assert!(matches!(frame, Some(Frame::TooLarge(found)) if found.id == Some(7.into())));
        assert_eq!((framer.next(&mut &[b'a'; 99][..]), framer.held()), (None, 0));
        check(&"x".repeat(99), &["None "]);
    }
}
