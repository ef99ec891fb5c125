//! A sentence whose words have been given their roles.

use std::ops::Range;

use crate::{terms, words};

/// The most words that a value's name can have.
const MAX_NAME_WORDS: usize = 8;

/// What a word does in its sentence.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Role {
    /// It means something that a tool must account for.
    Content,
    Number(f64),
    Unit,
    /// "Maximum".
    Most,
    /// "Minimum".
    Least,
    /// A path, an address or a quotation.
    Literal,
    /// An example's `{parameter}`.
    Slot,
    /// "Please", or "could you".
    Request,
    Filler,
    Determiner,
    Preposition,
    Pronoun,
    Copula,
    Pause,
    Connector,
    Question,
    Hold(Hold),
}

/// A reason not to act on a sentence.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hold {
    Negation,
    Condition,
    Exception,
    Time,
    /// It tells how things are, and asks for nothing.
    Statement,
    /// It is a question, and the tool would change something.
    Question,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Token {
    /// In lower case and without accents.
    pub word: String,
    pub span: Range<usize>,
    pub role: Role,
    /// What it means. The first word of a phrase has the terms of the whole phrase.
    pub terms: Vec<String>,
    /// Whether it is one name with the word before.
    pub joined: bool,
    /// Whether it is a noun as general as "device".
    pub is_category: bool,
    /// Whether it is a word such as the "that" of "that light".
    pub is_demonstrative: bool,
    /// Whether it points at a place, as "here" does.
    pub is_here: bool,
    /// Whether it is a later word of a phrase, as the "for" of "look for" is.
    pub is_tail: bool,
}

impl Token {
    pub fn has(&self, term: &str) -> bool {
        self.terms.iter().any(|own| own == term)
    }

    pub fn is_action(&self) -> bool {
        self.role == Role::Content && self.terms.iter().any(|term| terms::is_action(term))
    }

    pub fn is_weak(&self) -> bool {
        self.role == Role::Content && self.terms.iter().all(|term| terms::is_weak(term))
    }

    pub fn is_direction(&self) -> bool {
        self.role == Role::Content && self.terms.iter().any(|term| terms::is_direction(term))
    }

    /// Whether it can say how a thing is, as "on" and "locked" can.
    pub fn is_state(&self) -> bool {
        self.terms.iter().all(|term| terms::is_change(term) && term != "delete" && term != "add")
    }

    /// Whether it can stand between the items of a list.
    pub fn is_link(&self) -> bool {
        self.is_padding() || self.role == Role::Connector
    }

    /// Whether the sentence would ask for the same without it.
    pub fn is_padding(&self) -> bool {
        matches!(
            self.role,
            Role::Request | Role::Filler | Role::Determiner | Role::Copula | Role::Pause
        )
    }
}

#[derive(Clone, Debug)]
pub struct Sentence<'a> {
    pub text: &'a str,
    pub tokens: Vec<Token>,
    /// Whether it is a later part of a longer sentence.
    pub continues: bool,
    /// Whether it is part of a question, whatever its own words.
    pub asks: bool,
}

impl<'a> Sentence<'a> {
    /// The tokens as they were written, with the marks of any quotation among them.
    pub fn quote(&self, range: Range<usize>) -> &'a str {
        let tokens = &self.tokens[range];
        let start = tokens.first().map_or(0, |token| self.outer_span(token).start);
        &self.text[start..tokens.last().map_or(0, |token| self.outer_span(token).end)]
    }

    fn outer_span(&self, token: &Token) -> Range<usize> {
        let before = self.text[..token.span.start].trim_end();
        let after = self.text[token.span.end..].trim_start();
        let encloses = |pair: &&(char, char)| before.ends_with(pair.0) && after.starts_with(pair.1);
        match words::QUOTES.iter().find(encloses).filter(|_| token.role == Role::Literal) {
            Some((open, close)) => {
                before.len() - open.len_utf8()..self.text.len() - after.len() + close.len_utf8()
            }
            None => token.span.clone(),
        }
    }

    pub fn is_quotation(&self, token: &Token) -> bool {
        self.outer_span(token) != token.span
    }

    /// Every run of words that could be a value's name, with its [`words::key`], the longest first.
    pub fn spans(&self) -> impl Iterator<Item = (Range<usize>, String)> {
        let lengths = (1..=MAX_NAME_WORDS.min(self.tokens.len())).rev();
        lengths.flat_map(|length| {
            self.tokens.windows(length).enumerate().map(move |(at, tokens)| {
                (at..at + length, words::key(tokens.iter().map(|token| token.word.as_str())))
            })
        })
    }

    /// The last token before `at` that is no padding.
    pub fn cue(&self, at: usize) -> Option<&Token> {
        self.tokens[..at].iter().rfind(|token| !token.is_padding() && token.role != Role::Pronoun)
    }

    /// Whether the token at `at` comes after this preposition.
    pub fn follows(&self, at: usize, preposition: &str) -> bool {
        self.cue(at).is_some_and(|token| token.role == Role::Preposition && token.has(preposition))
    }

    /// Whether it asks something, going by the tokens for which `counts` is true. "Could you dim
    /// the lights?" does not.
    pub fn is_question(&self, counts: impl Fn(usize) -> bool) -> bool {
        let tokens = || self.tokens.iter().enumerate().filter(|it| counts(it.0)).map(|it| it.1);
        let is_marked = tokens().any(|token| token.role == Role::Pause && token.word == "?");
        self.asks
            || tokens().any(|token| token.role == Role::Question)
            || (is_marked && !tokens().any(|token| token.role == Role::Request))
    }

    /// Where it says that something is on, open or the like, as in "the lights are off".
    pub fn state(&self) -> Option<usize> {
        let is_state = |at: &usize| {
            let next = self.tokens[at + 1..].iter().find(|token| !token.is_padding());
            let is_action = |next: &Token| next.is_action() && !terms::is_direction(&next.terms[0]);
            self.tokens[*at].role == Role::Copula && next.is_some_and(is_action)
        };
        (0..self.tokens.len()).find(is_state)
    }
}
