//! Ranks tools for some words, for a search and for the short list that a model is shown.
//!
//! A tool and a query are each a vector of terms and of groups of letters, weighted by how rare
//! they are. The letters find `forecast` in `weatherforecast`, and forgive a misspelling.

use std::hash::{Hash, Hasher};

use rustc_hash::{FxHashMap, FxHasher};

use crate::language::Language;
use crate::sentence::Role;
use crate::words;

/// A longer description is mostly instructions for a model, and a longer query is no query.
const MAX_TEXT_BYTES: usize = 2000;
const GROUP_LENGTH: usize = 4;
/// The weight of one group of letters, where a whole word has 1.
const GROUP_WEIGHT: f32 = 0.5;
const NAME_WEIGHT: f32 = 1.5;

/// Features by their hash, with their weights.
type Vector = FxHashMap<u64, f32>;

/// Build it once for a list of tools, and search it many times.
pub struct Index {
    language: &'static Language,
    /// For each feature, the tools that have it and its weight in each.
    postings: FxHashMap<u64, Vec<(u32, f32)>>,
    count: usize,
}

impl Index {
    /// Takes each tool's name, with its server's, and its description. Queries are read in
    /// `language`, and tools in English.
    pub fn new(
        language: &'static Language,
        tools: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
    ) -> Self {
        let mut index = Self { language, postings: FxHashMap::default(), count: 0 };
        for (name, description) in tools {
            let mut vector = Vector::default();
            add_text(&mut vector, Language::english(), &words::spaced(name.as_ref()), NAME_WEIGHT);
            add_text(&mut vector, Language::english(), description.as_ref(), 1.0);
            for (feature, weight) in vector {
                index.postings.entry(feature).or_default().push((index.count as u32, weight));
            }
            index.count += 1;
        }
        let mut squares = vec![0.0; index.count];
        for posting in index.postings.values_mut() {
            let rarity = rarity(index.count, posting.len());
            for (tool, weight) in posting {
                *weight = weight.sqrt() * rarity;
                squares[*tool as usize] += *weight * *weight;
            }
        }
        for (tool, weight) in index.postings.values_mut().flatten() {
            *weight /= squares[*tool as usize].sqrt();
        }
        index
    }

    /// The positions of at most `limit` tools, the best first. A tool that has nothing in common
    /// with the query is left out.
    pub fn rank(&self, query: &str, limit: usize) -> Vec<usize> {
        let mut vector = Vector::default();
        add_text(&mut vector, self.language, query, 1.0);
        let mut scores = vec![0.0_f32; self.count];
        for (feature, asked) in vector {
            let Some(posting) = self.postings.get(&feature) else { continue };
            let asked = asked.sqrt() * rarity(self.count, posting.len());
            for (tool, weight) in posting {
                scores[*tool as usize] += asked * weight;
            }
        }
        let mut found: Vec<usize> = (0..self.count).filter(|tool| scores[*tool] > 0.0).collect();
        found.sort_by(|a, b| scores[*b].total_cmp(&scores[*a]));
        found.truncate(limit);
        found
    }
}

fn rarity(tools: usize, having: usize) -> f32 {
    (1.0 + tools as f32 / having as f32).ln()
}

fn add_text(vector: &mut Vector, language: &Language, text: &str, weight: f32) {
    let text = &text[..text.floor_char_boundary(MAX_TEXT_BYTES)];
    for token in language.read(text).tokens {
        if !matches!(token.role, Role::Content | Role::Literal | Role::Unit) {
            continue;
        }
        let weight = if token.is_weak() { weight / 4.0 } else { weight };
        for term in &token.terms {
            *vector.entry(hash(term)).or_default() += weight;
        }
        for group in format!(" {} ", token.word).as_bytes().windows(GROUP_LENGTH) {
            *vector.entry(hash(group)).or_default() += weight * GROUP_WEIGHT * GROUP_WEIGHT;
        }
    }
}

fn hash(feature: impl Hash) -> u64 {
    let mut hasher = FxHasher::default();
    feature.hash(&mut hasher);
    hasher.finish()
}
