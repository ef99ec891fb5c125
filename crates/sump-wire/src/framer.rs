//! Cuts a stream into lines, and never holds more than one line of the allowed size.

use std::ops::Range;

use crate::line::Line;
use crate::skim::{Envelope, Skim};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Frame {
    /// A line that is not blank, without its end.
    Line(Line),
    /// A line past the limit, reported as soon as its id is known. The rest of it is skipped.
    TooLarge(Envelope),
}

enum State {
    Keeping(Line),
    Skimming(Box<Skim>),
    Skipping,
}

pub struct Framer {
    max_bytes: usize,
    state: State,
    /// The size of the unfinished line as it was read.
    line_bytes: usize,
}

impl Framer {
    pub fn new(max_bytes: usize) -> Self {
        Self { max_bytes, state: State::Keeping(Line::default()), line_bytes: 0 }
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
            let is_whole_line =
                end.is_some() && self.line_bytes == 0 && piece.len() <= self.max_bytes;
            let frame = match self.state {
                State::Keeping(_) if is_whole_line => frame_of(piece.into()),
                _ => self.take(piece, end.is_some()),
            };
            if frame.is_some() {
                return frame;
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
            State::Keeping(_) => self.line_bytes,
            State::Skimming(_) | State::Skipping => 0,
        }
    }

    /// The addresses of the room that a long unfinished line has been given, and has not filled yet.
    pub fn room_of_long_line(&self) -> Option<Range<usize>> {
        match &self.state {
            State::Keeping(line) => line.reserved_room(),
            State::Skimming(_) | State::Skipping => None,
        }
    }

    /// Lets go of the unfinished line, and treats it as too large. The frame comes now if the line
    /// has shown its id already, and otherwise later.
    pub fn give_up(&mut self) -> Option<Frame> {
        self.start_skimming();
        self.take(&[], false)
    }

    fn start_skimming(&mut self) {
        if let State::Keeping(line) = &mut self.state {
            let mut skim = Box::<Skim>::default();
            skim.push(&std::mem::take(line).into_bytes());
            self.state = State::Skimming(skim);
        }
    }

    fn take(&mut self, piece: &[u8], ends_line: bool) -> Option<Frame> {
        if self.held() + piece.len() > self.max_bytes {
            self.start_skimming();
        }
        let frame = match &mut self.state {
            State::Keeping(line) => {
                line.push(piece);
                self.line_bytes += piece.len();
                ends_line.then(|| frame_of(std::mem::take(line))).flatten()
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
            self.state = State::Keeping(Line::default());
            self.line_bytes = 0;
        }
        frame
    }
}

#[inline]
fn frame_of(mut line: Line) -> Option<Frame> {
    line.trim();
    (!line.is_empty()).then_some(Frame::Line(line))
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
