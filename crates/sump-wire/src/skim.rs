//! Finds the id in a line that cannot be parsed, being too long to keep, or broken.

use memchr::memmem;

use crate::{Id, Kind};

/// No sane key or id is longer.
const LONGEST_TOKEN_BYTES: usize = 1024;

/// As many as a batch may hold. It bounds the work that one broken line can cause.
const MAX_OBJECTS_IN_A_LINE: usize = 1024;

/// What the top level of a line shows of the message it holds.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Envelope {
    pub id: Option<Id>,
    has_method: bool,
    has_outcome: bool,
    has_version: bool,
}

impl Envelope {
    /// What a whole line shows.
    pub fn of(line: &[u8]) -> Self {
        let mut skim = Skim::default();
        skim.push(line);
        skim.envelope
    }

    /// The objects in a broken line that look like messages. Other text may stand before, between
    /// and after them, as when a `print` without a line end comes before a reply.
    pub fn all_in(mut line: &[u8]) -> impl Iterator<Item = Self> {
        let objects = std::iter::from_fn(move || {
            line = &line[memchr::memchr(b'{', line)?..];
            let mut skim = Skim::default();
            line = skim.push_until(line, |skim| skim.over);
            // A line that breaks off after its id has no comma or brace to end that value.
            skim.end_value();
            Some(skim.envelope)
        });
        objects.take(MAX_OBJECTS_IN_A_LINE).filter(|envelope| envelope.kind().is_some())
    }

    /// The reply in a line whose quotes or braces cannot be followed, or that is written in another
    /// language's notation. Its id must be a number, and stand first, last or beside `jsonrpc`.
    pub fn of_garbled_reply(line: &[u8]) -> Option<Self> {
        let has = |text: &[u8], part: &str| memmem::find(text, part.as_bytes()).is_some();
        memmem::find(line, b"jsonrpc")?;
        let bare: Vec<u8> = line.iter().copied().filter(|byte| !b"\"'\\ ".contains(byte)).collect();
        // An earlier message may have been cut off.
        let start = memmem::rfind(&bare, b"{jsonrpc:2.0,").filter(|_| has(line, r#"{"jsonrpc""#));
        let bare = &bare[start.unwrap_or(0)..];
        let has_outcome =
            ["{result:", ",result:", "{error:", ",error:"].iter().any(|key| has(bare, key));
        // Text before it, or a method, is more likely to belong to a line of a log.
        if !bare.starts_with(b"{")
            || !has_outcome
            || has(bare, "method:")
            || !has(bare, "jsonrpc:2.0")
        {
            return None;
        }
        let id = memmem::find_iter(bare, b"id:").find_map(|at| {
            let (before, value) = (&bare[..at], &bare[at + "id:".len()..]);
            let (digits, after) =
                value.split_at(value.iter().take_while(|it| it.is_ascii_digit()).count());
            let is_the_replys = before == b"{"
                || before.ends_with(b"jsonrpc:2.0,")
                || after.starts_with(b",jsonrpc:2.0")
                || (after == b"}" && before.ends_with(b","));
            str::from_utf8(digits).ok().filter(|_| is_the_replys)?.parse::<u64>().ok()
        })?;
        Some(Self::of_reply(id.into()))
    }

    pub fn of_reply(id: Id) -> Self {
        Self { id: Some(id), has_outcome: true, ..Self::default() }
    }

    /// `None` if the line does not look like a message.
    pub fn kind(&self) -> Option<Kind> {
        match (self.has_method, self.has_outcome || self.has_version, &self.id) {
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

/// Finds a message that is spread over several lines, because it is pretty-printed or has a line
/// end inside a string.
#[derive(Default)]
pub struct SplitMessage {
    /// The object that earlier lines have left open.
    open: Option<Box<Skim>>,
}

impl SplitMessage {
    /// Takes the next line that is no message. Gives the envelope of a message that began in an
    /// earlier line, once that is known. An object without the member `jsonrpc` is taken for data.
    pub fn push(&mut self, line: &[u8]) -> Option<Envelope> {
        let continued = self.open.take().filter(|_| !line.starts_with(b"{"));
        let is_first_line = continued.is_none();
        if is_first_line && !line.trim_ascii_start().starts_with(b"{") {
            return None;
        }
        let mut skim = continued.unwrap_or_default();
        let is_done = |skim: &Skim| skim.over || (skim.is_settled() && skim.envelope.has_version);
        skim.push_until(line, is_done);
        if !is_done(&skim) {
            self.open = Some(skim);
            return None;
        }
        (!is_first_line && skim.envelope.has_version).then_some(skim.envelope)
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
        self.over
            || (self.envelope.id.is_some()
                && (self.envelope.has_method || self.envelope.has_outcome))
    }

    pub fn push(&mut self, chunk: &[u8]) {
        self.push_until(chunk, Self::is_settled);
    }

    /// Takes bytes until `is_done`, and gives those that are left.
    fn push_until<'a>(&mut self, mut chunk: &'a [u8], is_done: impl Fn(&Self) -> bool) -> &'a [u8] {
        while !is_done(self) {
            if self.in_string && !self.escaped {
                let plain = memchr::memchr2(b'"', b'\\', chunk).unwrap_or(chunk.len());
                self.keep(&chunk[..plain]);
                chunk = &chunk[plain..];
            }
            let Some((&byte, rest)) = chunk.split_first() else { break };
            chunk = rest;
            self.step(byte);
        }
        chunk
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
        self.envelope.has_version |= key == "jsonrpc";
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_message_that_takes_several_lines_is_a_split_one() {
        for (text, expected) in [
            ("{\n\"id\": 1,\n\"jsonrpc\": \"2.0\",\n\"result\": [\n1\n]\n}", vec![1]),
            (" {\n\"result\": 1, \"jsonrpc\": \"2.0\", \"id\": 2\n}\n}", vec![2]),
            ("{\n\"id\": 3,\n\"result\": \"a row of data\"\n}", vec![]),
            ("{\"jsonrpc\": \"2.0\", \"id\": 4, \"result\": NaN}\nhello", vec![]),
            ("sending {\n\"jsonrpc\": \"2.0\", \"id\": 5, \"result\": 1\n}", vec![]),
        ] {
            let mut split = SplitMessage::default();
            let found = text.lines().filter_map(|line| split.push(line.as_bytes())?.id?.number());
            assert_eq!(found.collect::<Vec<_>>(), expected, "{text}");
        }
    }
}
