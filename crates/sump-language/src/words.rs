//! Splits text into words, without their case and accents.

use std::ops::Range;

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

pub const QUOTES: &[(char, char)] =
    &[('"', '"'), ('“', '”'), ('«', '»'), ('`', '`'), ('\'', '\''), ('‘', '’')];

#[derive(Clone, Debug, PartialEq)]
pub struct Word {
    /// In lower case and without accents. A number is in its shortest digits.
    pub text: String,
    pub span: Range<usize>,
    pub shape: Shape,
    /// Whether it is one name with the word before, as the `2` of `web-2` is.
    pub joined: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Plain,
    Number(f64),
    /// A path, an address or a quotation, which is taken as it was written.
    Literal,
    /// A time of day, such as `7:30`.
    Clock,
    /// A comma, or the end of a sentence.
    Pause,
    /// An example's `{parameter}`.
    Slot,
}

pub fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let bare: String = text.nfkd().filter(|c| !is_combining_mark(*c)).collect();
    bare.to_lowercase().replace('œ', "oe").replace('æ', "ae")
}

/// What a name is looked up by, so that `living_room`, "Living Room" and "livingroom" are one.
pub fn key<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let mut key = String::new();
    for word in words {
        // The numbers of `node 1 2` must not run together into those of `node 12`.
        if key.ends_with(|c: char| c.is_ascii_digit()) {
            key.push(' ');
        }
        key.push_str(word);
    }
    key
}

/// Puts spaces between the words of an identifier such as `getCurrentTime` or `files.read_all`.
pub fn spaced(identifier: &str) -> String {
    let mut text = String::with_capacity(identifier.len() + 4);
    let mut before = ' ';
    for c in identifier.chars() {
        if c.is_uppercase() && before.is_lowercase() {
            text.push(' ');
        }
        text.push(if c.is_alphanumeric() { c } else { ' ' });
        before = c;
    }
    text
}

pub fn first_sentence(text: &str) -> &str {
    let text = text.trim_end();
    let start = text.len() - text.trim_start().len();
    let ends = [". ", "\n"].into_iter().filter_map(|end| text[start..].find(end));
    &text[..ends.min().map_or(text.len(), |end| start + end)]
}

/// `decimal_comma` says whether `20,5` is a fraction. If not, `1,000` is a thousand.
pub fn split(text: &str, decimal_comma: bool) -> Vec<Word> {
    let mut splitter = Splitter { text, decimal_comma, words: Vec::new() };
    let mut at = 0;
    while let Some(start) = text[at..].find(|c: char| !c.is_whitespace()).map(|skip| at + skip) {
        at = splitter.quotation(start).unwrap_or_else(|| splitter.chunk(start));
    }
    splitter.words
}

struct Splitter<'a> {
    text: &'a str,
    decimal_comma: bool,
    words: Vec<Word>,
}

impl Splitter<'_> {
    fn push(&mut self, span: Range<usize>, shape: Shape) {
        let gap = self.words.last().filter(|last| last.shape != Shape::Pause);
        let gap = gap.map(|last| &self.text[last.span.end..span.start]);
        let is_word = self.text[span.clone()].starts_with(char::is_alphanumeric);
        let joined = is_word && matches!(gap, Some("" | "-" | "_"));
        let text = match shape {
            Shape::Number(number) => number.to_string(),
            Shape::Slot => self.text[span.start + 1..span.end - 1].trim().to_owned(),
            _ => fold(&self.text[span.clone()]),
        };
        self.words.push(Word { text, span, shape, joined });
    }

    /// Takes a quotation that begins at `start`, and returns where it ends.
    fn quotation(&mut self, start: usize) -> Option<usize> {
        let (open, close) = QUOTES.iter().find(|pair| self.text[start..].starts_with(pair.0))?;
        let from = start + open.len_utf8();
        let ends_word =
            |at: &usize| !self.text[at + close.len_utf8()..].starts_with(char::is_alphanumeric);
        let to = self.text[from..].match_indices(*close).map(|it| from + it.0).find(ends_word)?;
        let inner = &self.text[from..to];
        let from = to - inner.trim_start().len();
        self.push(from..from + inner.trim().len(), Shape::Literal);
        Some(to + close.len_utf8())
    }

    /// Takes everything up to the next space, and returns where that is.
    fn chunk(&mut self, start: usize) -> usize {
        let rest = &self.text[start..];
        let chunk = &rest[..rest.find(char::is_whitespace).unwrap_or(rest.len())];
        let bare = chunk.trim_end_matches(['.', ',', ';', ':', '!', '?']);
        let mut at = start;
        if let Some(shape) = whole_shape(bare) {
            at += bare.len();
            self.push(start..at, shape);
        }
        let end = start + chunk.len();
        while at < end {
            at += self.piece(at, &self.text[at..end], at == start);
        }
        end
    }

    /// Takes one word, number or sign from the front of `rest`, and returns its length.
    fn piece(&mut self, at: usize, rest: &str, starts_chunk: bool) -> usize {
        let first = rest.chars().next().unwrap_or(' ');
        let is_letter = |c: char| c.is_alphabetic() || is_combining_mark(c);
        let (length, shape) = if let Some((length, number)) = self.number(rest, starts_chunk) {
            (length, Shape::Number(number))
        } else if is_letter(first) {
            (rest.find(|c| !is_letter(c)).unwrap_or(rest.len()), Shape::Plain)
        } else if let Some(close) = rest.find('}').filter(|_| first == '{') {
            (close + 1, Shape::Slot)
        } else if matches!(first, ',' | ';' | '.' | '!' | '?') {
            (1, Shape::Pause)
        } else if matches!(first, '%' | '°' | '+' | '*') || first.is_numeric() {
            (first.len_utf8(), Shape::Plain)
        } else {
            return first.len_utf8();
        };
        self.push(at..at + length, shape);
        length
    }

    fn number(&self, rest: &str, starts_chunk: bool) -> Option<(usize, f64)> {
        let sign = rest.chars().next().filter(|c| starts_chunk && matches!(c, '-' | '−'));
        let from = sign.map_or(0, char::len_utf8);
        let bytes = rest.as_bytes();
        let digits_at = |at: usize| bytes[at..].iter().take_while(|b| b.is_ascii_digit()).count();
        let mut end = from + digits_at(from);
        let mut digits = rest[from..end].to_owned();
        while let Some(&mark @ (b'.' | b',')) = bytes.get(end) {
            let more = digits_at(end + 1);
            let is_point = mark == b'.' || self.decimal_comma;
            let may_follow = !digits.is_empty() || (starts_chunk && mark == b'.');
            if more == 0 || !may_follow || digits.contains('.') || (!is_point && more != 3) {
                break;
            }
            digits.extend(is_point.then_some('.'));
            digits.push_str(&rest[end + 1..end + 1 + more]);
            end += 1 + more;
        }
        let number: f64 = digits.parse().ok()?;
        Some((end, if sign.is_some() { -number } else { number }))
    }
}

/// The shape of a chunk that must not be taken apart.
fn whole_shape(chunk: &str) -> Option<Shape> {
    let is_digits = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
    if chunk.contains(':') && chunk.split(':').all(is_digits) {
        return Some(Shape::Clock);
    }
    let has_extension = chunk.rsplit_once('.').is_some_and(|(name, extension)| {
        extension.starts_with(char::is_alphabetic) && !name.ends_with('.')
    });
    let is_version = chunk.split('.').count() > 2 && chunk.split('.').all(is_digits);
    // An f64 holds no more than 15 digits, and a longer number is somebody's identifier.
    let is_identifier = chunk.split(|c: char| !c.is_ascii_digit()).any(|run| run.len() > 15);
    let is_literal = chunk.contains(['/', '\\', '@', '~', '=', '#'])
        || has_extension
        || is_version
        || is_identifier;
    (is_literal && !chunk.contains('{')).then_some(Shape::Literal)
}
