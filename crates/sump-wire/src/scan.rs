//! Checks JSON and finds where its values end, decoding nothing.
//!
//! It accepts exactly what serde_json does, whose way of skipping a value would be half of all that
//! a call costs. It can stop where the text ends, and go on when more has arrived.

use std::ops::Range;

/// How nearly every message begins.
const USUAL_START: &[u8] = br#"{"jsonrpc":"2.0","#;

/// Where a member of an object lies in the text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Member {
    /// With its quotes.
    pub key: Range<usize>,
    pub key_has_escapes: bool,
    pub value: Range<usize>,
}

/// Whose member it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Level {
    /// That of the object that is scanned.
    Outer,
    /// That of an object which is the value of an outer member.
    Inner,
}

/// Shows `visit` each member. `None` unless `json` is one valid object.
pub fn members(json: &str, mut visit: impl FnMut(&Member)) -> Option<()> {
    let mut scan = Scan::default();
    scan.advance(json.as_bytes(), |level, member| {
        if level == Level::Outer {
            visit(member);
        }
    });
    scan.finish(json.as_bytes()).map(drop)
}

/// The check of one object.
#[derive(Clone, Default)]
pub struct Scan {
    /// All before this is valid.
    checked: usize,
    next: Next,
    closers: Closers,
    /// The outer and the inner member that were begun last.
    begun: [Member; 2],
    has_line_ends: bool,
}

/// What must come after the part that is checked.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Next {
    #[default]
    Object,
    /// A member of an object, or a value in an array.
    Item,
    RestOfString,
    CommaOrCloser,
    Nothing,
}

/// What a scan has seen beside the members.
pub struct Spacing {
    pub has_line_ends: bool,
}

impl Scan {
    /// The scan of a message that begins with `start`. It may not show the member `jsonrpc`.
    #[inline]
    pub fn of_message(start: &[u8]) -> Self {
        let mut scan = Self::default();
        if start.starts_with(USUAL_START) {
            scan.closers.push(b'}');
            scan.checked = USUAL_START.len();
            scan.next = Next::Item;
        }
        scan
    }

    pub fn checked_bytes(&self) -> usize {
        self.checked
    }

    /// Whether the object has closed.
    pub fn is_complete(&self) -> bool {
        self.next == Next::Nothing
    }

    /// Checks as much as it can, and shows `visit` each member once, when its value has ended.
    /// `json` is all the text so far.
    ///
    /// It stops before an item that is cut off or faulty, and the next call begins with that item
    /// again. Only a string value is taken in parts.
    #[inline]
    pub fn advance(&mut self, json: &[u8], mut visit: impl FnMut(Level, &Member)) {
        let mut cursor = Cursor { json, at: self.checked, has_line_ends: false };
        self.take_all(&mut cursor, &mut visit);
        self.has_line_ends |= cursor.has_line_ends;
    }

    /// `None` unless the object has closed, and only white space follows it in `json`.
    #[inline]
    pub fn finish(&self, json: &[u8]) -> Option<Spacing> {
        let mut cursor = Cursor { json, at: self.checked, has_line_ends: self.has_line_ends };
        let is_valid = self.is_complete() && cursor.peek().is_none();
        is_valid.then_some(Spacing { has_line_ends: cursor.has_line_ends })
    }

    #[inline(always)]
    fn take_all(
        &mut self,
        cursor: &mut Cursor<'_>,
        visit: &mut impl FnMut(Level, &Member),
    ) -> Option<()> {
        match self.next {
            Next::Object if cursor.peek()? == b'{' => self.take_opener(cursor, b'}')?,
            Next::Object | Next::Nothing => return None,
            Next::RestOfString => self.take_rest_of_string(cursor)?,
            Next::Item | Next::CommaOrCloser => {}
        }
        loop {
            while self.next == Next::Item {
                self.take_item(cursor)?;
            }
            if self.closers.depth == 0 {
                self.next = Next::Nothing;
                return Some(());
            }
            self.take_comma_or_closer(cursor, visit)?;
        }
    }

    #[inline(always)]
    fn reach(&mut self, at: usize, next: Next) {
        self.checked = at;
        self.next = next;
    }

    /// Takes a key, if one is due, and a plain value or the start of a nested one.
    #[inline(always)]
    fn take_item(&mut self, cursor: &mut Cursor<'_>) -> Option<()> {
        if self.closers.last() == b'}' {
            cursor.expect(b'"')?;
            let start = cursor.at - 1;
            let key_has_escapes = cursor.rest_of_string()?;
            let key = start..cursor.at;
            cursor.expect(b':')?;
            if let Some(member) = self.begun.get_mut(self.closers.depth - 1) {
                cursor.peek()?;
                *member = Member { key, key_has_escapes, value: cursor.at..cursor.at };
            }
        }
        match cursor.peek()? {
            b'"' => {
                cursor.at += 1;
                return self.take_rest_of_string(cursor);
            }
            b'{' => return self.take_opener(cursor, b'}'),
            b'[' => return self.take_opener(cursor, b']'),
            b't' => cursor.word(b"true")?,
            b'f' => cursor.word(b"false")?,
            b'n' => cursor.word(b"null")?,
            _ => cursor.number()?,
        }
        self.reach(cursor.at, Next::CommaOrCloser);
        Some(())
    }

    #[inline(always)]
    fn take_opener(&mut self, cursor: &mut Cursor<'_>, closer: u8) -> Option<()> {
        cursor.at += 1;
        if cursor.peek()? == closer {
            cursor.at += 1;
            self.reach(cursor.at, Next::CommaOrCloser);
        } else {
            self.closers.push(closer);
            self.reach(cursor.at, Next::Item);
        }
        Some(())
    }

    #[inline(always)]
    fn take_rest_of_string(&mut self, cursor: &mut Cursor<'_>) -> Option<()> {
        if cursor.rest_of_string().is_none() {
            self.reach(cursor.at, Next::RestOfString);
            return None;
        }
        self.reach(cursor.at, Next::CommaOrCloser);
        Some(())
    }

    #[inline(always)]
    fn take_comma_or_closer(
        &mut self,
        cursor: &mut Cursor<'_>,
        visit: &mut impl FnMut(Level, &Member),
    ) -> Option<()> {
        let (value_end, closer, depth) = (cursor.at, self.closers.last(), self.closers.depth);
        let next = match cursor.peek()? {
            b',' => Next::Item,
            byte if byte == closer => {
                self.closers.pop();
                Next::CommaOrCloser
            }
            _ => return None,
        };
        if let Some(member) = self.begun.get_mut(depth - 1).filter(|_| closer == b'}') {
            member.value.end = value_end;
            visit(if depth == 1 { Level::Outer } else { Level::Inner }, member);
        }
        cursor.at += 1;
        self.reach(cursor.at, next);
        Some(())
    }
}

/// What ends each open object and array, a bit for each. Recursion would let a peer overflow the
/// stack.
#[derive(Clone, Default)]
struct Closers {
    depth: usize,
    newest: u64,
    older: Vec<u64>,
}

impl Closers {
    #[inline(always)]
    fn push(&mut self, closer: u8) {
        if self.depth > 0 && self.depth.is_multiple_of(64) {
            self.older.push(self.newest);
        }
        self.depth += 1;
        self.newest = self.newest << 1 | u64::from(closer == b'}');
    }

    #[inline(always)]
    fn last(&self) -> u8 {
        if self.newest & 1 == 1 { b'}' } else { b']' }
    }

    #[inline(always)]
    fn pop(&mut self) {
        self.depth -= 1;
        self.newest >>= 1;
        if self.depth.is_multiple_of(64) {
            self.newest = self.older.pop().unwrap_or(0);
        }
    }
}

/// A place in the text. Its small steps are inlined, so that it stays in registers.
struct Cursor<'a> {
    json: &'a [u8],
    at: usize,
    has_line_ends: bool,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn rest(&self) -> &'a [u8] {
        self.json.get(self.at..).unwrap_or_default()
    }

    /// The next byte that is not white space.
    #[inline(always)]
    fn peek(&mut self) -> Option<u8> {
        loop {
            let byte = *self.json.get(self.at)?;
            if byte > b' ' {
                return Some(byte);
            }
            std::hint::cold_path();
            match byte {
                b' ' | b'\t' => {}
                b'\n' | b'\r' => self.has_line_ends = true,
                _ => return Some(byte),
            }
            self.at += 1;
        }
    }

    #[inline(always)]
    fn expect(&mut self, token: u8) -> Option<()> {
        (self.json.get(self.at) == Some(&token) || self.peek()? == token).then(|| self.at += 1)
    }

    #[inline(always)]
    fn word(&mut self, word: &[u8]) -> Option<()> {
        self.rest().starts_with(word).then(|| self.at += word.len())
    }

    /// Takes the next byte if it is one of these. `None` at the end of the text, where a number may
    /// yet go on.
    #[inline(always)]
    fn one_of<const N: usize>(&mut self, bytes: &[u8; N]) -> Option<bool> {
        let next = *self.json.get(self.at)?;
        let is_one = bytes.contains(&next);
        self.at += usize::from(is_one);
        Some(is_one)
    }

    #[inline(always)]
    fn digits(&mut self) -> Option<()> {
        let start = self.at;
        while self.json.get(self.at)?.is_ascii_digit() {
            self.at += 1;
        }
        (self.at > start).then_some(())
    }

    #[inline(always)]
    fn number(&mut self) -> Option<()> {
        self.one_of(b"-")?;
        if !self.one_of(b"0")? {
            self.digits()?;
        }
        if self.one_of(b".")? {
            self.digits()?;
        }
        if self.one_of(b"eE")? {
            self.one_of(b"+-")?;
            self.digits()?;
        }
        Some(())
    }

    /// Takes a string up to its closing quote, and says whether it has escapes. If it cannot, it
    /// stops after the last whole character or escape.
    #[inline(always)]
    fn rest_of_string(&mut self) -> Option<bool> {
        let mut has_escapes = false;
        loop {
            self.at += plain_text(self.rest());
            match *self.json.get(self.at)? {
                b'"' => {
                    self.at += 1;
                    return Some(has_escapes);
                }
                b'\\' => {
                    self.at += escape_length(self.rest())?;
                    has_escapes = true;
                }
                _ => return None,
            }
        }
    }
}

#[inline]
fn escape_length(text: &[u8]) -> Option<usize> {
    match text {
        [_, b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => Some(2),
        [_, b'u', hex @ ..] if hex.get(..4)?.iter().all(u8::is_ascii_hexdigit) => Some(6),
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
/// within a block, the compiler uses vector instructions, unless it is told to optimize for size.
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

    /// The members that a scan shows, and its verdict, if the text grows to each of `lengths`.
    fn scan_growing(
        mut scan: Scan,
        json: &str,
        lengths: impl Iterator<Item = usize>,
    ) -> (Vec<(Level, Member)>, Option<bool>) {
        let (json, mut shown) = (json.as_bytes(), Vec::new());
        for length in lengths.chain([json.len()]) {
            scan.advance(&json[..length], |level, member| shown.push((level, member.clone())));
        }
        (shown, scan.finish(json).map(|spacing| spacing.has_line_ends))
    }

    #[test]
    fn whatever_is_done_to_an_object_and_however_it_is_cut_the_verdict_is_that_of_serde_json() {
        const WHOLE: &str = r#" {"a":[0,-1.50e+3,2E9,true,false,null,[ ],{},[{"b" : {"c":""}}]],
            "é\"\\\/\b\f\n\r\t\ud800\u00E9":"a text that is longer than a word", "":-0,
            "d":{"e":123, "f":"\u00e9\n", "g":{"h":[]}} } "#;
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
            let whole = scan_growing(Scan::default(), &json, std::iter::empty());
            assert_eq!(whole.1.is_some(), expected, "{json:?}");
            for part in whole.0.iter().flat_map(|(_, it)| [it.key.clone(), it.value.clone()]) {
                let part = &json[part];
                assert!(serde_json::from_str(part).is_ok_and(|it: &RawValue| it.get() == part));
            }
            let step = random.usize(1..9);
            let cuts = (0..json.len()).filter(|_| random.usize(..step) == 0);
            assert_eq!(scan_growing(Scan::default(), &json, cuts), whole, "{json:?}");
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
            let expected = members(&json, |_| {}).map(|()| json.contains(['\n', '\r']));
            let scan = Scan::of_message(json.as_bytes());
            assert_eq!(scan_growing(scan, &json, std::iter::empty()).1, expected);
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
        assert!(members(&format!("{open}{close}"), |_| {}).is_some());
        for at in 0..close.len() {
            let mut wrong = close.clone();
            wrong.replace_range(at..=at, if at % 3 == 2 { "]" } else { "}" });
            assert!(members(&format!("{open}{wrong}"), |_| {}).is_none(), "{at}");
        }
    }

    #[test]
    fn nesting_has_no_limit() {
        let (deep, mut found) = ("[".repeat(1 << 20) + &"]".repeat(1 << 20), 0);
        members(&format!(r#"{{"a":{deep}}}"#), |member| found = member.value.len()).unwrap();
        assert_eq!(found, deep.len());
    }
}
