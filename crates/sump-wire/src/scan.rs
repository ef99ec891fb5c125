//! Checks JSON and finds where its values end, decoding nothing.
//!
//! It accepts exactly what serde_json does, whose way of skipping a value would be half of all that
//! a call costs.

/// A key as JSON.
#[derive(Clone, Copy)]
pub struct Key<'a> {
    pub json: &'a str,
    pub has_escapes: bool,
}

/// How nearly every message begins.
const USUAL_START: &[u8] = br#"{"jsonrpc":"2.0","#;

/// What a scan has seen beside the members.
pub struct Spacing {
    pub has_line_ends: bool,
}

/// Shows `visit` each key, and the JSON of its value. `None` unless `json` is one valid object.
pub fn members<'a>(json: &'a str, visit: impl FnMut(Key<'a>, &'a str)) -> Option<()> {
    members_after(json, b"", visit).map(drop)
}

/// The same for a whole message, whose member `jsonrpc` may not be shown.
pub fn message_members<'a>(json: &'a str, visit: impl FnMut(Key<'a>, &'a str)) -> Option<Spacing> {
    members_after(json, USUAL_START, visit)
}

/// `known` is empty, or a valid start up to a comma. If `json` begins so, that part is skipped.
#[inline(always)]
fn members_after<'a>(
    json: &'a str,
    known: &[u8],
    mut visit: impl FnMut(Key<'a>, &'a str),
) -> Option<Spacing> {
    let mut scan = Scan { rest: json.as_bytes(), has_line_ends: false };
    let since =
        |start: &[u8], scan: &Scan| &json[json.len() - start.len()..json.len() - scan.rest.len()];
    let mut more = true;
    if let Some(rest) = scan.rest.strip_prefix(known).filter(|_| !known.is_empty()) {
        scan.rest = rest;
    } else {
        scan.expect(b'{')?;
        more = !scan.take(b'}');
    }
    while more {
        scan.peek()?;
        let start = scan.rest;
        let has_escapes = scan.string()?;
        let key = Key { json: since(start, &scan), has_escapes };
        scan.expect(b':')?;
        let (first, start) = (scan.peek()?, scan.rest);
        match first {
            b'{' | b'[' => scan = scan.past_nested()?,
            _ => scan.scalar(first)?,
        }
        visit(key, since(start, &scan));
        more = scan.goes_on(b'}')?;
    }
    scan.peek().is_none().then_some(Spacing { has_line_ends: scan.has_line_ends })
}

/// What ends each open object and array, a bit for each. Recursion would let a peer overflow the
/// stack.
#[derive(Default)]
struct Closers {
    depth: usize,
    newest: u64,
    older: Vec<u64>,
}

impl Closers {
    fn push(&mut self, closer: u8) {
        if self.depth > 0 && self.depth.is_multiple_of(64) {
            self.older.push(self.newest);
        }
        (self.depth, self.newest) = (self.depth + 1, self.newest << 1 | u64::from(closer == b'}'));
    }

    fn last(&self) -> Option<u8> {
        (self.depth > 0).then_some(if self.newest & 1 == 1 { b'}' } else { b']' })
    }

    fn pop(&mut self) {
        (self.depth, self.newest) = (self.depth - 1, self.newest >> 1);
        if self.depth.is_multiple_of(64) {
            self.newest = self.older.pop().unwrap_or(0);
        }
    }
}

/// Its small steps are inlined, so that the place in the text stays in registers.
struct Scan<'a> {
    rest: &'a [u8],
    has_line_ends: bool,
}

impl Scan<'_> {
    /// The next byte that is not white space.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            match self.rest {
                [byte @ b'!'..=u8::MAX, ..] => return Some(*byte),
                [b' ' | b'\t', rest @ ..] => self.rest = rest,
                [b'\n' | b'\r', rest @ ..] => {
                    self.rest = rest;
                    self.has_line_ends = true;
                }
                rest => return rest.first().copied(),
            }
        }
    }

    #[inline(always)]
    fn take(&mut self, token: u8) -> bool {
        self.peek() == Some(token) && self.one_of(&[token])
    }

    #[inline(always)]
    fn expect(&mut self, token: u8) -> Option<()> {
        self.take(token).then_some(())
    }

    /// Takes what follows an item: a comma, or else `closer`.
    #[inline(always)]
    fn goes_on(&mut self, closer: u8) -> Option<bool> {
        if self.take(b',') { Some(true) } else { self.expect(closer).map(|()| false) }
    }

    fn past_nested(mut self) -> Option<Self> {
        let mut closers = Closers::default();
        loop {
            if !self.opens(&mut closers)? {
                while let Some(closer) = closers.last()
                    && !self.goes_on(closer)?
                {
                    closers.pop();
                }
            }
            match closers.last() {
                None => return Some(self),
                Some(b'}') => self.string().and_then(|_| self.expect(b':'))?,
                Some(_) => {}
            }
        }
    }

    /// Takes a value whole, or else opens it and says so, if it has items.
    #[inline(always)]
    fn opens(&mut self, closers: &mut Closers) -> Option<bool> {
        match self.peek()? {
            opener @ (b'{' | b'[') => {
                self.rest = &self.rest[1..];
                let closer = if opener == b'{' { b'}' } else { b']' };
                let has_items = !self.take(closer);
                if has_items {
                    closers.push(closer);
                }
                Some(has_items)
            }
            first => self.scalar(first).map(|()| false),
        }
    }

    #[inline(always)]
    fn scalar(&mut self, first: u8) -> Option<()> {
        match first {
            b'"' => _ = self.string()?,
            b't' => self.rest = self.rest.strip_prefix(b"true")?,
            b'f' => self.rest = self.rest.strip_prefix(b"false")?,
            b'n' => self.rest = self.rest.strip_prefix(b"null")?,
            _ => self.number()?,
        }
        Some(())
    }

    #[inline(always)]
    fn one_of(&mut self, bytes: &[u8]) -> bool {
        let found = self.rest.split_first().filter(|(byte, _)| bytes.iter().any(|it| it == *byte));
        found.map(|(_, rest)| self.rest = rest).is_some()
    }

    #[inline(always)]
    fn digits(&mut self) -> Option<()> {
        let count = self.rest.iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then(|| self.rest = &self.rest[count..])
    }

    #[inline(always)]
    fn number(&mut self) -> Option<()> {
        self.one_of(b"-");
        if !self.one_of(b"0") {
            self.digits()?;
        }
        if self.one_of(b".") {
            self.digits()?;
        }
        if self.one_of(b"eE") {
            self.one_of(b"+-");
            self.digits()?;
        }
        Some(())
    }

    /// Takes a string, and says whether it has escapes.
    #[inline(always)]
    fn string(&mut self) -> Option<bool> {
        self.expect(b'"')?;
        let mut has_escapes = false;
        loop {
            match &self.rest[plain_text(self.rest)..] {
                [b'"', rest @ ..] => {
                    self.rest = rest;
                    return Some(has_escapes);
                }
                [b'\\', escape @ ..] => (self.rest, has_escapes) = (past_escape(escape)?, true),
                _ => return None,
            }
        }
    }
}

fn past_escape(escape: &[u8]) -> Option<&[u8]> {
    match escape {
        [b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', rest @ ..] => Some(rest),
        [b'u', hex @ ..] if hex.get(..4)?.iter().all(u8::is_ascii_hexdigit) => Some(&hex[4..]),
        _ => None,
    }
}

/// Most strings end within this. The rest of a longer one is searched with vector instructions.
const SHORT_BYTES: usize = 64;

const EACH_BYTE: u64 = u64::MAX / 255;
const TOP_BITS: u64 = EACH_BYTE << 7;

/// Sets the top bit of the first byte that is less than `limit`, and of none before it.
#[inline(always)]
fn below(word: u64, limit: u64) -> u64 {
    word.wrapping_sub(EACH_BYTE * limit) & !word
}

/// How many bytes come before a quote, a backslash or a control character.
#[inline(always)]
pub fn plain_text(text: &[u8]) -> usize {
    let mut count = 0;
    while let Some(word) = text[count..].first_chunk() {
        let word = u64::from_le_bytes(*word);
        // Flipping its second bit makes a quote 32, and leaves control characters below that.
        let ends = below(word ^ (EACH_BYTE * 2), 33) | below(word ^ (EACH_BYTE * 0x5c), 1);
        match ends & TOP_BITS {
            0 => count += 8,
            ends => return count + ends.trailing_zeros() as usize / 8,
        }
        if count == SHORT_BYTES {
            count += plain_blocks(&text[count..]);
        }
    }
    count + text[count..].iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..32)).count()
}

/// The same in whole blocks, so that a long string is read from memory only once. With no branch
/// within a block, the compiler uses vector instructions.
#[inline(never)]
fn plain_blocks(text: &[u8]) -> usize {
    const BLOCK_BYTES: usize = 64;
    let is_plain = |block: &&[u8; BLOCK_BYTES]| {
        !block.iter().fold(false, |ends, byte| ends | ((byte ^ 2) < 33) | (*byte == b'\\'))
    };
    text.as_chunks().0.iter().take_while(is_plain).count() * BLOCK_BYTES
}

#[cfg(test)]
mod tests {
    use serde_json::value::RawValue;

    use super::*;

    #[test]
    fn whatever_is_done_to_an_object_the_verdict_is_that_of_serde_json() {
        const WHOLE: &str = r#" {"a":[0,-1.50e+3,2E9,true,false,null,[ ],{},[{"b" : {"c":""}}]],
            "é\"\\\/\b\f\n\r\t\ud800\u00E9":"a text that is longer than a word", "":-0 } "#;
        let pieces: Vec<char> = "{}[]\",:\\/u01-+.eEnt !#\t\n\0\x0c\x1f\x7fé¢".chars().collect();
        let (mut random, mut valid) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..5000 {
            let mut letters: Vec<char> = WHOLE.chars().collect();
            for _ in 0..random.u8(..3) {
                let at = random.usize(..=letters.len());
                let end = (at + [0, 1, 1, 2, 5, 200][random.usize(..6)]).min(letters.len());
                letters.splice(at..end, random.choice(&pieces).copied().filter(|_| random.bool()));
            }
            let json: String = letters.into_iter().collect();
            let is_object = |value: &RawValue| value.get().starts_with('{');
            let expected = serde_json::from_str(&json).is_ok_and(is_object);
            let is_whole =
                |part| serde_json::from_str(part).is_ok_and(|it: &RawValue| it.get() == part);
            let found = members(&json, |key, value| assert!(is_whole(key.json) && is_whole(value)));
            assert_eq!(found.is_some(), expected, "{json:?}");
            valid += usize::from(expected);
        }
        assert!((1000..4000).contains(&valid), "{valid}");
    }

    #[test]
    fn the_usual_start_of_a_message_changes_no_verdict() {
        for rest in
            ["}", " }", "", ",", r#""id":1}"#, r#" "a":[1,2]} "#, "\"a\":[1,\r2]}", "\n\"a\":1}"]
        {
            let json = format!(r#"{{"jsonrpc":"2.0",{rest}"#);
            let expected = members(&json, |_, _| {}).map(|()| json.contains(['\n', '\r']));
            assert_eq!(message_members(&json, |_, _| {}).map(|it| it.has_line_ends), expected);
        }
    }

    #[test]
    fn plain_text_ends_at_the_right_byte_wherever_that_is() {
        for (at, byte) in (0..200).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
            let mut text = [b'x'; 203];
            text[at] = byte;
            let ends = matches!(byte, b'"' | b'\\' | 0..32);
            assert_eq!(plain_text(&text), if ends { at } else { text.len() }, "{byte}");
        }
    }

    #[test]
    fn deep_brackets_must_match() {
        let (open, close) = (r#"{"a":[["#.repeat(50), "]]}".repeat(50));
        assert!(members(&format!("{open}{close}"), |_, _| {}).is_some());
        for at in 0..close.len() {
            let mut wrong = close.clone();
            wrong.replace_range(at..=at, if at % 3 == 2 { "]" } else { "}" });
            assert!(members(&format!("{open}{wrong}"), |_, _| {}).is_none(), "{at}");
        }
    }

    #[test]
    fn nesting_has_no_limit() {
        let (deep, mut found) = ("[".repeat(1 << 20) + &"]".repeat(1 << 20), 0);
        members(&format!(r#"{{"a":{deep}}}"#), |_, value| found = value.len()).unwrap();
        assert_eq!(found, deep.len());
    }
}
