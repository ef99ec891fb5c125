//! Reads numbers that are written in words.

use toml_edit::Item;

use crate::phrases::{Phrases, listed, words_of};
use crate::words::{Shape, Word};

#[derive(Clone, Copy, PartialEq)]
enum Part {
    /// A number below a hundred.
    Small(u32),
    /// A hundred or a thousand.
    Scale(u32),
    Joiner,
    Point,
    Minus,
    Half,
    AndAHalf,
}

pub struct Numbers {
    parts: Phrases<Part>,
    /// Articles that mean one before a unit, as in "an hour".
    pub articles: Vec<String>,
    /// French counts on from sixty and eighty up to nineteen.
    tens_that_take_teens: Vec<u32>,
    pub decimal_comma: bool,
}

impl Numbers {
    pub fn new(table: &Item) -> Self {
        let mut parts = Phrases::default();
        let small = listed(&table["below_twenty"]).zip(0..);
        for (spellings, value) in small.chain(listed(&table["tens"]).zip((20..).step_by(10))) {
            for spelling in spellings.split('|') {
                parts.insert(words_of(spelling), Part::Small(value));
            }
        }
        for (key, part) in [
            ("hundred", Part::Scale(100)),
            ("thousand", Part::Scale(1000)),
            ("joiner", Part::Joiner),
            ("point", Part::Point),
            ("minus", Part::Minus),
            ("half", Part::Half),
            ("and_a_half", Part::AndAHalf),
        ] {
            for phrase in listed(&table[key]) {
                parts.insert(words_of(phrase), part);
            }
        }
        Self {
            parts,
            articles: listed(&table["one_before_unit"]).map(str::to_owned).collect(),
            tens_that_take_teens: listed(&table["tens_that_take_teens"])
                .flat_map(str::parse)
                .collect(),
            decimal_comma: table["decimal_comma"].as_bool() == Some(true),
        }
    }

    /// Replaces the words of each number by one word. `unit` gives the length of a unit's name at
    /// the start of its argument.
    pub fn merge(&self, words: &[Word], unit: impl Fn(&[&str]) -> Option<usize>) -> Vec<Word> {
        let texts: Vec<&str> = words.iter().map(|word| word.text.as_str()).collect();
        let mut merged = Vec::with_capacity(words.len());
        let mut at = 0;
        while let Some(word) = words.get(at) {
            let (rest, texts) = (&words[at..], &texts[at..]);
            let is_article = self.articles.contains(&word.text);
            let number = match self.number(rest, texts) {
                Some((1, _)) | None if is_article => unit(&texts[1..]).map(|_| (1, 1.0)),
                number => number,
            };
            let Some((length, mut value)) = number else {
                // The "cent" of "pour cent" is no hundred.
                let length = unit(texts).unwrap_or(1);
                merged.extend_from_slice(&rest[..length]);
                at += length;
                continue;
            };
            let end = length + unit(&texts[length..]).unwrap_or(0);
            at += end;
            if let Some((extra, Part::AndAHalf)) = self.parts.find(&texts[end..]) {
                value += 0.5_f64.copysign(value);
                at += extra;
            }
            let span = word.span.start..rest[length - 1].span.end;
            let (text, shape) = (value.to_string(), Shape::Number(value));
            merged.push(Word { text, span, shape, joined: word.joined });
            merged.extend_from_slice(&rest[length..end]);
        }
        merged
    }

    fn number(&self, words: &[Word], texts: &[&str]) -> Option<(usize, f64)> {
        if words[0].shape == Shape::Literal {
            return None;
        }
        let (start, sign) = match self.parts.find(texts) {
            Some((length, Part::Half)) => return Some((length, 0.5)),
            Some((length, Part::Minus)) => (length, -1.0),
            _ => (0, 1.0),
        };
        let (length, whole) = match words.get(start)?.shape {
            Shape::Number(value) => (1, value),
            _ => self.whole(&texts[start..]).map(|(length, value)| (length, f64::from(value)))?,
        };
        let mut end = start + length;
        let mut decimals = String::from("0.");
        if let Some((point, Part::Point)) = self.parts.find(&texts[end..]) {
            let mut at = end + point;
            while let Some((length, value)) = self.whole(&texts[at..]) {
                decimals.push_str(&value.to_string());
                at += length;
                end = at;
            }
        }
        Some((end, sign * (whole + decimals.parse().unwrap_or(0.0))))
    }

    fn whole(&self, texts: &[&str]) -> Option<(usize, u32)> {
        let (mut thousands, mut rest, mut end, mut at) = (0, 0, 0, 0);
        // The next small number must be below this: "twenty" takes "one", and "one" takes nothing.
        let mut room = 100;
        while let Some((length, part)) = self.parts.find(&texts[at..]) {
            match *part {
                Part::Small(value) if value < room && (value > 0 || end == 0) => {
                    rest += value;
                    room = match value {
                        _ if self.tens_that_take_teens.contains(&value) => 20,
                        20.. => 10,
                        _ => 0,
                    };
                }
                Part::Scale(100) if rest < 20 => (rest, room) = (rest.max(1) * 100, 100),
                Part::Scale(1000) if thousands == 0 => {
                    thousands = rest.max(1) * 1000;
                    rest = 0;
                    room = 100;
                }
                Part::Joiner if end > 0 && at == end => {
                    at += length;
                    continue;
                }
                _ => break,
            }
            at += length;
            end = at;
        }
        (end > 0).then_some((end, thousands + rest))
    }
}
