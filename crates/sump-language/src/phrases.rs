//! A table of phrases, in which the longest match wins.

use std::collections::HashMap;

use toml_edit::Item;

use crate::words;

pub struct Phrases<T> {
    /// By their first word, the longest first.
    entries: HashMap<String, Vec<(Vec<String>, T)>>,
}

impl<T> Default for Phrases<T> {
    fn default() -> Self {
        Self { entries: HashMap::new() }
    }
}

impl<T> Phrases<T> {
    pub fn insert(&mut self, phrase: Vec<String>, meaning: T) {
        let Some(first) = phrase.first() else { return };
        let entries = self.entries.entry(first.clone()).or_default();
        let place = entries.partition_point(|entry| entry.0.len() >= phrase.len());
        entries.insert(place, (phrase, meaning));
    }

    /// The length and the meaning of the longest phrase that `words` start with.
    pub fn find(&self, words: &[impl AsRef<str>]) -> Option<(usize, &T)> {
        let starts = |phrase: &[String]| {
            phrase.len() <= words.len() && phrase.iter().zip(words).all(|(a, b)| a == b.as_ref())
        };
        let entries = self.entries.get(words.first()?.as_ref())?;
        entries.iter().find(|entry| starts(&entry.0)).map(|entry| (entry.0.len(), &entry.1))
    }
}

/// The phrases of one of a language file's lists.
pub fn listed(list: &Item) -> impl Iterator<Item = &str> {
    list.as_str().unwrap_or_default().split(',').map(str::trim).filter(|phrase| !phrase.is_empty())
}

pub fn words_of(phrase: &str) -> Vec<String> {
    words::split(phrase, false).into_iter().map(|word| word.text).collect()
}
