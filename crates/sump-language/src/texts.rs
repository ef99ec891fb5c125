//! Finds the values of a sentence that no list holds: names, paths, queries and messages.

use std::ops::Range;

use crate::filling::Filling;
use crate::parameter::{Kind, Parameter};
use crate::sentence::{Hold, Role, Token};
use crate::terms;

fn is_text(kind: Kind) -> bool {
    matches!(kind, Kind::Name | Kind::Prose)
}

/// Takes a message or a query that a word announces. This comes first, since a room or a number
/// inside a message is only part of the message.
pub fn fill_prose(filling: &mut Filling<'_>) {
    let tokens = filling.tokens();
    for parameter in filling.open(|kind| kind == Kind::Prose) {
        let is_cue = |at: &usize| parameter.is_cued_by(tokens.get(*at));
        let Some(cue) = (0..tokens.len()).find(is_cue) else { continue };
        let mut start = cue + 1 + tokens[cue + 1..].iter().take_while(|it| it.is_tail).count();
        // The "that" of "remember that".
        if tokens.get(start).is_some_and(|it| matches!(it.role, Role::Pronoun | Role::Pause)) {
            start += 1;
        }
        let starts_request = |at: &usize| {
            let next = tokens[at + 1..].iter().find(|it| !it.is_link());
            let is_verb = next.is_some_and(|it| it.is_action() || it.is_weak());
            tokens[*at].role == Role::Connector && is_verb
        };
        let mut end = (start..tokens.len()).find(starts_request).unwrap_or(tokens.len());
        // "Search for cats in /tmp" has another parameter's value at its end.
        let closes = |at: &usize| {
            let next = tokens[at + 1..end].iter().find(|it| !it.is_padding());
            let is_path = next.is_some_and(|it| it.role == Role::Literal);
            let is_others = |it: &Parameter| {
                it.name != parameter.name
                    && it.is_cued_by(tokens.get(*at))
                    && (is_path || it.is_required)
            };
            parameter.closers.iter().any(|term| tokens[*at].has(term))
                || filling.vocabulary.parameters.iter().any(is_others)
        };
        end = (start + 1..end).rfind(closes).unwrap_or(end);
        while end > start && matches!(tokens[end - 1].role, Role::Pause | Role::Request) {
            end -= 1;
        }
        // What follows a quotation is no part of it.
        if tokens.get(start).is_some_and(|it| filling.sentence.is_quotation(it)) {
            end = start + 1;
        }
        if start < end && filling.is_free(start..end) {
            put(filling, parameter, start..end);
        }
    }
}

/// Takes paths, quotations, and the runs of words that mean nothing else to the tool.
pub fn fill_names(filling: &mut Filling<'_>) {
    let mut runs = runs(filling);
    for run in &runs {
        let takers = takers(filling, run);
        if let Some(parameter) = filling.announced(&takers, run.start) {
            put(filling, parameter, run.clone());
        }
    }
    // A path or a quotation is more surely a value than a word is.
    runs.sort_by_key(|run| filling.tokens()[run.start].role != Role::Literal);
    for run in runs {
        let parameter = filling.is_free(run.clone()).then(|| implied(filling, &run)).flatten();
        let Some(parameter) = parameter else { continue };
        let first = &filling.tokens()[run.start];
        let is_place =
            first.role == Role::Literal && parameter.terms.iter().any(|it| terms::is_place(it));
        let is_clock = first.role == Role::Hold(Hold::Time);
        filling.is_loose |= !(is_place || is_clock || filling.sentence.is_quotation(first));
        put(filling, parameter, run);
    }
}

fn takers<'a>(filling: &Filling<'a>, run: &Range<usize>) -> Vec<&'a Parameter> {
    let is_clock = filling.tokens()[run.start].role == Role::Hold(Hold::Time);
    let mut takers = filling.open(is_text);
    takers.retain(|it| !is_clock || it.has("time") || it.has("date"));
    takers
}

/// The parameter for a run that no word announces.
fn implied<'a>(filling: &Filling<'a>, run: &Range<usize>) -> Option<&'a Parameter> {
    let tokens = filling.tokens();
    let takers = takers(filling, run);
    let is_word = tokens[run.start].role == Role::Content;
    let is_exact = matches!(tokens[run.start].role, Role::Literal | Role::Hold(_));
    let cue = filling.sentence.cue(run.start);
    // A first word that is not known is a verb, and no name.
    let is_first =
        tokens[..run.start].iter().all(|it| it.role != Role::Determiner && it.is_padding());
    let is_phrase = |it: &&Token| it.role == Role::Content || it.has("of");
    let nouns = || tokens[run.end..].iter().take_while(is_phrase).filter(|it| !it.is_action());
    // "Black" in "black coffee" is "the kind of coffee".
    let describes = |it: &&Parameter| {
        let is_own = |term: &String| it.described.contains(term) || it.closers.contains(term);
        !is_first && is_word && nouns().any(|noun| noun.terms.iter().any(is_own))
    };
    let says_when = ["at", "by"].iter().any(|it| filling.sentence.follows(run.start, it));
    // "A book" is the name of no book.
    let mut lead = tokens[..run.start].iter().rev().take_while(|it| it.is_padding());
    let is_indefinite = lead.any(|it| it.has(terms::INDEFINITE));
    let is_needed = |it: &&Parameter| {
        let is_name = is_exact || !(is_first || says_when || is_indefinite);
        it.is_required && !filling.is_filled(it) && is_name
    };
    let continues = |it: &&Parameter| {
        let is_item = |cue: &Token| cue.is_link() || (is_exact && cue.role == Role::Literal);
        it.is_list && filling.is_filled(it) && cue.is_some_and(is_item)
    };
    let is_only = |_: &&Parameter| is_exact && takers.len() == 1;
    let all = || takers.iter().copied();
    all()
        .find(is_needed)
        .or_else(|| all().find(continues))
        .or_else(|| all().find(describes))
        .or_else(|| all().find(is_only))
}

fn runs(filling: &Filling<'_>) -> Vec<Range<usize>> {
    let tokens = filling.tokens();
    let is_foreign = |at: usize| {
        let token = &tokens[at];
        let is_named = filling.sentence.follows(at, "named");
        let is_joined = token.joined || tokens.get(at + 1).is_some_and(|next| next.joined);
        let is_known = token.is_action()
            || token.is_category
            || token.is_weak()
            || token.terms.iter().any(|term| filling.vocabulary.strength(term) > 0.25);
        let has_unit = tokens.get(at + 1).is_some_and(|next| next.role == Role::Unit);
        filling.is_free(at..at + 1)
            && match token.role {
                Role::Content => is_named || is_joined || !is_known,
                Role::Number(_) => !has_unit,
                _ => false,
            }
    };
    let mut runs: Vec<Range<usize>> = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        let is_alone = |it: &Token| matches!(it.role, Role::Literal | Role::Hold(Hold::Time));
        let last = runs.last_mut().filter(|it| it.end == at && !is_alone(&tokens[it.start]));
        match last {
            _ if is_alone(token) && filling.is_free(at..at + 1) => runs.push(at..at + 1),
            Some(run) if is_foreign(at) || (token.joined && filling.is_free(at..at + 1)) => {
                run.end += 1
            }
            None if is_foreign(at) => runs.push(at..at + 1),
            _ => {}
        }
    }
    runs
}

fn put<'a>(filling: &mut Filling<'a>, parameter: &'a Parameter, mut range: Range<usize>) {
    // In a message even "hello" and "again" count.
    if parameter.kind == Kind::Prose && filling.tokens()[range.start].role == Role::Content {
        let is_filler = |at: &usize| {
            let token = &filling.tokens()[*at];
            token.role == Role::Filler && !token.is_tail && filling.used[*at].is_none()
        };
        range.start -= (0..range.start).rev().take_while(is_filler).count();
        range.end += (range.end..filling.used.len()).take_while(is_filler).count();
    }
    let text = match &filling.tokens()[range.clone()] {
        [only] => &filling.sentence.text[only.span.clone()],
        _ => filling.sentence.quote(range.clone()),
    };
    filling.put(parameter, range, text.into());
}
