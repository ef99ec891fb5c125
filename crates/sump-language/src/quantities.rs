//! Gives each number of a sentence to the parameter that it is meant for.

use serde_json::Value;

use crate::filling::Filling;
use crate::parameter::{Kind, Parameter, Range};
use crate::sentence::{Role, Token};
use crate::terms;

pub fn fill(filling: &mut Filling<'_>) {
    let tokens = filling.tokens();
    let mut durations = Vec::new();
    for (at, token) in tokens.iter().enumerate() {
        if !filling.is_free(at..at + 1) {
            continue;
        }
        let unit = tokens.get(at + 1).filter(|it| it.role == Role::Unit).map(|it| &*it.terms[0]);
        match (token.role, unit.and_then(terms::seconds_in)) {
            (Role::Number(number), Some(seconds)) => durations.push((at, number, seconds)),
            (Role::Number(number), None) => plain(filling, at, number, unit),
            (Role::Most | Role::Least, _) => extreme(filling, at),
            _ => {}
        }
    }
    duration(filling, &durations);
}

fn numeric<'a>(filling: &Filling<'a>) -> Vec<&'a Parameter> {
    filling.open(|kind| matches!(kind, Kind::Number(_)))
}

fn range(parameter: &Parameter) -> Range {
    match parameter.kind {
        Kind::Number(range) => range,
        _ => Range { least: None, most: None, is_whole: false },
    }
}

fn plain(filling: &mut Filling<'_>, at: usize, number: f64, unit: Option<&str>) {
    let mut takers = numeric(filling);
    takers.retain(|it| in_unit(it, number, unit).is_some() && fits_wording(filling, it, at, unit));
    let Some(parameter) = choose(filling, &takers, at) else { return };
    if let Some(number) = in_unit(parameter, number, unit) {
        put(filling, parameter, at..at + 1 + usize::from(unit.is_some()), number);
    }
}

/// The number that a parameter takes for one that was said with this unit.
pub fn in_unit(parameter: &Parameter, number: f64, unit: Option<&str>) -> Option<f64> {
    let Range { least, most, .. } = range(parameter);
    match (unit, parameter.unit.as_deref()) {
        (None, _) => Some(number),
        (Some(said), Some(own)) if said == own => Some(number),
        (Some(said), Some(own)) => {
            Some(number * terms::seconds_in(said)? / terms::seconds_in(own)?)
        }
        (Some("percent"), None) if !parameter.has("temperature") => match most {
            None | Some(100.0) => Some(number),
            Some(1.0) => Some(number / 100.0),
            Some(most @ (254.0 | 255.0)) => Some((number * most / 100.0).round()),
            Some(_) => None,
        },
        (Some("degree"), None) => {
            let is_level = least.is_some_and(|it| it <= 1.0) && most == Some(100.0);
            (parameter.has("temperature") || !is_level).then_some(number)
        }
        (Some(_), None) => None,
    }
}

/// Whether the words around a number allow it to be this parameter's value.
fn fits_wording(
    filling: &Filling<'_>,
    parameter: &Parameter,
    at: usize,
    unit: Option<&str>,
) -> bool {
    let sentence = filling.sentence;
    let cue = sentence.cue(at);
    let is_relative = parameter.has("step")
        || filling.vocabulary.name.iter().any(|term| terms::is_direction(term));
    let is_directed = filling.tokens().iter().any(Token::is_direction);
    let is_named = cue.is_some_and(|cue| parameter.is_named_by(cue))
        || filling.tokens().get(at + 1).is_some_and(|next| parameter.is_named_by(next));
    if sentence.follows(at, "to") {
        return !parameter.has("step");
    }
    // "Up by 10" and "up 10" do not mean "to 10".
    if sentence.follows(at, "by") || is_directed {
        return is_relative || (is_named && !is_directed);
    }
    // "At 7" is a time, and the 2 of "light 2" is part of a name.
    let is_bare = cue.is_none_or(|cue| cue.role != Role::Preposition);
    let is_after_value = at > 0 && filling.used[at - 1].is_some();
    unit.is_some()
        || is_named
        || parameter.is_cued_by(cue)
        || (is_bare && parameter.is_required && !is_after_value)
}

fn choose<'a>(filling: &Filling<'a>, takers: &[&'a Parameter], at: usize) -> Option<&'a Parameter> {
    let only = |test: &dyn Fn(&Parameter) -> bool| {
        let mut passing = takers.iter().copied().filter(|it| test(it));
        passing.next().filter(|_| passing.next().is_none())
    };
    let tokens = filling.tokens();
    let cue = filling.sentence.cue(at);
    let unit = tokens.get(at + 1).filter(|it| it.role == Role::Unit);
    only(&|_| true)
        .or_else(|| only(&|it| cue.is_some_and(|cue| it.is_named_by(cue))))
        .or_else(|| only(&|it| tokens.iter().any(|token| it.is_named_by(token))))
        .or_else(|| only(&|it| unit.is_some() && it.unit.as_ref() == unit.map(|it| &it.terms[0])))
        .or_else(|| only(&|it| it.is_cued_by(cue)))
        .or_else(|| only(&|it| it.is_required))
}

fn extreme(filling: &mut Filling<'_>, at: usize) {
    let is_most = filling.tokens()[at].role == Role::Most;
    let bound = |it: &Parameter| if is_most { range(it).most } else { range(it).least };
    let mut takers = numeric(filling);
    takers.retain(|it| bound(it).is_some() && it.seconds().is_none() && !it.has("step"));
    if let Some(parameter) = choose(filling, &takers, at)
        && let Some(number) = bound(parameter)
    {
        put(filling, parameter, at..at + 1, number);
    }
}

/// `parts` are the position, the number and the unit's seconds of each part of "1 hour 5 minutes".
fn duration(filling: &mut Filling<'_>, parts: &[(usize, f64, f64)]) {
    let (Some(&(first, ..)), Some(&(last, ..))) = (parts.first(), parts.last()) else { return };
    let tokens = filling.tokens();
    let is_one = parts.windows(2).all(|pair| {
        pair[0].2 > pair[1].2 && tokens[pair[0].0 + 2..pair[1].0].iter().all(Token::is_link)
    });
    let cue = filling.sentence.cue(first);
    // "In five minutes" says when, and most durations say how long.
    let says_when = filling.sentence.follows(first, "in") || filling.sentence.follows(first, "at");
    let mut takers = numeric(filling);
    takers.retain(|it| {
        let is_expected = if says_when { it.is_cued_by(cue) } else { !it.has("delay") };
        it.seconds().is_some() && is_expected && !it.terms.iter().any(|term| terms::is_pace(term))
    });
    takers.sort_by(|a, b| b.seconds().unwrap_or(0.0).total_cmp(&a.seconds().unwrap_or(0.0)));
    let is_ambiguous = takers.windows(2).any(|pair| pair[0].unit == pair[1].unit);
    let Some(&smallest) = takers.last().filter(|_| is_one && !is_ambiguous) else { return };
    let mut amounts = vec![0.0; takers.len()];
    for &(_, number, unit) in parts {
        let mut seconds = number * unit;
        for (parameter, amount) in takers.iter().zip(&mut amounts) {
            let own = parameter.seconds().unwrap_or(1.0);
            if parameter.name == smallest.name {
                *amount += seconds / own;
            } else if own <= unit {
                *amount += (seconds / own).trunc();
                seconds %= own;
            }
        }
    }
    let is_zero = amounts.iter().all(|amount| *amount == 0.0);
    for (parameter, amount) in takers.into_iter().zip(amounts) {
        if amount != 0.0 || parameter.is_required || (is_zero && parameter.name == smallest.name) {
            put(filling, parameter, first..last + 2, amount);
        }
    }
}

fn put<'a>(
    filling: &mut Filling<'a>,
    parameter: &'a Parameter,
    tokens: std::ops::Range<usize>,
    number: f64,
) {
    if !range(parameter).contains(number) {
        filling.out_of_range = Some(parameter);
    }
    filling.put(parameter, tokens, json_number(number));
}

pub fn json_number(number: f64) -> Value {
    if number.fract() == 0.0 && number.abs() < 1e15 {
        (number as i64).into()
    } else {
        number.into()
    }
}
