//! One sentence, read as a request for one tool: how well it fits, and what does not fit.

use std::ops::Range;

use crate::filling::Filling;
use crate::parameter::{Kind, Parameter};
use crate::phrases::words_of;
use crate::sentence::{Hold, Role, Sentence, Token};
use crate::vocabulary::{Vocabulary, outline};
use crate::{choices, quantities, terms, texts};

// What counts for and against a tool. A word of its name counts 1.
const LISTED_VALUE: f32 = 1.0;
/// A path or a quotation.
const EXACT_TEXT: f32 = 0.7;
const FREE_TEXT: f32 = 0.15;
/// For "lamp" in "Bedroom Lamp", which tells a light from a fan.
const WORD_OF_VALUE: f32 = 0.7;
const WEAK_VERB: f32 = 0.25;
const SAME_AS_PATTERN: f32 = 0.4;
const UNEXPLAINED: f32 = -0.7;
const UNSAID_NAME: f32 = -0.3;
const MISSING_VALUE: f32 = -0.3;

/// The strength above which a term is the tool's own: it is in the name, the summary or two examples.
const OWN_TERM: f32 = 0.55;

pub struct Reading<'a> {
    pub tool: usize,
    pub filling: Filling<'a>,
    pub score: f32,
    /// The positions of the words that speak for the tool.
    pub explained: Vec<usize>,
    /// The positions of the words that the call would ignore.
    pub unexplained: Vec<usize>,
    pub hold: Option<(Hold, Range<usize>)>,
    /// Whether the sentence asks for the opposite of what the tool does.
    pub is_opposed: bool,
    /// The example that the sentence is, word for word.
    pub example: Option<&'a str>,
    /// The example that it is once its values are put in the slots.
    pub pattern: Option<&'a str>,
}

impl<'a> Reading<'a> {
    pub fn new(
        sentence: &'a Sentence<'a>,
        spans: &[(Range<usize>, String)],
        (tool, vocabulary): (usize, &'a Vocabulary),
    ) -> Self {
        let mut filling = Filling::new(sentence, vocabulary);
        texts::fill_prose(&mut filling);
        choices::fill_named(&mut filling, spans);
        choices::fill_meant(&mut filling);
        quantities::fill(&mut filling);
        texts::fill_names(&mut filling);
        let example = |outline: String| vocabulary.examples.get(&outline).map(String::as_str);
        let mut reading = Self {
            tool,
            score: 0.0,
            explained: vec![],
            unexplained: vec![],
            hold: None,
            is_opposed: false,
            example: example(outline(sentence, |_| None)),
            pattern: example(outline(sentence, |at| filling.used[at].map(|it| it.name.as_str()))),
            filling,
        };
        reading.weigh_words();
        reading.weigh_tool();
        if reading.example.or(reading.pattern).is_some() {
            reading.unexplained.clear();
            // An example outranks the tool's name, but a sentence that is only like it does not.
            let is_verbatim = |it: &str| words_of(it) == words_of(sentence.text);
            reading.is_opposed &= !reading.example.is_some_and(is_verbatim);
        } else {
            reading.hold = reading.find_hold();
        }
        if reading.is_question() && !vocabulary.answers_questions {
            reading.hold = Some((Hold::Question, 0..0));
        }
        reading
    }

    fn vocabulary(&self) -> &'a Vocabulary {
        self.filling.vocabulary
    }

    /// The words that are in no argument, with their positions.
    fn rest(&self) -> impl Iterator<Item = (usize, &'a Token)> {
        self.filling.tokens().iter().enumerate().filter(|it| self.filling.used[it.0].is_none())
    }

    pub fn is_question(&self) -> bool {
        let sentence = self.filling.sentence;
        let first = self.rest().map(|it| it.1).find(|it| it.role == Role::Content);
        // "Check the lights" asks, unless that is what the tool is called.
        let asks_to_see = first.is_some_and(|it| it.has("get"))
            && !self.vocabulary().is_named("get")
            && self.example.or(self.pattern).is_none();
        let is_in_prose =
            |at: usize| self.filling.used[at].is_some_and(|it| it.kind == Kind::Prose);
        asks_to_see || sentence.is_question(|at| !is_in_prose(at))
    }

    fn weigh_words(&mut self) {
        let vocabulary = self.vocabulary();
        let asks_state = self.is_question() && vocabulary.answers_questions;
        let mut counted: Vec<&str> = Vec::new();
        for (at, token) in self.filling.tokens().iter().enumerate() {
            let strengths = || token.terms.iter().map(|term| vocabulary.strength(term));
            if let Some(parameter) = self.filling.used[at] {
                let before = at.checked_sub(1).and_then(|at| self.filling.used[at]);
                let is_text = parameter.is_text(token) && !parameter.is_setting;
                if before.is_none_or(|before| before.name != parameter.name) {
                    let is_exact = token.role == Role::Literal && !self.filling.is_loose;
                    let text = if is_exact { EXACT_TEXT } else { FREE_TEXT };
                    self.score += if is_text { text } else { LISTED_VALUE };
                }
                if !is_text && token.role == Role::Content {
                    self.score += WORD_OF_VALUE * strengths().fold(0.0, f32::max);
                }
                continue;
            }
            match token.role {
                Role::Content if token.is_weak() => {
                    self.score += WEAK_VERB * strengths().sum::<f32>();
                    let changes = token.has("set") && vocabulary.strength("set") == 0.0;
                    self.is_opposed |= changes && vocabulary.answers_questions && !asks_state;
                }
                // "Is the light on?" is for whatever tells the light's state.
                Role::Content
                    if asks_state && token.is_state() && strengths().all(|it| it == 0.0) => {}
                Role::Content if self.is_category(at) => {
                    self.score += vocabulary.strength(&token.terms[0])
                }
                Role::Content => {
                    self.is_opposed |= token.terms.iter().any(|term| vocabulary.opposes(term));
                    // "Brighter" is "up" and "light", and needs a tool that knows both.
                    if strengths().any(|strength| strength == 0.0) && !self.is_about_value(token) {
                        self.unexplained.push(at);
                        continue;
                    }
                    self.explained.push(at);
                    for term in &token.terms {
                        if !counted.contains(&term.as_str()) {
                            counted.push(term);
                            self.score += vocabulary.strength(term);
                        }
                    }
                }
                Role::Number(_) | Role::Most | Role::Least | Role::Literal | Role::Slot => {
                    self.unexplained.push(at);
                }
                _ => {}
            }
        }
        self.score += UNEXPLAINED * self.unexplained.len() as f32;
    }

    /// Whether the word at `at` is a general noun beside a known one, as in "coffee machine".
    fn is_category(&self, at: usize) -> bool {
        let tokens = self.filling.tokens();
        let is_known = |at: usize| {
            tokens.get(at).is_some_and(|token| {
                let is_own = token.terms.iter().any(|it| self.vocabulary().strength(it) > 0.0);
                let is_noun = token.role == Role::Content && !token.is_action() && !token.is_weak();
                self.filling.used[at].is_some() || (is_noun && is_own && !token.is_category)
            })
        };
        let next =
            (at + 1..tokens.len()).find(|at| !tokens[*at].has("of") && !tokens[*at].is_padding());
        tokens[at].is_category && (next.is_some_and(is_known) || (at > 0 && is_known(at - 1)))
    }

    /// Whether the word only says what a value is, as "machine" does in "the machine sandbox", or
    /// which way it lies, as "up" does in "up to 50".
    fn is_about_value(&self, token: &Token) -> bool {
        let is_given = |it: &&Parameter| self.filling.is_filled(it);
        self.vocabulary().parameters.iter().filter(is_given).any(|parameter| {
            let is_number = matches!(parameter.kind, Kind::Number(_)) && !parameter.has("step");
            token.terms.iter().all(|term| {
                (is_number && terms::is_direction(term))
                    || (!terms::is_action(term) && parameter.described.contains(term))
                    || self.vocabulary().strength(term) > 0.0
            })
        })
    }

    fn weigh_tool(&mut self) {
        let vocabulary = self.vocabulary();
        let is_needless = |term: &str| {
            terms::is_weak(term) || (vocabulary.answers_questions && terms::is_reading(term))
        };
        let unsaid = vocabulary.name.iter().filter(|term| !is_needless(term) && !self.says(term));
        self.score += UNSAID_NAME * unsaid.count() as f32;
        let parameters = || vocabulary.parameters.iter();
        let lacks_value = parameters().any(|it| it.is_required && !self.filling.is_filled(it));
        let sets_nothing = vocabulary.is_named("set")
            && parameters().any(|it| it.is_setting)
            && !self.has_setting();
        if lacks_value || sets_nothing {
            self.score += MISSING_VALUE;
        }
        if self.pattern.is_some() {
            self.score += SAME_AS_PATTERN;
        }
    }

    /// Whether the sentence has this term, or a value of the parameter that is named for it.
    fn says(&self, term: &str) -> bool {
        let means = |own: &String| own == term || terms::stands_for(own).any(|it| it == term);
        // A bare number could be for any level, so it does not say "volume".
        let is_for_it = |it: &&Parameter| it.has(term) && !matches!(it.kind, Kind::Number(_));
        let content = self.filling.tokens().iter().filter(|it| it.role == Role::Content);
        content.flat_map(|token| &token.terms).any(means)
            || self.filling.used.iter().flatten().any(is_for_it)
    }

    /// Whether it has a value that is more than some words which nothing else wanted.
    fn has_exact_value(&self) -> bool {
        self.filling.tokens().iter().zip(&self.filling.used).any(|(token, parameter)| {
            parameter.is_some_and(|it| token.role == Role::Literal || !it.is_text(token))
        })
    }

    pub fn has_setting(&self) -> bool {
        self.filling.used.iter().flatten().any(|parameter| parameter.is_setting)
    }

    fn find_hold(&self) -> Option<(Hold, Range<usize>)> {
        let tokens = self.filling.tokens();
        let is_read = self.vocabulary().answers_questions;
        let hold = |(at, token): (usize, &Token)| {
            let unit = tokens.get(at + 1).filter(|it| it.role == Role::Unit);
            let is_duration = unit.is_some_and(|it| terms::seconds_in(&it.terms[0]).is_some());
            let is_hour = unit.is_none() && self.filling.sentence.follows(at, "at");
            let length = tokens[at..].iter().take_while(|it| it.role == token.role).count();
            match token.role {
                Role::Hold(Hold::Statement) if is_read => None,
                Role::Hold(hold) => Some((hold, at..at + length)),
                Role::Number(_) if is_duration => Some((Hold::Time, at..at + 2)),
                Role::Number(_) if is_hour => Some((Hold::Time, at - 1..at + 1)),
                _ => None,
            }
        };
        let is_request = tokens.iter().any(|token| token.role == Role::Request);
        let state = self.filling.sentence.state().filter(|at| self.filling.is_free(*at..at + 1));
        let state = state.filter(|_| !is_read && !is_request).map(|_| (Hold::Statement, 0..0));
        // A statement may go to the model, so any other reason comes first.
        self.rest().filter_map(hold).chain(state).min_by_key(|it| it.0 == Hold::Statement)
    }

    /// Whether the sentence says what to do and what to do it to. "The kitchen lights" lacks the
    /// first, and "turn it off" the second.
    pub fn is_complete(&self) -> bool {
        let vocabulary = self.vocabulary();
        let words = || self.explained.iter().map(|at| &self.filling.tokens()[*at]);
        let terms = || words().flat_map(|token| &token.terms);
        let has_values = !self.filling.arguments.is_empty();
        let is_own = |term: &String| vocabulary.strength(term) > OWN_TERM;
        if self.example.or(self.pattern).is_some() {
            return true;
        }
        // "Start the dishwasher" is not for a tool that starts machines of any name.
        if self.filling.is_loose && !terms().any(|term| is_own(term) && !terms::is_action(term)) {
            return false;
        }
        if vocabulary.answers_questions {
            return terms().any(|term| is_own(term) && !terms::is_reading(term))
                || (has_values && terms().any(is_own))
                || (self.has_exact_value() && self.is_question());
        }
        let has_object = has_values || terms().any(|term| !terms::is_transitive(term));
        // A tool that "turns on or off" might do either.
        let is_one_way = |term: &str| {
            vocabulary.is_named(term)
                || terms::opposites(term)
                    .all(|it| vocabulary.strength(it) < vocabulary.strength(term))
        };
        // One example alone does not make an action the tool's own.
        let has_action = terms().any(|it| terms::is_action(it) && is_own(it) && is_one_way(it));
        let verb = vocabulary.name.iter().find(|term| !terms::is_weak(term));
        let names_action = vocabulary.name.iter().any(|term| terms::is_action(term));
        let has_verb =
            self.rest().any(|(_, it)| it.is_weak() && vocabulary.strength(&it.terms[0]) > 0.0);
        let is_named = !names_action
            && verb.is_some_and(|verb| terms().any(|term| term == verb))
            && (has_verb || !vocabulary.is_named("set"));
        let is_like_example = vocabulary
            .example_terms
            .iter()
            .any(|example| example.iter().all(|term| terms().any(|said| said == term)));

        let only_begins =
            vocabulary.name.iter().all(|it| !terms::is_action(it) || it == "start" || it == "add");
        let is_setting = (self.has_exact_value() || words().next().is_some())
            && ((only_begins && self.has_setting()) || (!names_action && has_verb && has_values));
        has_object && (has_action || is_named || is_like_example || is_setting)
    }

    /// Whether an unknown word at `at` may say which thing is meant, as "attic" does in "the
    /// attic lights" and "lights in the attic".
    pub fn may_name_target(&self, at: usize) -> bool {
        let tokens = self.filling.tokens();
        let is_unknown = |at: &usize| self.unexplained.contains(at);
        let before = (0..at).rfind(|at| !is_unknown(at) && tokens[*at].role != Role::Filler);
        let after = (at..tokens.len()).find(|at| !is_unknown(at));
        let is_after_lead = before.is_some_and(|at| {
            matches!(tokens[at].role, Role::Determiner | Role::Preposition | Role::Content)
        });
        tokens[at].role != Role::Content
            || is_after_lead
            || after.is_some_and(|at| {
                // In "nuke sandbox", the word before the value can only be the verb.
                let is_object =
                    self.filling.used[at].is_some() && !tokens.iter().any(Token::is_action);
                tokens[at].role == Role::Content && !tokens[at].is_action() && !is_object
            })
    }
}
