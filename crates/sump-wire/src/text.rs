//! Other people's text: how it is trimmed, shortened, and kept from acting on a terminal.

use std::borrow::Cow;
use std::ops::{Index, RangeFrom};

/// A `str` or `[u8]` without the byte order marks that programs from Windows put at its start.
pub fn without_bom<T>(mut text: &T) -> &T
where
    T: AsRef<[u8]> + Index<RangeFrom<usize>, Output = T> + ?Sized,
{
    const BOM: &[u8] = "\u{feff}".as_bytes();
    while text.as_ref().starts_with(BOM) {
        text = &text[BOM.len()..];
    }
    text
}

/// Spells out control characters, line ends included, so that `text` stays one inert line.
pub fn one_line(text: &str) -> Cow<'_, str> {
    escape(text, |c| c == '\t')
}

/// Spells out control characters, but keeps the lines of `text`.
pub fn printable(text: &str) -> Cow<'_, str> {
    if text.contains("\r\n") {
        Cow::Owned(printable_lines(&text.replace("\r\n", "\n")).into_owned())
    } else {
        printable_lines(text)
    }
}

/// Shortens `text` to `most` bytes by leaving out its middle. Both ends tend to matter.
pub fn cut(text: &str, most: usize) -> Cow<'_, str> {
    if text.len() <= most {
        return Cow::Borrowed(text);
    }
    let half = (most - '…'.len_utf8()) / 2;
    let (head, end) = (text.floor_char_boundary(half), text.ceil_char_boundary(text.len() - half));
    Cow::Owned(format!("{}…{}", &text[..head], &text[end..]))
}

fn printable_lines(text: &str) -> Cow<'_, str> {
    escape(text, |c| c == '\t' || c == '\n')
}

fn escape(text: &str, keep: impl Fn(char) -> bool) -> Cow<'_, str> {
    // The bidirectional overrides are no control characters, yet they reorder what follows.
    let acts = |c: char| {
        (c.is_control() && !keep(c))
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    if !text.contains(acts) {
        return Cow::Borrowed(text);
    }
    let mut safe = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        if acts(c) {
            safe.extend(c.escape_default());
        } else {
            safe.push(c);
        }
    }
    Cow::Owned(safe)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escape_sequences_and_overrides_are_spelled_out() {
        assert_eq!(printable("a\x1b[2J\u{9b}\u{202e}é"), r"a\u{1b}[2J\u{9b}\u{202e}é");
    }

    #[test]
    fn only_printable_keeps_line_ends() {
        assert_eq!(printable("a\r\nb\rc\n"), "a\nb\\rc\n");
        assert_eq!(one_line("a\nb\tc"), "a\\nb\tc");
    }
}
