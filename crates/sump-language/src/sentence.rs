//! A sentence whose words have been given their roles.

use std::ops::Range;

use crate::terms;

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
    /// Whether `word` is a correction of what was written.
    pub corrected: bool,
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

    /// Whether the sentence would ask for the same without it.
    pub fn is_padding(&self) -> bool {
        matches!(self.role, Role::Request | Role::Filler | Role::Determiner | Role::Copula | Role::Pause)
    }
}

#[derive(Clone, Debug)]
pub struct Sentence<'a> {
    pub text: &'a str,
    pub tokens: Vec<Token>,
}

impl<'a> Sentence<'a> {
    /// The tokens as they were written.
    pub fn quote(&self, range: Range<usize>) -> &'a str {
        let tokens = &self.tokens[range];
        let start = tokens.iter().map(|token| token.span.start).min().unwrap_or(0);
        &self.text[start..tokens.iter().map(|token| token.span.end).max().unwrap_or(0)]
    }

    pub fn part(&self, range: Range<usize>) -> Self {
        Self { text: self.text, tokens: self.tokens[range].to_vec() }
    }

    /// The last token before `at` that is no padding.
    pub fn before(&self, at: usize) -> Option<&Token> {
        self.tokens[..at].iter().rfind(|token| !token.is_padding())
    }

    /// Whether the token at `at` comes after this preposition.
    pub fn follows(&self, at: usize, preposition: &str) -> bool {
        self.before(at).is_some_and(|token| token.role == Role::Preposition && token.has(preposition))
    }

    /// Whether it asks something, going by the tokens for which `counts` is true. "Could you dim
    /// the lights?" does not.
    pub fn is_question(&self, counts: impl Fn(usize) -> bool) -> bool {
        let tokens = || self.tokens.iter().enumerate().filter(|it| counts(it.0)).map(|it| it.1);
        let is_marked = tokens().any(|token| token.role == Role::Pause && token.word == "?");
        tokens().any(|token| token.role == Role::Question)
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
