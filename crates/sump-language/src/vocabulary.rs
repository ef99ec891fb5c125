//! The words that speak for one tool: those of its name, its description and its examples.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::language::Language;
use crate::parameter::{Kind, Parameter};
use crate::sentence::{Role, Sentence, Token};
use crate::tool::{Effect, Tool};
use crate::{terms, words};

// How much a term says for a tool, from 0 to 1, by where it stands.
const IN_NAME: f32 = 1.0;
const IN_SERVER: f32 = 0.9;
const IN_SUMMARY: f32 = 0.6;
const IN_PARAMETER: f32 = 0.5;
const IN_ONE_EXAMPLE: f32 = 0.35;
const IN_DETAILS: f32 = 0.2;
/// What is left of that for a term that only stands for the tool's own, as "on" does for "start".
const STAND_IN: f32 = 0.65;
const MAX_DESCRIPTION_BYTES: usize = 1000;

pub struct Vocabulary {
    pub parameters: Vec<Parameter>,
    /// The terms of the tool's name.
    pub name: Vec<String>,
    pub strengths: HashMap<String, f32>,
    /// The words behind those terms, as written.
    pub spellings: HashSet<String>,
    /// Each example by its [`outline`].
    pub examples: HashMap<String, String>,
    /// The terms of each example that has no slot.
    pub example_terms: Vec<BTreeSet<String>>,
    /// Whether a question may call it.
    pub answers_questions: bool,
    /// Examples that cannot work, by their position, each with the reason.
    pub problems: Vec<(usize, String)>,
}

impl Vocabulary {
    pub fn new(language: &Language, tool: &Tool) -> Self {
        let name = language.terms_of_name(&tool.name);
        let changes = |term: &String| term == "set" || terms::is_change(term);
        let is_named_like_read =
            name.iter().any(|term| terms::is_reading(term)) && !name.iter().any(changes);
        let mut own = Self {
            parameters: Parameter::all(language, tool),
            answers_questions: tool.effect == Effect::Read
                || (tool.effect == Effect::Unstated && is_named_like_read),
            name,
            strengths: HashMap::new(),
            spellings: HashSet::new(),
            examples: HashMap::new(),
            example_terms: vec![],
            problems: vec![],
        };
        let description = &tool.description;
        let description = &description[..description.floor_char_boundary(MAX_DESCRIPTION_BYTES)];
        let summary = words::first_sentence(description);
        let name = words::spaced(&tool.name);
        own.add(own.name.clone(), IN_NAME);
        own.add_text(language, &name, IN_NAME);
        own.add_text(language, &words::spaced(&tool.server), IN_SERVER);
        own.add_text(language, summary, IN_SUMMARY);
        // The details often name other tools, and what those do.
        let details = language.terms_of(&description[summary.len()..]);
        own.add(details.into_iter().filter(|term| !terms::is_action(term)), IN_DETAILS);
        let of_parameters = own.parameters.iter().flat_map(|it| it.terms.iter().chain(&it.unit));
        let of_parameters = of_parameters.filter(|term| !terms::is_action(term));
        own.add(of_parameters.cloned().collect::<Vec<_>>(), IN_PARAMETER);
        // A name such as `do_not_disturb` can be said, although it holds a negation.
        let said = language.read(&name);
        if said.tokens.iter().any(|token| matches!(token.role, Role::Hold(_))) {
            own.examples.insert(outline(&said, |_| None), name.clone());
        }
        for (at, example) in tool.examples.iter().enumerate() {
            if let Err(problem) = own.add_example(&language.read(example)) {
                own.problems.push((at, problem));
            }
        }
        own
    }

    fn add(&mut self, terms: impl IntoIterator<Item = String>, strength: f32) {
        for term in terms.into_iter().collect::<BTreeSet<_>>() {
            let known = self.strengths.entry(term).or_default();
            *known += (1.0 - *known) * strength;
        }
    }

    fn add_text(&mut self, language: &Language, text: &str, strength: f32) {
        let terms = language.terms_of(text);
        // A cleaner cleans, and a speaker speaks.
        let verbs = terms.iter().filter_map(|it| it.strip_suffix("er")).filter(|it| it.len() > 3);
        let verbs: Vec<String> = verbs.filter(|it| !terms::is_action(it)).map(Into::into).collect();
        self.add(verbs, strength * STAND_IN);
        self.add(terms, strength);
        self.spellings.extend(words::split(text, false).into_iter().map(|word| word.text));
    }

    fn add_example(&mut self, example: &Sentence<'_>) -> Result<(), String> {
        let tokens = &example.tokens;
        let slots = || tokens.iter().enumerate().filter(|it| it.1.role == Role::Slot);
        let position = |slot: &Token| self.parameters.iter().position(|it| it.name == slot.word);
        let mut places = Vec::new();
        for (at, slot) in slots() {
            let Some(parameter) = position(slot) else {
                let names: Vec<&str> = self.parameters.iter().map(|it| it.name.as_str()).collect();
                let advice = crate::spelling::suggestion(&slot.word, &names, "parameters");
                return Err(format!("the tool has no parameter `{}`; {advice}", slot.word));
            };
            places.push((at, parameter));
        }
        if !self.answers_questions && example.is_question(|_| true) {
            return Err("it is a question, and a question calls only a tool that reads".into());
        }
        for (at, parameter) in places {
            let parameter = &mut self.parameters[parameter];
            let after = tokens[at + 1..].iter().find(|token| !token.is_padding());
            if parameter.kind != Kind::Choice {
                parameter.cues.extend(example.cue(at).and_then(|it| it.terms.last().cloned()));
                parameter.closers.extend(after.and_then(|it| it.terms.first().cloned()));
            }
        }
        // A value in an example says nothing about the tool: "kitchen" is no word for "dim".
        let is_value = |token: &Token| {
            let mut values = self.parameters.iter().flat_map(|it| &it.tokens);
            !token.is_action()
                && !token.terms.iter().any(|term| self.strengths.contains_key(term))
                && values.any(|value| value.word == token.word)
        };
        let in_whole_value = example.spans().filter(|(_, key)| {
            self.parameters.iter().any(|parameter| parameter.choice_named(key).is_some())
        });
        let in_whole_value: HashSet<usize> = in_whole_value.flat_map(|span| span.0).collect();
        let content = tokens.iter().enumerate().filter(|(at, token)| {
            token.role == Role::Content && !(in_whole_value.contains(at) && is_value(token))
        });
        let content: Vec<&Token> = content.map(|it| it.1).collect();
        let terms: BTreeSet<String> = content.iter().flat_map(|it| it.terms.clone()).collect();
        self.spellings.extend(content.iter().map(|token| token.word.clone()));
        self.add(terms.clone(), IN_ONE_EXAMPLE);
        let strong: BTreeSet<String> = terms.into_iter().filter(|it| !terms::is_weak(it)).collect();
        if !strong.is_empty() && slots().next().is_none() {
            self.example_terms.push(strong);
        }
        self.examples.insert(outline(example, |_| None), example.text.to_owned());
        Ok(())
    }

    /// How much this term says for the tool, or 0.
    pub fn strength(&self, term: &str) -> f32 {
        let own = |term: &str| self.strengths.get(term).copied().unwrap_or(0.0);
        terms::stands_for(term).map(|other| own(other) * STAND_IN).fold(own(term), f32::max)
    }

    pub fn is_named(&self, term: &str) -> bool {
        self.name.iter().any(|own| own == term)
    }

    /// Whether the tool is named for the opposite of this term.
    pub fn opposes(&self, term: &str) -> bool {
        !self.is_named(term) && terms::opposites(term).any(|opposite| self.is_named(opposite))
    }
}

/// What is left of a sentence without its politeness and its choice of synonyms. `slot` names the
/// parameter that the token at a position has filled.
pub fn outline<'a>(sentence: &Sentence<'_>, slot: impl Fn(usize) -> Option<&'a str>) -> String {
    let mut parts: Vec<String> = Vec::new();
    for (at, token) in sentence.tokens.iter().enumerate() {
        let part = match (slot(at), token.role) {
            (_, Role::Unit) => token.terms.join(" "),
            (Some(name), _) => format!("{{{name}}}"),
            (None, Role::Slot) => format!("{{{}}}", token.word),
            _ if token.is_padding() => continue,
            _ if token.terms.is_empty() => token.word.clone(),
            _ => token.terms.join(" "),
        };
        if parts.last() != Some(&part) {
            parts.push(part);
        }
    }
    if parts.is_empty() {
        // An example may be all politeness, as "thank you" is.
        let words = sentence.tokens.iter().filter(|token| token.role != Role::Pause);
        parts.extend(words.map(|token| token.word.clone()));
    }
    parts.join(" ")
}
