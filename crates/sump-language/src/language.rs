//! A language, as its file in `languages/` describes it.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use rust_stemmers::{Algorithm, Stemmer};
use toml_edit::{DocumentMut, Item};

use crate::numbers::Numbers;
use crate::phrases::{Phrases, listed, words_of};
use crate::sentence::{Hold, Role, Sentence, Token};
use crate::words::{self, Shape, Word};

static ENGLISH: LazyLock<Language> =
    LazyLock::new(|| Language::new(include_str!("../languages/en.toml")));
static FRENCH: LazyLock<Language> =
    LazyLock::new(|| Language::new(include_str!("../languages/fr.toml")));

const ROLES: &[(&str, Role)] = &[
    ("request", Role::Request),
    ("filler", Role::Filler),
    ("determiner", Role::Determiner),
    ("pronoun", Role::Pronoun),
    ("copula", Role::Copula),
    ("connector", Role::Connector),
    ("question", Role::Question),
    ("statement", Role::Hold(Hold::Statement)),
    ("negation", Role::Hold(Hold::Negation)),
    ("condition", Role::Hold(Hold::Condition)),
    ("exception", Role::Hold(Hold::Exception)),
    ("time", Role::Hold(Hold::Time)),
    ("most", Role::Most),
    ("least", Role::Least),
];

/// Something that is said to the assistant itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Answer {
    Yes,
    /// The one yes that may count when it is spoken, since no other words sound like it.
    Phrase,
    No,
    Cancel,
    /// Asks the voice to stop talking, and nothing else to stop.
    Quiet,
    Help,
    WhatIsRunning,
    /// One of the options that were offered, counted from 0.
    Option(usize),
}

const ANSWERS: &[(&str, Answer)] = &[
    ("yes", Answer::Yes),
    ("phrase", Answer::Phrase),
    ("no", Answer::No),
    ("cancel", Answer::Cancel),
    ("quiet", Answer::Quiet),
    ("help", Answer::Help),
    ("running", Answer::WhatIsRunning),
    ("first", Answer::Option(0)),
    ("second", Answer::Option(1)),
    ("third", Answer::Option(2)),
];

pub struct Language {
    stemmer: Stemmer,
    numbers: Numbers,
    /// By their words as written.
    grammar: Phrases<(Role, Vec<String>)>,
    /// By their stems.
    meanings: Phrases<Vec<String>>,
    particles: HashMap<String, String>,
    /// The stems of nouns as general as "device".
    categories: HashSet<String>,
    demonstratives: HashSet<String>,
    /// The words that point at a place.
    here: HashSet<String>,
    /// The kind of each term that has one: `red` is a `color`.
    kinds: HashMap<String, String>,
    answers: HashMap<Vec<String>, Answer>,
    /// What speech models write when nothing was said.
    inventions: HashSet<Vec<String>>,
    /// The words that no sentence ends with.
    unfinished: HashSet<String>,
    /// The words that may end a question or a verb, but no longer command.
    open_ends: HashSet<String>,
    replies: HashMap<String, String>,
    /// Every word that the file lists, as written.
    pub(crate) spellings: HashSet<String>,
}

fn unpunctuated(text: &str) -> Vec<String> {
    let words = words::split(text, false).into_iter();
    words.filter(|word| word.shape != Shape::Pause).map(|word| word.text).collect()
}

impl Language {
    pub const CODES: &[&str] = &["en", "fr"];

    pub fn named(code: &str) -> Option<&'static Self> {
        match code {
            "en" => Some(&ENGLISH),
            "fr" => Some(&FRENCH),
            _ => None,
        }
    }

    pub fn english() -> &'static Self {
        &ENGLISH
    }

    fn new(file: &str) -> Self {
        let file: DocumentMut = file.parse().expect("a test reads each language's file");
        let is_french = file["stemmer"].as_str() == Some("french");
        let texts = |table| {
            entries(table).map(|(key, text)| (key.into(), text.as_str().unwrap_or("").into()))
        };
        let mut language = Self {
            stemmer: Stemmer::create(if is_french {
                Algorithm::French
            } else {
                Algorithm::English
            }),
            numbers: Numbers::new(&file["numbers"]),
            grammar: Phrases::default(),
            meanings: Phrases::default(),
            particles: texts(&file["particles"]).collect(),
            categories: HashSet::new(),
            demonstratives: listed(&file["demonstratives"]).flat_map(words_of).collect(),
            here: listed(&file["here"]).flat_map(words_of).collect(),
            kinds: HashMap::new(),
            answers: HashMap::new(),
            inventions: listed(&file["inventions"]).map(unpunctuated).collect(),
            unfinished: listed(&file["unfinished"]).flat_map(unpunctuated).collect(),
            open_ends: listed(&file["open_ends"]).flat_map(unpunctuated).collect(),
            replies: texts(&file["replies"]).collect(),
            spellings: HashSet::new(),
        };
        let categories = listed(&file["categories"]).flat_map(words_of);
        language.categories = categories.map(|word| language.stem(&word)).collect();
        for (key, role) in ROLES {
            language.add_grammar(&file["roles"][key], *role, None);
        }
        for (table, role) in [("prepositions", Role::Preposition), ("units", Role::Unit)] {
            for (term, list) in entries(&file[table]) {
                language.add_grammar(list, role, Some(term));
            }
        }
        for (terms, list) in entries(&file["terms"]) {
            language.add_meaning(list, terms);
        }
        for (kind, members) in entries(&file["kinds"]) {
            for (term, list) in entries(members) {
                language.add_meaning(list, term);
                language.kinds.insert(term.into(), kind.into());
            }
        }
        for (key, answer) in ANSWERS {
            language
                .answers
                .extend(listed(&file["answers"][key]).map(|it| (words_of(it), *answer)));
        }
        language
    }

    fn add_grammar(&mut self, list: &Item, role: Role, term: Option<&str>) {
        for phrase in listed(list).map(words_of) {
            self.spellings.extend(phrase.iter().cloned());
            self.grammar.insert(phrase, (role, term.map(str::to_owned).into_iter().collect()));
        }
    }

    fn add_meaning(&mut self, list: &Item, terms: &str) {
        for phrase in listed(list).map(words_of) {
            let stems = phrase.iter().map(|word| self.stem(word)).collect();
            self.meanings.insert(stems, terms.split(' ').map(str::to_owned).collect());
            self.spellings.extend(phrase);
        }
    }

    pub(crate) fn stem(&self, word: &str) -> String {
        // The stemmer would make "bright" of "brightness".
        if word.ends_with("ness") {
            return word.to_owned();
        }
        self.stemmer.stem(word).into_owned()
    }

    pub(crate) fn kind_of(&self, term: &str) -> Option<&str> {
        self.kinds.get(term).map(String::as_str)
    }

    pub(crate) fn members(&self, kind: &str) -> impl Iterator<Item = String> {
        self.kinds.iter().filter(move |it| it.1 == kind).map(|it| it.0.clone())
    }

    /// The terms of what a server wrote, which may be in English or in this language.
    pub(crate) fn terms_of(&self, text: &str) -> Vec<String> {
        let english = Self::english();
        if std::ptr::eq(self, english) {
            return self.own_terms(text);
        }
        let words = words_of(text);
        let known = |it: &Self| words.iter().filter(|word| it.spellings.contains(*word)).count();
        if known(self) > known(english) {
            return self.own_terms(text);
        }
        let mut terms = english.own_terms(text);
        // A word that neither file lists may be the same in both languages, but for its stem.
        let unlisted = words.iter().filter(|word| !english.knows(word) && !self.knows(word));
        let stems: Vec<String> = unlisted.map(|word| self.stem(word)).collect();
        terms.extend(stems.into_iter().filter(|stem| !terms.contains(stem)).collect::<Vec<_>>());
        terms
    }

    pub(crate) fn terms_of_name(&self, identifier: &str) -> Vec<String> {
        let name = words::spaced(identifier);
        let mut terms = self.terms_of(&name);
        // In a sentence "get" says nothing, but in a name it marks a read.
        if words_of(&name).iter().any(|word| word == "get") {
            terms.insert(0, "get".into());
        }
        terms
    }

    fn own_terms(&self, text: &str) -> Vec<String> {
        let tokens = self.read(text).tokens.into_iter();
        tokens
            .filter(|it| matches!(it.role, Role::Content | Role::Unit))
            .flat_map(|it| it.terms)
            .collect()
    }

    /// Whether the file gives this word a meaning, in any of its forms.
    pub(crate) fn knows(&self, word: &str) -> bool {
        self.spellings.contains(word) || self.meanings.find(&[self.stem(word)]).is_some()
    }

    /// The reply of this name, with each `{key}` replaced by its value.
    pub fn reply(&self, name: &str, values: &[(&str, &str)]) -> String {
        debug_assert!(self.replies.contains_key(name), "no reply is named {name}");
        let mut pieces = self.replies.get(name).map_or(name, String::as_str).split(['{', '}']);
        let mut reply = String::new();
        while let Some(text) = pieces.next() {
            reply.push_str(text);
            let key = pieces.next();
            reply.extend(values.iter().find(|value| Some(value.0) == key).map(|value| value.1));
        }
        reply
    }

    /// What `text` says to the assistant itself, if that is all that it says.
    pub fn answer(&self, text: &str) -> Option<Answer> {
        let mut said = unpunctuated(text);
        let is_courtesy = |at: &usize| matches!(self.grammar.find(&said[*at..]), Some((length, (Role::Request, _))) if at + length == said.len());
        if let Some(at) = (1..said.len()).find(is_courtesy) {
            said.truncate(at);
        }
        let answer = *self.answers.get(&said)?;
        // "Yes?" is no plain yes.
        let is_doubtful = matches!(answer, Answer::Yes | Answer::Phrase) && text.contains('?');
        (!is_doubtful).then_some(answer)
    }

    /// Whether all of `text` is something that speech models write when they hear only noise.
    pub fn is_invention(&self, text: &str) -> bool {
        self.inventions.contains(&unpunctuated(text))
    }

    /// Whether two texts have the same words, whatever their case and punctuation.
    pub fn are_same_words(&self, one: &str, other: &str) -> bool {
        unpunctuated(one) == unpunctuated(other)
    }

    /// Whether `text` breaks off before its end, as in "lights off in the".
    pub fn is_unfinished(&self, text: &str) -> bool {
        let words = unpunctuated(text);
        let is_command = || words.len() > 2 && !self.read(text).is_question(|_| true);
        words.last().is_some_and(|word| {
            self.unfinished.contains(word) || (self.open_ends.contains(word) && is_command())
        })
    }

    pub(crate) fn read<'a>(&self, text: &'a str) -> Sentence<'a> {
        self.read_correcting(text, |_| None)
    }

    /// `correct` gives the word that a misspelt one stands for.
    pub(crate) fn read_correcting<'a>(
        &self,
        text: &'a str,
        correct: impl Fn(&str) -> Option<String>,
    ) -> Sentence<'a> {
        let unit = |words: &[&str]| {
            self.grammar.find(words).filter(|it| it.1.0 == Role::Unit).map(|it| it.0)
        };
        let mut words = self.numbers.merge(&words::split(text, self.numbers.decimal_comma), unit);
        for word in &mut words {
            if let Some(right) = (word.shape == Shape::Plain).then(|| correct(&word.text)).flatten()
            {
                word.text = right;
            }
        }
        let mut tokens = self.tokens(&words);
        self.settle(&mut tokens);
        Sentence { text, tokens, continues: false, asks: false }
    }

    fn tokens(&self, words: &[Word]) -> Vec<Token> {
        // Only plain words can be part of a phrase.
        let plain = words
            .iter()
            .map(|word| if word.shape == Shape::Plain { word.text.as_str() } else { "" });
        let texts: Vec<&str> = plain.collect();
        let stems: Vec<String> = texts.iter().map(|text| self.stem(text)).collect();
        let mut tokens: Vec<Token> = Vec::with_capacity(words.len());
        while let Some(word) = words.get(tokens.len()) {
            let at = tokens.len();
            let (length, role, terms) = match word.shape {
                Shape::Number(_) if word.joined && words[at - 1].shape == Shape::Plain => {
                    (1, Role::Content, vec![word.text.clone()])
                }
                Shape::Number(number) => (1, Role::Number(number), vec![]),
                Shape::Literal => (1, Role::Literal, vec![]),
                Shape::Clock => (1, Role::Hold(Hold::Time), vec![]),
                Shape::Pause => (1, Role::Pause, vec![]),
                Shape::Slot => (1, Role::Slot, vec![]),
                Shape::Plain => self.phrase(&texts[at..], &stems[at..]),
            };
            let mut terms = Some(terms);
            for word in &words[at..at + length] {
                let is_tail = terms.is_none()
                    && matches!(role, Role::Content | Role::Unit | Role::Preposition);
                tokens.push(Token {
                    word: word.text.clone(),
                    span: word.span.clone(),
                    role: if is_tail { Role::Filler } else { role },
                    terms: terms.take().unwrap_or_default(),
                    joined: word.joined,
                    is_tail,
                    is_category: role == Role::Content && self.categories.contains(&stems[at]),
                    is_demonstrative: matches!(role, Role::Determiner | Role::Pronoun)
                        && self.demonstratives.contains(&word.text),
                    is_here: role == Role::Filler && self.here.contains(&word.text),
                });
            }
        }
        tokens
    }

    fn phrase(&self, texts: &[&str], stems: &[String]) -> (usize, Role, Vec<String>) {
        match (self.grammar.find(texts), self.meanings.find(stems)) {
            (Some((length, (role, terms))), meaning) if meaning.is_none_or(|it| it.0 <= length) => {
                (length, *role, terms.clone())
            }
            (_, Some((length, terms))) => (length, Role::Content, terms.clone()),
            (_, None) => (1, Role::Content, vec![stems[0].clone()]),
        }
    }

    /// Gives their roles to the words whose role depends on their neighbours.
    fn settle(&self, tokens: &mut [Token]) {
        let first = tokens
            .iter()
            .position(|it| !matches!(it.role, Role::Filler | Role::Pause | Role::Connector));
        let verbs = tokens.iter().filter(|it| it.is_action() || it.is_weak()).count();
        for at in 0..tokens.len() {
            let (before, next) = (at.checked_sub(1).map(|at| &tokens[at]), tokens.get(at + 1));
            let token = &tokens[at];
            let is_last = next.is_none_or(|next| next.role == Role::Pause);
            let has_object = next.is_some_and(|next| {
                matches!(next.role, Role::Determiner | Role::Content | Role::Slot | Role::Literal)
            });
            let follows_verb = before.is_some_and(|it| it.is_weak() || it.role == Role::Pronoun);
            let is_only_verb = Some(at) == first && verbs == 1;
            let preposition =
                self.particles.get(&token.word).filter(|_| token.role == Role::Content);
            let is_alone = next.is_none_or(|next| next.role != Role::Copula);
            let (role, terms) = match (token.role, preposition) {
                (_, Some(term)) if has_object && !follows_verb && !is_only_verb => {
                    (Role::Preposition, vec![term.clone()])
                }
                // "Is it dark" asks, and "it is dark" does not.
                (Role::Copula, _) if Some(at) == first && is_alone && token.word != "its" => {
                    (Role::Question, vec![])
                }
                // The "la" of "éteins-la".
                (Role::Determiner, _) if token.joined && before.is_some_and(Token::is_action) => {
                    (Role::Pronoun, vec![])
                }
                // The "a" of "server a".
                (Role::Determiner, _) if is_last && token.word.len() == 1 => {
                    (Role::Content, vec![token.word.clone()])
                }
                (Role::Determiner, _) if is_last => (Role::Pronoun, vec![]),
                (Role::Determiner, _) if self.numbers.articles.contains(&token.word) => {
                    (Role::Determiner, vec![crate::terms::INDEFINITE.into()])
                }
                // The "second" of "second floor".
                (Role::Unit, _)
                    if !before
                        .is_some_and(|it| matches!(it.role, Role::Number(_) | Role::Slot)) =>
                {
                    (Role::Content, token.terms.clone())
                }
                _ => continue,
            };
            tokens[at].role = role;
            tokens[at].terms = terms;
        }
    }
}

fn entries(table: &Item) -> impl Iterator<Item = (&str, &Item)> {
    table.as_table().into_iter().flatten()
}
