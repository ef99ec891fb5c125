//! One sentence on its way to being calls. Nothing runs until every request in it is certain.

use sump_language::answers::{self, Given};
use sump_language::{Answer, Hold, Kind, Match, Understanding, proposal, understand};

use crate::catalog::Catalog;
use crate::model::Proposal;
use crate::reply::{Reply, Status};
use crate::wording;

/// How many tools a model is shown. A small model does worse with more.
const SHORT_LIST: usize = 6;

pub struct Plan {
    sentence: String,
    previous: Option<Match>,
    requests: Vec<Understanding>,
}

pub enum Next {
    Run(Vec<Match>),
    /// The answer goes to [`Plan::answer`].
    Ask(Reply),
    Decline(Reply),
}

pub enum Answered {
    Taken,
    /// It was an answer, but a wrong one, for this reason.
    Rejected(String),
    /// It was no answer to the question.
    Unrelated,
}

impl Plan {
    pub fn new(catalog: &Catalog, sentence: &str, previous: Option<Match>) -> Self {
        let requests = match catalog.named_scene(sentence) {
            Some(scene) => vec![Understanding::Sure(scene)],
            None => understand(&catalog.matcher, sentence, previous.as_ref()),
        };
        Self { sentence: sentence.into(), previous, requests }
    }

    pub fn sentence(&self) -> &str {
        &self.sentence
    }

    pub fn is_sure(&self) -> bool {
        self.requests.iter().all(|it| matches!(it, Understanding::Sure(_)))
    }

    /// The tools to show a model, if one could help. It is not asked to choose between tools that
    /// fit equally well, nor to overrule a reason to hold back.
    pub fn short_list(&self, catalog: &Catalog) -> Option<Vec<usize>> {
        let nearest = match &self.requests[..] {
            [Understanding::Nothing | Understanding::Held { hold: Hold::Statement, .. }] => None,
            [Understanding::Unknown { nearest, .. }] => Some(nearest.tool),
            [Understanding::Sure(found)]
                if catalog.matcher.missing(found)?.kind == Kind::Structure =>
            {
                Some(found.tool)
            }
            _ => return None,
        };
        let mut tools: Vec<usize> = nearest.into_iter().collect();
        let others = 0..catalog.matcher.tools().len().min(2 * SHORT_LIST);
        for tool in catalog.search(&self.sentence, SHORT_LIST).into_iter().chain(others) {
            if tools.len() < SHORT_LIST && !tools.contains(&tool) {
                tools.push(tool);
            }
        }
        (!tools.is_empty() && self.sentence.contains(char::is_alphabetic)).then_some(tools)
    }

    /// Takes the model's proposal if the sentence bears it out.
    pub fn consider(&mut self, catalog: &Catalog, Proposal { tool, arguments }: &Proposal) {
        if let Some(checked) = proposal::check(&catalog.matcher, &self.sentence, *tool, arguments) {
            self.requests = vec![checked];
        }
    }

    pub fn next(&self, catalog: &Catalog) -> Next {
        let matcher = &catalog.matcher;
        let mut ready = Vec::new();
        let mut question = None;
        for request in &self.requests {
            let asked = match request {
                Understanding::Sure(found) => match matcher.missing(found) {
                    None => {
                        ready.push(found.clone());
                        continue;
                    }
                    Some(parameter) if parameter.kind == Kind::Structure => {
                        let values =
                            [("tool", &*catalog.name(found.tool)), ("parameter", &parameter.name)];
                        return Next::Decline(Reply::new(
                            Status::Declined,
                            catalog.say("structure", &values),
                        ));
                    }
                    Some(parameter) => wording::ask_value(catalog, found.tool, parameter),
                },
                Understanding::Unsure(options) => wording::ask_which(catalog, options),
                Understanding::Unknown { words, nearest, is_target: true }
                    if let Some(parameter) = matcher.open_choice(nearest) =>
                {
                    wording::ask_instead(catalog, words, nearest.tool, parameter)
                }
                declined => {
                    return Next::Decline(wording::decline(catalog, &self.sentence, declined));
                }
            };
            question.get_or_insert(asked);
        }
        question.map_or(Next::Run(ready), Next::Ask)
    }

    /// Applies `text` to the first request that is not certain.
    pub fn answer(&mut self, catalog: &Catalog, text: &str) -> Answered {
        let matcher = &catalog.matcher;
        let is_open = |it: &&mut Understanding| !matches!(it, Understanding::Sure(found) if matcher.missing(found).is_none());
        let Some(request) = self.requests.iter_mut().find(is_open) else {
            return Answered::Unrelated;
        };
        let is_offered = |scene: &Match| match &*request {
            Understanding::Unsure(options) => options.iter().any(|it| it.tool == scene.tool),
            _ => false,
        };
        if catalog.named_scene(text).is_some_and(|scene| !is_offered(&scene)) {
            return Answered::Unrelated;
        }
        match request {
            Understanding::Unsure(options) => {
                let by_name = options.iter().position(|it| catalog.name(it.tool) == text.trim());
                let Some(at) = by_name.or_else(|| answers::option(matcher, options, text)) else {
                    return Answered::Unrelated;
                };
                *request = Understanding::Sure(options.swap_remove(at));
            }
            Understanding::Sure(found) => {
                let Some(parameter) = matcher.missing(found) else { return Answered::Unrelated };
                // Any words would do as free text, so a change of mind must be told apart.
                let is_aside = || match matcher.language().answer(text) {
                    Some(Answer::Option(_)) => false,
                    Some(_) => true,
                    None => {
                        parameter.kind == Kind::Name && Self::new(catalog, text, None).is_sure()
                    }
                };
                if matches!(parameter.kind, Kind::Name | Kind::Prose) && is_aside() {
                    return Answered::Unrelated;
                }
                match answers::value(matcher, parameter, text) {
                    Given::Value(value) => found.arguments.insert(parameter.name.clone(), value),
                    Given::OutOfRange => {
                        return Answered::Rejected(wording::out_of_range(catalog, parameter));
                    }
                    Given::Nothing => return no_value(catalog, text),
                };
            }
            // The sentence is read again with the value in place of the unknown words, so that
            // any other word which does not fit still stops it.
            Understanding::Unknown { words, nearest, .. } => {
                let given =
                    matcher.open_choice(nearest).map(|it| answers::value(matcher, it, text));
                let Some(Given::Value(_)) = given else { return no_value(catalog, text) };
                let value = text.trim_end_matches(['.', '!', '?', ' ']);
                let sentence = replace_words(&self.sentence, words, value);
                *self = Self::new(catalog, &sentence, self.previous.take());
            }
            _ => return Answered::Unrelated,
        }
        Answered::Taken
    }
}

/// What an answer that is no value comes to. A short one keeps the question open, unless it is a
/// request of its own or is said to the assistant.
fn no_value(catalog: &Catalog, text: &str) -> Answered {
    let is_aside =
        !matches!(catalog.matcher.language().answer(text), None | Some(Answer::Option(_)));
    if is_aside
        || !answers::is_short(&catalog.matcher, text)
        || Plan::new(catalog, text, None).is_sure()
    {
        return Answered::Unrelated;
    }
    Answered::Rejected(catalog.say("unknown", &[("words", text.trim())]))
}

fn replace_words(sentence: &str, words: &str, value: &str) -> String {
    let is_whole = |at: &usize| {
        !sentence[..*at].ends_with(char::is_alphabetic)
            && !sentence[at + words.len()..].starts_with(char::is_alphabetic)
    };
    match sentence.match_indices(words).map(|it| it.0).find(is_whole) {
        Some(at) => format!("{}{value}{}", &sentence[..at], &sentence[at + words.len()..]),
        None => sentence.into(),
    }
}
