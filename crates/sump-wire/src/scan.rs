//! Checks JSON and finds where its values end, decoding nothing.
//!
//! Every message passes through here several times, and serde_json's way of skipping a value was
//! half of all that a call cost. It accepts exactly what serde_json does.

/// Shows `visit` the JSON of each key and value. `None` unless `json` is one valid object.
pub fn members<'a>(json: &'a str, mut visit: impl FnMut(&'a str, &'a str)) -> Option<()> {
    let mut scan = Scan { json: json.as_bytes(), at: 0, closers: Vec::new() };
    scan.expect(b'{')?;
    let mut more = !scan.take(b'}');
    while more {
        let key = scan.key()?;
        scan.peek()?;
        let start = scan.at;
        scan.value()?;
        visit(&json[key], &json[start..scan.at]);
        more = scan.goes_on(b'}')?;
    }
    scan.peek().is_none().then_some(())
}

struct Scan<'a> {
    json: &'a [u8],
    at: usize,
    /// What ends each open object and array. Recursion would let a peer overflow the stack.
    closers: Vec<u8>,
}

impl Scan<'_> {
    /// The next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        loop {
            match *self.json.get(self.at)? {
                b' ' | b'\t' | b'\n' | b'\r' => self.at += 1,
                byte => return Some(byte),
            }
        }
    }

    fn take(&mut self, token: u8) -> bool {
        let found = self.peek() == Some(token);
        self.at += usize::from(found);
        found
    }

    fn expect(&mut self, token: u8) -> Option<()> {
        self.take(token).then_some(())
    }

    /// Takes what follows an item: a comma, or else `closer`.
    fn goes_on(&mut self, closer: u8) -> Option<bool> {
        if self.take(b',') { Some(true) } else { self.expect(closer).map(|()| false) }
    }

    /// Takes a key and its colon.
    fn key(&mut self) -> Option<std::ops::Range<usize>> {
        self.expect(b'"')?;
        let start = self.at - 1;
        self.rest_of_string()?;
        let key = start..self.at;
        self.expect(b':').map(|()| key)
    }

    fn value(&mut self) -> Option<()> {
        loop {
            if !self.opens()? {
                while let Some(&closer) = self.closers.last()
                    && !self.goes_on(closer)?
                {
                    self.closers.pop();
                }
            }
            match self.closers.last() {
                None => return Some(()),
                Some(b'}') => _ = self.key()?,
                Some(_) => {}
            }
        }
    }

    /// Takes a value whole, or else opens it and says so, if it has items.
    fn opens(&mut self) -> Option<bool> {
        match self.peek()? {
            opener @ (b'{' | b'[') => {
                self.at += 1;
                let closer = if opener == b'{' { b'}' } else { b']' };
                if !self.take(closer) {
                    self.closers.push(closer);
                    return Some(true);
                }
            }
            b'"' => {
                self.at += 1;
                self.rest_of_string()?;
            }
            b't' => self.word(b"true")?,
            b'f' => self.word(b"false")?,
            b'n' => self.word(b"null")?,
            _ => self.number()?,
        }
        Some(false)
    }

    fn word(&mut self, word: &[u8]) -> Option<()> {
        self.json[self.at..].starts_with(word).then(|| self.at += word.len())
    }

    fn one_of(&mut self, bytes: &[u8]) -> bool {
        let found = self.json.get(self.at).is_some_and(|byte| bytes.contains(byte));
        self.at += usize::from(found);
        found
    }

    fn digits(&mut self) -> Option<()> {
        let count = self.json[self.at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then(|| self.at += count)
    }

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

    fn rest_of_string(&mut self) -> Option<()> {
        loop {
            self.at += plain_text(&self.json[self.at..]);
            self.at += match &self.json[self.at..] {
                [b'"', ..] => break,
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                [b'\\', b'u', hex @ ..] if hex.get(..4)?.iter().all(u8::is_ascii_hexdigit) => 6,
                _ => return None,
            };
        }
        self.at += 1;
        Some(())
    }
}

/// How many bytes come before a quote, a backslash or a control character.
fn plain_text(text: &[u8]) -> usize {
    const EACH_BYTE: u64 = u64::MAX / 255;
    // Sets the top bit of the first byte that is less than `limit`, and of none before it.
    let below = |word: u64, limit: u64| word.wrapping_sub(EACH_BYTE * limit) & !word;
    let equal = |word: u64, byte: u8| below(word ^ (EACH_BYTE * u64::from(byte)), 1);
    let (words, rest) = text.as_chunks();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let marks = (equal(word, b'"') | equal(word, b'\\') | below(word, 32)) & (EACH_BYTE << 7);
        if marks != 0 {
            return index * 8 + marks.trailing_zeros() as usize / 8;
        }
    }
    let is_plain = |byte: &&u8| !matches!(byte, b'"' | b'\\' | ..32);
    words.len() * 8 + rest.iter().take_while(is_plain).count()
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
            let found = members(&json, |key, value| assert!(is_whole(key) && is_whole(value)));
            assert_eq!(found.is_some(), expected, "{json:?}");
            valid += usize::from(expected);
        }
        assert!((1000..4000).contains(&valid), "{valid}");
    }

    #[test]
    fn nesting_has_no_limit() {
        let (deep, mut found) = ("[".repeat(1 << 20) + &"]".repeat(1 << 20), 0);
        members(&format!(r#"{{"a":{deep}}}"#), |_, value| found = value.len()).unwrap();
        assert_eq!(found, deep.len());
    }
}
