//! The arguments that one sentence gives one tool, and the words that they were made of.

use std::ops::Range;

use serde_json::Value;

use crate::parameter::{Kind, Parameter};
use crate::sentence::{Sentence, Token};
use crate::tool::Arguments;
use crate::vocabulary::Vocabulary;

pub struct Filling<'a> {
    pub sentence: &'a Sentence<'a>,
    pub vocabulary: &'a Vocabulary,
    pub arguments: Arguments,
    /// For each token, the parameter that it went into.
    pub used: Vec<Option<&'a Parameter>>,
    /// A parameter that was given a number which it does not take.
    pub out_of_range: Option<&'a Parameter>,
    /// Whether a value is some words that were taken only because the tool needed one.
    pub is_loose: bool,
}

impl<'a> Filling<'a> {
    pub fn new(sentence: &'a Sentence<'a>, vocabulary: &'a Vocabulary) -> Self {
        let used = vec![None; sentence.tokens.len()];
        Self {
            sentence,
            vocabulary,
            arguments: Arguments::new(),
            used,
            out_of_range: None,
            is_loose: false,
        }
    }

    pub fn tokens(&self) -> &'a [Token] {
        &self.sentence.tokens
    }

    pub fn is_free(&self, range: Range<usize>) -> bool {
        self.used[range].iter().all(Option::is_none)
    }

    pub fn is_filled(&self, parameter: &Parameter) -> bool {
        self.arguments.contains_key(&parameter.name)
    }

    /// The parameters that can take another value, the required ones first.
    pub fn open(&self, wanted: impl Fn(Kind) -> bool) -> Vec<&'a Parameter> {
        let all = self.vocabulary.parameters.iter();
        let mut open: Vec<_> =
            all.filter(|it| wanted(it.kind) && (it.is_list || !self.is_filled(it))).collect();
        open.sort_by_key(|parameter| !parameter.is_required);
        open
    }

    pub fn put(&mut self, parameter: &'a Parameter, range: Range<usize>, value: Value) {
        // The "and" between the items of a list joins no two requests.
        let last = self.used.iter().rposition(|it| it.is_some_and(|it| it.name == parameter.name));
        if let Some(last) = last.filter(|last| *last < range.start)
            && self.tokens()[last + 1..range.start].iter().all(Token::is_link)
        {
            self.mark(parameter, last + 1..range.start);
        }
        self.mark(parameter, range);
        match self.arguments.get_mut(&parameter.name) {
            Some(Value::Array(items)) => items.push(value),
            _ if parameter.is_list => {
                self.arguments.insert(parameter.name.clone(), Value::Array(vec![value]));
            }
            _ => {
                self.arguments.insert(parameter.name.clone(), value);
            }
        }
    }

    pub fn mark(&mut self, parameter: &'a Parameter, range: Range<usize>) {
        self.used[range].fill(Some(parameter));
    }

    /// Of several parameters that could take the value at `at`, the one that the word before it
    /// announces, or else the first that expects no other word.
    pub fn announced(&self, candidates: &[&'a Parameter], at: usize) -> Option<&'a Parameter> {
        let cue = self.sentence.cue(at);
        let is_named = |it: &&&Parameter| cue.is_some_and(|cue| it.is_named_by(cue));
        let cued = || candidates.iter().find(|it| it.is_cued_by(cue));
        candidates.iter().find(is_named).or_else(cued).copied()
    }
}
