//! One parameter of a tool, in the form in which a sentence can fill it.

use std::collections::HashMap;

use serde_json::Value;

use crate::language::Language;
use crate::schema::Schema;
use crate::sentence::{Role, Token};
use crate::tool::{NamedValue, Tool};
use crate::{terms, words};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// One of a list of values, and nothing else.
    Choice,
    Number(Range),
    Flag,
    /// A name or a path.
    Name,
    /// A message or a query, in which any word may stand.
    Prose,
    /// An object, which no sentence spells out.
    Structure,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    pub least: Option<f64>,
    pub most: Option<f64>,
    pub is_whole: bool,
}

impl Range {
    pub fn contains(&self, number: f64) -> bool {
        self.least.is_none_or(|least| number >= least)
            && self.most.is_none_or(|most| number <= most)
            && (!self.is_whole || number.fract() == 0.0)
    }
}

#[derive(Debug)]
pub struct Parameter {
    pub name: String,
    pub kind: Kind,
    pub is_required: bool,
    pub is_list: bool,
    /// Its values, in their order.
    pub choices: Vec<Value>,
    /// The terms of its name.
    pub(crate) terms: Vec<String>,
    /// The terms of its description's first sentence.
    pub(crate) described: Vec<String>,
    pub(crate) unit: Option<String>,
    /// Terms that come just before its value, by custom or in an example.
    pub(crate) cues: Vec<String>,
    /// Terms that come just after its value in an example.
    pub(crate) closers: Vec<String>,
    /// Whether it says what to do, as a level or a colour does, and not what to do it to.
    pub(crate) is_setting: bool,
    /// Positions in `choices`, by [`words::key`]. `None` marks a name that two values share.
    by_key: HashMap<String, Option<usize>>,
    /// The same for actions and colours, which are found in any language and by any synonym.
    by_term: HashMap<String, usize>,
    /// The terms of the kind that it is named after, such as the colours.
    pub(crate) members: Vec<String>,
    /// The words of its values' names.
    pub(crate) tokens: Vec<Token>,
}

impl Parameter {
    pub(crate) fn all(language: &Language, tool: &Tool) -> Vec<Self> {
        let schema = Schema::new(&tool.input_schema);
        let required = schema.required();
        let parameter = |name: &str| {
            let mut parameter = Self::new(language, tool, name, &schema.property(name)?);
            parameter.is_required = required.contains(&name);
            Some(parameter)
        };
        schema.names().into_iter().filter_map(parameter).collect()
    }

    fn new(language: &Language, tool: &Tool, name: &str, whole: &Schema<'_>) -> Self {
        let is_list = whole.types().first() == Some(&"array");
        let items = whole.items();
        let schema = if is_list { &items } else { whole };
        let terms = language.terms_of_name(name);
        let description = words::first_sentence(whole.description().unwrap_or_default());
        let described = language.terms_of(description);
        let unit = terms.iter().chain(&described).find(|term| terms::is_unit(term)).cloned();
        let members: Vec<String> = terms.iter().flat_map(|it| language.members(it)).collect();
        let mut parameter = Self {
            name: name.into(),
            kind: kind(schema, &terms),
            is_required: false,
            is_list,
            choices: vec![],
            cues: terms.iter().flat_map(|term| terms::cues(term)).map(|&cue| cue.into()).collect(),
            closers: vec![],
            is_setting: !members.is_empty(),
            members,
            terms,
            described,
            unit,
            by_key: HashMap::new(),
            by_term: HashMap::new(),
            tokens: vec![],
        };
        parameter.is_setting |=
            matches!(parameter.kind, Kind::Number(_) | Kind::Flag) && !parameter.has("id");
        for value in schema.choices().into_iter().filter(|value| !value.is_null()) {
            parameter.add_choice(language, value.clone(), &[]);
        }
        for named in tool.values.get(name).into_iter().flatten() {
            parameter.add_named(language, named);
        }
        if !parameter.choices.is_empty() || tool.values.contains_key(name) {
            parameter.kind = Kind::Choice;
        }
        for named in tool.suggestions.get(name).into_iter().flatten() {
            if parameter.kind == Kind::Name {
                parameter.add_named(language, named);
            }
        }
        parameter
    }

    fn add_named(&mut self, language: &Language, named: &NamedValue) {
        let typed = matches!(self.kind, Kind::Number(_) | Kind::Flag);
        let value = typed.then(|| serde_json::from_str(&named.value).ok()).flatten();
        let value = value.unwrap_or_else(|| named.value.as_str().into());
        self.add_choice(language, value, &named.aliases);
    }

    fn add_choice(&mut self, language: &Language, value: Value, aliases: &[String]) {
        let own = spelled(&value);
        let sentence = language.read(&own);
        let key_of = |tokens: &[Token]| words::key(tokens.iter().map(|it| it.word.as_str()));
        let known = self.by_key.get(&key_of(&sentence.tokens)).copied().flatten();
        let at = known.filter(|at| self.choices[*at] == value).unwrap_or_else(|| {
            self.choices.push(value);
            self.choices.len() - 1
        });
        let spaced = Some(words::spaced(&own)).filter(|spaced| *spaced != own);
        for name in aliases.iter().chain([&own]).chain(&spaced) {
            let tokens = language.read(name).tokens;
            let entry = self.by_key.entry(key_of(&tokens)).or_insert(Some(at));
            *entry = entry.filter(|other| *other == at);
            let mut terms = tokens.iter().filter(|it| !it.is_weak()).flat_map(|it| &it.terms);
            if let (Some(term), None) = (terms.next(), terms.next())
                && tokens.iter().all(|token| token.role == Role::Content)
                && (terms::is_action(term) || language.kind_of(term).is_some())
            {
                self.by_term.entry(term.clone()).or_insert(at);
                self.is_setting |= terms::is_action(term) && !terms::is_reading(term);
            }
            self.tokens.extend(tokens);
        }
    }

    pub(crate) fn has(&self, term: &str) -> bool {
        self.terms.iter().any(|own| own == term)
    }

    pub(crate) fn choice_named(&self, key: &str) -> Option<&Value> {
        Some(&self.choices[(*self.by_key.get(key)?)?])
    }

    pub(crate) fn choice_meaning(&self, term: &str) -> Option<&Value> {
        Some(&self.choices[*self.by_term.get(term).filter(|_| self.is_setting)?])
    }

    /// Whether it takes this word as free text, and not as a value that it knows.
    pub(crate) fn is_text(&self, token: &Token) -> bool {
        matches!(self.kind, Kind::Name | Kind::Prose)
            && !self.tokens.iter().any(|own| own.word == token.word)
            && !token.terms.iter().any(|term| self.members.contains(term))
    }

    pub(crate) fn seconds(&self) -> Option<f64> {
        self.unit.as_deref().and_then(terms::seconds_in)
    }

    /// Whether this word announces its value.
    pub(crate) fn is_cued_by(&self, token: Option<&Token>) -> bool {
        token.is_some_and(|token| self.cues.iter().any(|cue| token.has(cue)))
    }

    /// Whether this word is its name, or part of it.
    pub(crate) fn is_named_by(&self, token: &Token) -> bool {
        token.role == Role::Content && token.terms.iter().any(|term| self.has(term))
    }
}

fn kind(schema: &Schema<'_>, terms: &[String]) -> Kind {
    let is_prose = terms.last().is_some_and(|term| terms::is_prose(term));
    match schema.types().into_iter().find(|name| *name != "null") {
        Some("boolean") => Kind::Flag,
        Some(name @ ("integer" | "number")) => {
            let (least, most) = schema.bounds();
            Kind::Number(Range { least, most, is_whole: name == "integer" })
        }
        Some("object" | "array") => Kind::Structure,
        _ if is_prose => Kind::Prose,
        _ => Kind::Name,
    }
}

/// A value as a person would write it.
pub fn spelled(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}
