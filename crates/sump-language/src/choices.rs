//! Finds the values of a sentence that come from a list: rooms, colours, "on" and "off".

use std::ops::Range;

use crate::filling::Filling;
use crate::parameter::{Kind, Parameter};
use crate::sentence::{Role, Token};
use crate::terms;

/// `spans` are those of [`crate::sentence::Sentence::spans`].
pub fn fill_named(filling: &mut Filling<'_>, spans: &[(Range<usize>, String)]) {
    let tokens = filling.tokens();
    let parameters = &filling.vocabulary.parameters;
    for (range, key) in spans {
        if !parameters.iter().any(|parameter| parameter.choice_named(key).is_some()) {
            continue;
        }
        // "Sandbox" is not the machine that "sandbox-2" names.
        let is_cut = |at: usize| tokens.get(at).is_some_and(|it| it.joined && !it.is_padding());
        let is_part = is_cut(range.end) || (is_cut(range.start) && is_noun(tokens, range.start));
        // "All" may be a value, but not the "on" of "on the left".
        let is_grammar = tokens[range.clone()]
            .iter()
            .all(|it| matches!(it.role, Role::Filler | Role::Preposition | Role::Request));
        if !filling.is_free(range.clone()) || is_part || is_grammar {
            continue;
        }
        let mut takers = filling.open(|_| true);
        takers.retain(|parameter| parameter.choice_named(key).is_some());
        let Some(parameter) = filling.announced(&takers, range.start).or(takers.first().copied())
        else {
            continue;
        };
        if let Some(value) = parameter.choice_named(key) {
            filling.put(parameter, range.clone(), value.clone());
        }
    }
}

/// Whether the word before `at` could be the start of the same name.
fn is_noun(tokens: &[Token], at: usize) -> bool {
    matches!(tokens[at - 1].role, Role::Content | Role::Number(_))
}

/// Fills what is said by any word of the right meaning, as "deactivate" says `state = "off"`.
pub fn fill_meant(filling: &mut Filling<'_>) {
    for (at, token) in filling.tokens().iter().enumerate() {
        if token.role != Role::Content || !filling.is_free(at..at + 1) {
            continue;
        }
        let term = &token.terms[0];
        let value = |parameter: &Parameter| match parameter.kind {
            Kind::Choice => {
                let mut meanings = [term.as_str()].into_iter().chain(terms::stands_for(term));
                meanings.find_map(|term| parameter.choice_meaning(term)).cloned()
            }
            Kind::Flag => flag(parameter, token, filling).map(Into::into),
            Kind::Name => parameter.members.contains(term).then(|| term.as_str().into()),
            Kind::Number(_) | Kind::Prose | Kind::Structure => None,
        };
        let open = filling.open(|_| true);
        if let Some((parameter, value)) = open.into_iter().find_map(|it| Some((it, value(it)?))) {
            filling.put(parameter, at..at + 1, value);
        }
    }
}

fn flag(parameter: &Parameter, token: &Token, filling: &Filling<'_>) -> Option<bool> {
    let term = token.terms[0].as_str();
    let switch = match term {
        "on" => Some(true),
        "off" => Some(false),
        _ => None,
    };
    let has_switch = || filling.tokens().iter().any(|it| it.is_action() && it.has("off"));
    // The "off" of `turn_off` belongs to the tool, and not to its flag `force`.
    if switch.is_some() && filling.vocabulary.is_named(term) && !parameter.has("on") {
        return None;
    }
    match &parameter.terms[..] {
        [own] if own == term && (own == "off" || !has_switch()) => Some(true),
        [own] if terms::opposites(own).any(|opposite| opposite == term) => Some(false),
        // In "turn on the lights", "on" is not for a flag that the sentence does not name.
        own => switch.filter(|_| {
            let is_named = filling.tokens().iter().any(|it| parameter.is_named_by(it));
            is_named || own.iter().all(|term| terms::is_switch(term))
        }),
    }
}
