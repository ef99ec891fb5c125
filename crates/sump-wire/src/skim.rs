//! Finds the id in a line that cannot be parsed, being too long to keep, or broken.

use crate::{Id, Kind};

/// No sane key or id is longer.
const LONGEST_TOKEN_BYTES: usize = 1024;

/// What the top level of a line shows of the message it holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Envelope {
    pub id: Option<Id>,
    has_method: bool,
    has_outcome: bool,
}

impl Envelope {
    pub(crate) fn of(line: &[u8]) -> Self {
        let mut skim = Skim::default();
        skim.push(line);
        skim.envelope
    }

    /// `None` if the line does not look like a message.
    pub fn kind(&self) -> Option<Kind> {
        match (self.has_method, self.has_outcome, &self.id) {
            (true, _, Some(_)) => Some(Kind::Request),
            (true, _, None) => Some(Kind::Notification),
            (false, true, Some(_)) => Some(Kind::Response),
            (false, _, _) => None,
        }
    }

    pub fn request_id(self) -> Option<Id> {
        self.id.filter(|_| self.has_method)
    }
}

/// Follows strings and nesting through any number of chunks, in constant memory.
#[derive(Default)]
pub(crate) struct Skim {
    pub envelope: Envelope,
    depth: usize,
    in_string: bool,
    escaped: bool,
    /// The top-level key or value so far.
    token: Vec<u8>,
    key_is_id: bool,
    /// The top-level object has closed, or there is none.
    over: bool,
}

impl Skim {
    /// Whether the rest of the line can add nothing.
    pub fn is_settled(&self) -> bool {
        self.over || (self.envelope.id.is_some() && self.envelope.kind().is_some())
    }

    pub fn push(&mut self, mut chunk: &[u8]) {
        while !self.is_settled() {
            if self.in_string && !self.escaped {
                let plain = memchr::memchr2(b'"', b'\\', chunk).unwrap_or(chunk.len());
                self.keep(&chunk[..plain]);
                chunk = &chunk[plain..];
            }
            let Some((&byte, rest)) = chunk.split_first() else { return };
            chunk = rest;
            self.step(byte);
        }
    }

    fn step(&mut self, byte: u8) {
        if self.in_string {
            self.in_string = self.escaped || byte != b'"';
            self.escaped = !self.escaped && byte == b'\\';
            return self.keep(&[byte]);
        }
        match (byte, self.depth) {
            (b' ' | b'\t' | b'\r' | b'\n', _) => {}
            (b'{', 0) | (b'{' | b'[', 1..) => self.depth += 1,
            // An invisible character may come before the object.
            (0x80.., 0) => {}
            (_, 0) => self.over = true,
            (b':', 1) => self.end_key(),
            (b',', 1) => self.end_value(),
            (b'}' | b']', 1) => {
                self.end_value();
                self.over = true;
            }
            (b'}' | b']', _) => self.depth -= 1,
            _ => {
                self.in_string = byte == b'"';
                self.keep(&[byte]);
            }
        }
    }

    fn keep(&mut self, bytes: &[u8]) {
        if self.depth == 1 {
            let room = LONGEST_TOKEN_BYTES - self.token.len();
            self.token.extend_from_slice(&bytes[..bytes.len().min(room)]);
        }
    }

    fn end_key(&mut self) {
        let key = str::from_utf8(&self.token).ok().and_then(crate::raw::string).unwrap_or_default();
        self.key_is_id = key == "id";
        self.envelope.has_method |= key == "method";
        self.envelope.has_outcome |= key == "result" || key == "error";
        self.token.clear();
    }

    fn end_value(&mut self) {
        if std::mem::take(&mut self.key_is_id) && self.token.len() < LONGEST_TOKEN_BYTES {
            let json = serde_json::from_slice::<&serde_json::value::RawValue>(&self.token);
            self.envelope.id = json.ok().and_then(|json| Id::from_json(json.get()));
        }
        self.token.clear();
    }
}
