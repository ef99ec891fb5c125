//! Reads the short answer to a question that the assistant has asked.

use serde_json::Value;

use crate::language::Answer;
use crate::matcher::{Match, Matcher};
use crate::parameter::{Kind, Parameter};
use crate::quantities::{in_unit, json_number};
use crate::sentence::{Role, Token};

const MAX_SHORT_WORDS: usize = 3;

#[derive(Clone, Debug, PartialEq)]
pub enum Given {
    Value(Value),
    OutOfRange,
    /// It is no value of the parameter, and may be a new request.
    Nothing,
}

/// The value that `text` gives this parameter, if that is all that it says.
pub fn value(matcher: &Matcher, parameter: &Parameter, text: &str) -> Given {
    let sentence = matcher.read(text);
    let tokens = &sentence.tokens;
    let is_aside =
        |it: &Token| it.is_padding() || it.role == Role::Preposition || parameter.is_named_by(it);
    let said: Vec<&Token> = tokens.iter().filter(|it| !is_aside(it)).collect();
    let named = sentence.spans().find_map(|(span, key)| {
        let mut others = tokens[..span.start].iter().chain(&tokens[span.end..]);
        parameter.choice_named(&key).filter(|_| others.all(is_aside)).cloned()
    });
    let value = match (parameter.kind, &said[..]) {
        _ if named.is_some() => named,
        (Kind::Choice, [only]) => {
            only.terms.first().and_then(|it| parameter.choice_meaning(it)).cloned()
        }
        (Kind::Number(range), [first, rest @ ..]) => {
            let number = match (first.role, rest) {
                (Role::Number(number), []) => Some(number),
                (Role::Number(number), [unit]) if unit.role == Role::Unit => {
                    in_unit(parameter, number, Some(&unit.terms[0]))
                }
                (Role::Most, []) => range.most,
                (Role::Least, []) => range.least,
                _ => None,
            };
            if number.is_some_and(|number| !range.contains(number)) {
                return Given::OutOfRange;
            }
            number.map(json_number)
        }
        (Kind::Flag, _) => match (matcher.language().answer(text), &said[..]) {
            (Some(Answer::Yes), _) => Some(true.into()),
            (Some(Answer::No), _) => Some(false.into()),
            (_, [only]) if only.has("on") || only.has("off") => Some(only.has("on").into()),
            _ => None,
        },
        (Kind::Name | Kind::Prose, [only]) if only.role == Role::Literal => {
            Some(text[only.span.clone()].into())
        }
        (Kind::Prose, _) => Some(text.trim().into()),
        (Kind::Name, _)
            if !said.iter().any(|it| matches!(it.role, Role::Hold(_) | Role::Question)) =>
        {
            let start =
                tokens.iter().position(|it| !it.is_padding() && it.role != Role::Preposition);
            let end = tokens.iter().rposition(|it| !it.is_padding());
            start.zip(end).map(|(start, end)| sentence.quote(start..end + 1).into())
        }
        _ => None,
    };
    match value {
        Some(value) if parameter.is_list => Given::Value(Value::Array(vec![value])),
        Some(value) => Given::Value(value),
        None => Given::Nothing,
    }
}

/// Whether `text` is only a few words that could be meant as a value, such as "the attic".
pub fn is_short(matcher: &Matcher, text: &str) -> bool {
    let sentence = matcher.read(text);
    let said = sentence.tokens.iter().filter(|it| !it.is_padding() && it.role != Role::Preposition);
    let says_more = |it: &Token| {
        it.is_action() || it.is_weak() || matches!(it.role, Role::Hold(_) | Role::Question)
    };
    (1..=MAX_SHORT_WORDS).contains(&said.clone().count()) && !said.into_iter().any(says_more)
}

/// The one option that `text` picks, by its number or by words that only it has.
pub fn option(matcher: &Matcher, options: &[Match], text: &str) -> Option<usize> {
    match matcher.language().answer(text) {
        Some(Answer::Option(at)) => return (at < options.len()).then_some(at),
        Some(Answer::Yes) => return (options.len() == 1).then_some(0),
        _ => {}
    }
    let spaced = text.replace(['.', '_'], " ");
    let sentence = matcher.read(&spaced);
    let tools: Vec<usize> = options.iter().map(|option| option.tool).collect();
    let readings = matcher.readings(&sentence, &tools);
    let mut fitting = readings.iter().enumerate().filter(|(_, it)| {
        let is_plain = it.hold.is_none() && !it.is_opposed && it.filling.arguments.is_empty();
        is_plain && it.unexplained.is_empty() && !it.explained.is_empty()
    });
    fitting.next().filter(|_| options.len() > 1 && fitting.next().is_none()).map(|it| it.0)
}
