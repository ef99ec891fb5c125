//! Checks a call that a model proposes against the tool's schema and against the sentence.
//!
//! The model suggests what words mean that the matcher does not know, and nothing
//! else. Every value must have been said, and nothing that was said may be dropped.

use serde_json::Value;

use crate::answers::{self, Given};
use crate::matcher::{Match, Matcher, Reason, Understanding, matched, refusal};
use crate::parameter::{Kind, Parameter, spelled};
use crate::reading::Reading;
use crate::sentence::{Hold, Role};
use crate::tool::Arguments;
use crate::words;

/// `None` if the proposal is not what the sentence says.
pub fn check(
    matcher: &Matcher,
    text: &str,
    tool: usize,
    proposed: &Arguments,
) -> Option<Understanding> {
    let sentence = matcher.read(text);
    let mut reading = matcher.readings(&sentence, &[tool]).pop()?;
    // "I am cold" may be a wish, and the speaker is asked below.
    let is_statement = reading.hold.take_if(|hold| hold.0 == Hold::Statement).is_some();
    if reading.is_opposed || refusal(&reading).is_some() {
        return None;
    }
    let mut call = Match { reason: Reason::Model, ..matched(&reading) };
    let is_given = |value: &Value| !value.is_null() && *value != "";
    for (name, value) in proposed.iter().filter(|it| is_given(it.1)) {
        let parameter = matcher.parameters(tool).iter().find(|it| it.name == *name)?;
        let value = typed(matcher, parameter, value)?;
        let found = call.arguments.get(name);
        if found == Some(&value) {
            continue;
        }
        // Only free text may differ from what the matcher found, and it must hold all of that.
        let is_text = matches!(parameter.kind, Kind::Name | Kind::Prose | Kind::Structure);
        let keeps_found = found.is_none_or(|it| spelled(&value).contains(&spelled(it)));
        if !is_text || !keeps_found || !take_words(&mut reading, &value) {
            return None;
        }
        call.arguments.insert(name.clone(), value);
    }
    let is_dropped = |at: &usize| reading.may_name_target(*at) || sentence.tokens[*at].is_action();
    if reading.unexplained.iter().any(is_dropped) {
        return None;
    }
    let is_several = sentence
        .tokens
        .iter()
        .enumerate()
        .skip(1)
        .any(|(at, token)| token.role == Role::Connector && reading.filling.used[at].is_none());
    // Nothing can check a model's reading of an unknown verb, and a small one takes "nuke" for
    // "start". So unless known words and the values account for the sentence,
    // its choice is only offered.
    let is_sure = if reading.filling.vocabulary.answers_questions {
        reading.is_question() || reading.explained.iter().any(|at| sentence.tokens[*at].is_action())
    } else {
        reading.is_complete()
            && reading.unexplained.is_empty()
            && !is_statement
            && !is_several
            && !matcher.tools()[tool].is_destructive
    };
    Some(if is_sure { Understanding::Sure(call) } else { Understanding::Unsure(vec![call]) })
}

/// The value in the schema's own type and spelling. The model was shown no list of values.
fn typed(matcher: &Matcher, parameter: &Parameter, value: &Value) -> Option<Value> {
    let one = |value: &Value| match (parameter.kind, value) {
        (Kind::Structure, Value::Object(_) | Value::Array(_)) | (Kind::Flag, Value::Bool(_)) => {
            Some(value.clone())
        }
        (Kind::Structure, _) | (_, Value::Object(_) | Value::Array(_)) => None,
        _ => match answers::value(matcher, parameter, &spelled(value)) {
            Given::Value(Value::Array(mut items)) => items.pop(),
            Given::Value(value) => Some(value),
            Given::OutOfRange | Given::Nothing => None,
        },
    };
    match value {
        Value::Array(items) if parameter.is_list => items.iter().map(one).collect(),
        _ if parameter.is_list => one(value).map(|item| Value::Array(vec![item])),
        _ => one(value),
    }
}

/// Whether every part of `value` is in the sentence. If so, those words are no longer unexplained.
fn take_words(reading: &mut Reading<'_>, value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().all(|item| take_words(reading, item)),
        Value::Object(members) => members.values().all(|member| take_words(reading, member)),
        _ => {
            let sentence = reading.filling.sentence;
            let wanted = words::fold(&spelled(value));
            let tokens = &sentence.tokens;
            let ranges = (0..tokens.len()).flat_map(|start| {
                let start_byte = tokens[start].span.start;
                let fits = move |end: &usize| {
                    tokens[*end].span.end - start_byte <= 3 * value.to_string().len()
                };
                (start..tokens.len()).take_while(fits).map(move |end| start..end + 1)
            });
            let mut ranges = ranges.filter(|range| {
                let bytes = tokens[range.start].span.start..tokens[range.end - 1].span.end;
                words::fold(&sentence.text[bytes]) == wanted
            });
            let Some(range) = ranges.next() else { return false };
            reading.unexplained.retain(|at| !range.contains(at));
            true
        }
    }
}
