//! Decides which tool one request asks for, or why it cannot tell.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

use crate::language::Language;
use crate::parameter::{Kind, Parameter};
use crate::reading::Reading;
use crate::sentence::{Hold, Role, Sentence, Token};
use crate::tool::{Arguments, Tool};
use crate::vocabulary::{Vocabulary, outline};
use crate::{pointing, spelling, terms};

/// How many tools are read in full for one request.
const MAX_CANDIDATES: usize = 32;
/// By how much the best tool must beat the next for the matcher to be sure.
const MARGIN: f32 = 0.25;
const MAX_OPTIONS: usize = 3;

/// What one request comes to.
#[derive(Clone, Debug, PartialEq)]
pub enum Understanding {
    /// The tool is certain. A required value may still be missing.
    Sure(Match),
    /// One of these may be meant, and only the speaker can tell.
    Unsure(Vec<Match>),
    /// It would be this call, but for words that the call would ignore.
    Unknown {
        words: String,
        nearest: Match,
        /// Whether they stand where the name of a room or a machine would.
        is_target: bool,
    },
    /// These words are a reason not to act.
    Held {
        hold: Hold,
        words: String,
    },
    OutOfRange {
        tool: usize,
        parameter: String,
    },
    Nothing,
}

/// A call that a request may stand for.
#[derive(Clone, Debug, PartialEq)]
pub struct Match {
    /// Its position in [`Matcher::tools`].
    pub tool: usize,
    pub arguments: Arguments,
    pub reason: Reason,
    /// The words for what to do and for the kind of thing, which a later request may leave out.
    pub(crate) verbs: String,
    pub(crate) nouns: String,
    /// Whether it is for "that light", so that leaving out an optional room would be wrong.
    pub(crate) needs_target: bool,
}

impl Match {
    /// A request that is a tool's full name, and has no arguments.
    pub fn by_name(tool: usize, name: &str) -> Self {
        Self {
            tool,
            arguments: Arguments::default(),
            reason: Reason::Example(name.into()),
            verbs: String::new(),
            nouns: String::new(),
            needs_target: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reason {
    /// The request is this example.
    Example(String),
    /// These words of the request are the tool's.
    Words(Vec<String>),
    /// It repeats the call before it with other values.
    FollowUp,
    Model,
}

pub struct Matcher {
    pub(crate) language: &'static Language,
    tools: Vec<Tool>,
    pub(crate) vocabularies: Vec<Vocabulary>,
    /// For a term, a value's word or an example's outline: the tools that have it, and how much.
    postings: HashMap<String, Vec<(usize, f32)>>,
    /// Every word that is known, which are those that a misspelling is corrected to.
    spellings: BTreeSet<String>,
}

impl Matcher {
    pub fn new(language: &'static Language, tools: Vec<Tool>) -> Self {
        let vocabularies: Vec<_> = tools.iter().map(|it| Vocabulary::new(language, it)).collect();
        let mut postings: HashMap<String, Vec<(usize, f32)>> = HashMap::new();
        let mut spellings: BTreeSet<String> = language.spellings.iter().cloned().collect();
        for (tool, vocabulary) in vocabularies.iter().enumerate() {
            let values = vocabulary.parameters.iter().flat_map(|it| &it.tokens);
            let values: BTreeSet<&String> = values.map(|token| &token.word).collect();
            let terms =
                vocabulary.strengths.iter().map(|(term, strength)| (term.clone(), *strength));
            let examples = vocabulary.examples.keys().map(|it| (format!("example {it}"), 100.0));
            let of_values = values.iter().map(|word| (format!("value {word}"), 0.5));
            for (key, weight) in terms.chain(examples).chain(of_values) {
                postings.entry(key).or_default().push((tool, weight));
            }
            spellings.extend(values.into_iter().chain(&vocabulary.spellings).cloned());
        }
        Self { language, tools, vocabularies, postings, spellings }
    }

    pub fn language(&self) -> &'static Language {
        self.language
    }

    pub fn tools(&self) -> &[Tool] {
        &self.tools
    }

    pub fn parameters(&self, tool: usize) -> &[Parameter] {
        &self.vocabularies[tool].parameters
    }

    /// A tool's examples that cannot work, by their position, each with the reason.
    pub fn bad_examples(&self, tool: usize) -> &[(usize, String)] {
        &self.vocabularies[tool].problems
    }

    /// The first parameter that the call needs and that has no value yet.
    pub fn missing(&self, call: &Match) -> Option<&Parameter> {
        let parameters = self.parameters(call.tool);
        let is_given = |it: &Parameter| call.arguments.contains_key(&it.name);
        let targets = || parameters.iter().filter(|it| pointing::is_target(it));
        parameters.iter().find(|it| it.is_required && !is_given(it)).or_else(|| {
            let target = targets().min_by_key(|it| it.kind != Kind::Choice);
            target.filter(|_| call.needs_target && !targets().any(is_given))
        })
    }

    /// Whether `text` has a known verb that is not this tool's. A destructive tool has only the
    /// verbs of its name.
    pub fn lacks_verb(&self, tool: usize, text: &str) -> bool {
        let sentence = self.read(text);
        self.readings(&sentence, &[tool]).iter().any(|reading| {
            let verb = |at: &usize| Some(&sentence.tokens[*at]).filter(|it| it.is_action());
            let is_foreign = |verb: &Token| {
                self.tools[tool].is_destructive && !self.vocabularies[tool].is_named(&verb.terms[0])
            };
            reading.unexplained.iter().any(|at| verb(at).is_some())
                || reading.explained.iter().filter_map(verb).any(is_foreign)
        })
    }

    /// The parameter that an unknown word in this call was most likely meant for.
    pub fn open_choice(&self, call: &Match) -> Option<&Parameter> {
        let open = self.parameters(call.tool).iter();
        let mut open =
            open.filter(|it| it.kind == Kind::Choice && !call.arguments.contains_key(&it.name));
        self.missing(call).filter(|it| it.kind == Kind::Choice).or_else(|| open.next())
    }

    /// Reads `text` with its small misspellings corrected.
    pub(crate) fn read<'a>(&self, text: &'a str) -> Sentence<'a> {
        self.language.read_correcting(text, |word| {
            let is_known = self.spellings.contains(word)
                || self.language.knows(word)
                || self.postings.contains_key(&self.language.stem(word));
            let initial = word.chars().next().filter(|_| !is_known)?;
            let alike = self.spellings.range(initial.to_string()..);
            let mut alike = alike
                .take_while(|known| known.starts_with(initial))
                .filter(|known| spelling::is_slip(word, known));
            let first = alike.next()?;
            let stem = self.language.stem(first);
            alike.all(|other| self.language.stem(other) == stem).then(|| first.clone())
        })
    }

    /// The tools that have most in common with the sentence.
    pub(crate) fn candidates(&self, sentence: &Sentence<'_>) -> Vec<usize> {
        let mut keys = BTreeSet::from([format!("example {}", outline(sentence, |_| None))]);
        for token in &sentence.tokens {
            keys.insert(format!("value {}", token.word));
            for term in token.terms.iter().filter(|_| token.role != Role::Preposition) {
                keys.extend(terms::stands_for(term).chain([term.as_str()]).map(str::to_owned));
            }
        }
        let mut scores = vec![0.0_f32; self.tools.len()];
        for (tool, weight) in keys.iter().filter_map(|key| self.postings.get(key)).flatten() {
            scores[*tool] += weight;
        }
        let mut tools: Vec<usize> = (0..scores.len()).filter(|it| scores[*it] > 0.0).collect();
        tools.sort_by(|a, b| scores[*b].total_cmp(&scores[*a]));
        tools.truncate(MAX_CANDIDATES);
        tools
    }

    pub(crate) fn readings<'a>(
        &'a self,
        sentence: &'a Sentence<'a>,
        tools: &[usize],
    ) -> Vec<Reading<'a>> {
        let spans: Vec<(Range<usize>, String)> = sentence.spans().collect();
        let read = |&tool: &usize| Reading::new(sentence, &spans, (tool, &self.vocabularies[tool]));
        tools.iter().map(read).collect()
    }

    /// The readings that are not ruled out, the best first.
    pub(crate) fn ranked<'a>(&'a self, sentence: &'a Sentence<'a>) -> Vec<Reading<'a>> {
        let mut readings = self.readings(sentence, &self.candidates(sentence));
        readings.retain(|it| {
            let has_values = !it.filling.arguments.is_empty() && !it.filling.is_loose;
            let has_evidence = !it.explained.is_empty() || has_values || it.pattern.is_some();
            !it.is_opposed && (has_evidence || it.example.is_some())
        });
        if readings.iter().any(|it| it.example.is_some()) {
            readings.retain(|it| it.example.is_some());
        }
        let answers =
            |it: &Reading<'_>| it.is_question() && it.filling.vocabulary.answers_questions;
        let fewest = readings.iter().map(|it| it.unexplained.len()).min();
        if readings.iter().any(|it| answers(it) && Some(it.unexplained.len()) == fewest) {
            readings.retain(|it| it.filling.vocabulary.answers_questions);
        }
        readings.sort_by(|a, b| b.score.total_cmp(&a.score));
        readings
    }
}

/// What the best of these readings comes to.
pub(crate) fn judge(readings: &[Reading<'_>]) -> Understanding {
    let Some(best) = readings.first() else { return Understanding::Nothing };
    let sentence = best.filling.sentence;
    let values = best.filling.arguments.len();
    if best.unexplained.len() > best.explained.len() + values {
        return Understanding::Nothing;
    }
    if let Some(refusal) = refusal(best) {
        return refusal;
    }
    // A word that the answer to a question ignores does no harm, unless it says which thing is meant.
    let is_harmless = |at: &usize| {
        best.is_question()
            && best.unexplained.len() < best.explained.len() + values
            && !sentence.tokens[*at].is_action()
            && sentence.cue(*at).is_some()
            && !best.may_name_target(*at)
    };
    if let Some(&at) = best.unexplained.iter().find(|at| !is_harmless(at)) {
        let length = (at..).take_while(|at| best.unexplained.contains(at)).count();
        let words = sentence.quote(at..at + length).to_owned();
        let token = &sentence.tokens[at];
        let is_name = token.role == Role::Content && !token.is_action();
        let is_target = is_name && best.may_name_target(at);
        return Understanding::Unknown { words, nearest: matched(best), is_target };
    }
    let is_rival = |it: &&Reading<'_>| {
        best.score - it.score < MARGIN
            && it.hold.is_none()
            && it.unexplained.len() <= best.unexplained.len()
    };
    let rivals: Vec<&Reading<'_>> = readings.iter().filter(is_rival).collect();
    if rivals.len() == 1 && best.is_complete() {
        return Understanding::Sure(matched(best));
    }
    let options = rivals.into_iter().filter(|it| it.filling.out_of_range.is_none());
    Understanding::Unsure(options.take(MAX_OPTIONS).map(matched).collect())
}

/// Why this reading must not become a call, whoever chose it.
pub(crate) fn refusal(reading: &Reading<'_>) -> Option<Understanding> {
    if let Some((hold, range)) = &reading.hold {
        let words = reading.filling.sentence.quote(range.clone()).to_owned();
        return Some(Understanding::Held { hold: *hold, words });
    }
    let parameter = reading.filling.out_of_range?.name.clone();
    Some(Understanding::OutOfRange { tool: reading.tool, parameter })
}

pub(crate) fn matched(reading: &Reading<'_>) -> Match {
    let filling = &reading.filling;
    let tokens = filling.tokens();
    let (mut verbs, mut nouns) = (Vec::new(), Vec::new());
    for (at, token) in tokens.iter().enumerate() {
        let tail = tokens[at + 1..].iter().take_while(|it| it.is_tail).count();
        let is_setting = |it: &Parameter| it.is_setting && it.is_named_by(token);
        if token.is_action() || token.is_weak() || token.role == Role::Question {
            verbs.push(filling.sentence.quote(at..at + 1 + tail));
        } else if reading.explained.contains(&at)
            && !filling.vocabulary.parameters.iter().any(is_setting)
        {
            nouns.push(filling.sentence.quote(at..at + 1 + tail));
        }
    }
    let words = reading.explained.iter().map(|at| tokens[*at].word.clone());
    let reason = match reading.example.or(reading.pattern) {
        Some(example) => Reason::Example(example.to_owned()),
        None => Reason::Words(words.collect()),
    };
    let arguments = filling.arguments.clone();
    let needs_target = pointing::find(reading).is_some_and(|it| it.needs_target);
    let (verbs, nouns) = (verbs.join(" "), nouns.join(" "));
    Match { tool: reading.tool, arguments, reason, verbs, nouns, needs_target }
}
