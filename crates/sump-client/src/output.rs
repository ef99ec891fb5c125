//! What was read from a server's stdout and is not yet delivered. It is given out line by line, so
//! that the driver can stop after any of them.

use std::pin::Pin;
use std::sync::mpsc::sync_channel;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use sump_core::stdout::{Decoded, decode};
use sump_core::supervisor::{Event, Unreadable};
use sump_wire::{Frame, Framer, SplitMessage};
use tokio::sync::oneshot;

use crate::sys::memory::prefer_huge_pages;
use crate::sys::thread::small_thread;

/// A long line that is broken, or not UTF-8, must be read again. From this size on that can take
/// milliseconds, so it gets a thread.
const PARSE_APART_BYTES: usize = 1 << 20;

/// A shorter unfinished line costs no more than the pipe itself. It is never paused or given up.
pub const LONG_LINE_BYTES: usize = 64 * 1024;

/// A long line makes headway each time it has grown by this much.
const HEADWAY_BYTES: usize = 256 * 1024;

pub struct Output {
    max_message: usize,
    framer: Framer,
    /// The bytes from `framed` on have not been through the framer yet.
    buffer: Vec<u8>,
    framed: usize,
    /// A line that is being parsed on another thread, and its size.
    parsing: Option<(oneshot::Receiver<Decoded>, usize)>,
    split_message: SplitMessage,
    /// When the long unfinished line last made headway, and its size then.
    headway: Option<(Instant, usize)>,
    /// The line that the framer will report as too large was given up instead.
    gave_up: bool,
    /// Whether long lines get huge pages, and whether the unfinished one has them.
    wants_huge_pages: bool,
    has_huge_pages: bool,
}

impl Output {
    /// Huge pages make a long line much quicker. But getting one may take milliseconds, and the last
    /// is partly unused, so they are only for a server that shares no thread and no budget.
    pub fn new(max_message: usize, wants_huge_pages: bool) -> Self {
        Self {
            max_message,
            framer: Framer::new(max_message),
            buffer: Vec::new(),
            framed: 0,
            parsing: None,
            split_message: SplitMessage::default(),
            headway: None,
            gave_up: false,
            wants_huge_pages,
            has_huge_pages: false,
        }
    }

    /// Reads go onto the end of this.
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.buffer
    }

    /// Ends the last line of a stream that has closed.
    pub fn end_line(&mut self) {
        self.buffer.push(b'\n');
    }

    /// Frees the buffer while there is no process.
    pub fn shrink(&mut self) {
        self.buffer.shrink_to_fit();
    }

    pub fn unfinished_bytes(&self) -> usize {
        self.framer.held()
    }

    pub fn held_bytes(&self) -> usize {
        let parsing = self.parsing.as_ref().map_or(0, |(_, size)| *size);
        self.framer.held() + (self.buffer.len() - self.framed) + parsing
    }

    pub fn is_parsing(&self) -> bool {
        self.parsing.is_some()
    }

    /// The next line. `None` once all that was read is used up.
    pub fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Option<Decoded>> {
        loop {
            if let Some((parsed, _)) = &mut self.parsing {
                let parsed = ready!(Pin::new(parsed).poll(cx));
                self.parsing = None;
                if let Ok(decoded) = parsed {
                    return Poll::Ready(Some(decoded));
                }
            }
            let mut rest = &self.buffer[self.framed..];
            let Some(frame) = self.framer.next(&mut rest) else {
                self.buffer.clear();
                self.framed = 0;
                self.ask_for_huge_pages();
                return Poll::Ready(None);
            };
            self.framed = self.buffer.len() - rest.len();
            self.headway = None;
            self.has_huge_pages = false;
            if let Some(decoded) = self.decode(frame) {
                return Poll::Ready(Some(decoded));
            }
        }
    }

    fn ask_for_huge_pages(&mut self) {
        if self.wants_huge_pages
            && !self.has_huge_pages
            && let Some(room) = self.framer.room_of_long_line()
        {
            prefer_huge_pages(room);
            self.has_huge_pages = true;
        }
    }

    /// `None` if the frame has gone to another thread.
    fn decode(&mut self, frame: Frame) -> Option<Decoded> {
        let max_message = self.max_message;
        match frame {
            Frame::TooLarge(envelope) if std::mem::take(&mut self.gave_up) => {
                let problem = "the line was left unfinished for too long".into();
                let unreadable = Unreadable { envelope, problem, may_be_quoted: false };
                Some(Decoded::Event(Event::Unreadable(Box::new(unreadable))))
            }
            Frame::Line(ref line) if line.len() >= PARSE_APART_BYTES && !line.is_checked() => {
                let ((to_thread, given), (sender, parsed)) = (sync_channel(1), oneshot::channel());
                let parse =
                    move || given.recv().map(|it| drop(sender.send(decode(it, max_message))));
                if small_thread("sump-parse").spawn(parse).is_err() {
                    return Some(decode(frame, max_message));
                }
                self.parsing = Some((parsed, line.len()));
                let _ = to_thread.send(frame);
                None
            }
            frame => {
                let mut decoded = decode(frame, max_message);
                if let Decoded::Stray(line, events) = &mut decoded
                    && line.len() < PARSE_APART_BYTES
                    && let Some(envelope) = self.split_message.push(line)
                {
                    let problem = "it is spread over several lines".into();
                    let unreadable = Unreadable { envelope, problem, may_be_quoted: true };
                    events.push(Event::Unreadable(Box::new(unreadable)));
                }
                Some(decoded)
            }
        }
    }

    /// Takes note of how the unfinished line has grown.
    pub fn note_headway(&mut self, now: Instant) {
        let held = self.framer.held();
        if held < LONG_LINE_BYTES {
            self.headway = None;
        } else if self.headway.is_none_or(|(_, size)| held >= size + HEADWAY_BYTES) {
            self.headway = Some((now, held));
        }
    }

    /// If there is a long unfinished line, when it last made headway.
    pub fn stalled_since(&self) -> Option<Instant> {
        self.headway.map(|(since, _)| since)
    }

    /// Lets go of the unfinished line, and skips the rest of it. If the line has not shown its id
    /// yet, its event comes later.
    pub fn give_up_line(&mut self) -> Option<Decoded> {
        self.headway = None;
        self.gave_up = true;
        let frame = self.framer.give_up()?;
        self.decode(frame)
    }
}
