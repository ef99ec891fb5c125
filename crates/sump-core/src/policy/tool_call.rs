//! Reads the params of `tools/call` in the one way that every server's parser agrees with.

use std::borrow::Cow;

use sump_wire::{Message, code, raw, text};

use super::json;

const KEYS: [&str; 4] = ["name", "arguments", "requestState", "inputResponses"];

/// Why a call cannot be judged.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BadCall {
    #[error("tools/call needs params with the tool's \"name\" as a string")]
    NoName,
    #[error(
        "the call gives \"{}\" twice, or in another case, and servers differ in what they make \
         of that; give it once",
        text::one_line(&text::cut(.0, 80))
    )]
    Ambiguous(String),
    #[error(
        "call_tool takes only \"name\" and \"arguments\", and not \"{}\"; put the tool's own \
         arguments into the object \"arguments\"",
        text::one_line(&text::cut(.0, 80))
    )]
    Misplaced(String),
    #[error("call_tool's \"arguments\" must be a JSON object, with no quotes around it")]
    ArgumentsAreNoObject,
}

impl BadCall {
    /// The error that answers `request`.
    pub fn reply(&self, request: &Message) -> Message {
        Message::error(request.id(), code::INVALID_PARAMS, &self.to_string(), None)
    }
}

/// The parts of a `tools/call` that policy looks at.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolCall<'a> {
    pub name: Cow<'a, str>,
    /// JSON. It is `{}` if the call has none.
    pub arguments: &'a str,
    /// The JSON of `requestState`, which a later round of a stateless call brings.
    pub request_state: Option<&'a str>,
    /// The JSON of `inputResponses`, likewise.
    pub input_responses: Option<&'a str>,
}

impl<'a> ToolCall<'a> {
    /// Reads the params in one pass.
    ///
    /// Of a repeated key some parsers take the first value and others the last, and Go's also takes
    /// `Name` for `name`. Such a call could be judged as one tool and run as another, so it is refused.
    pub fn of(request: &'a Message) -> Result<Self, BadCall> {
        match request.pair(["name", "arguments"]) {
            Some([name, arguments]) => Self::from_values([Some(name), Some(arguments), None, None]),
            None => Self::from_members(|visit| request.members(visit)),
        }
    }

    /// The same for params that are not those of a message.
    pub fn read(params: &'a str) -> Result<Self, BadCall> {
        Self::from_members(|visit| raw::named_members(params, visit).ok())
    }

    /// `members` shows the name and the JSON of each, and gives `None` if the params are no object.
    fn from_members(
        members: impl FnOnce(&mut dyn FnMut(&str, &'a str)) -> Option<()>,
    ) -> Result<Self, BadCall> {
        let mut values = [None; KEYS.len()];
        let mut ambiguous = None;
        let read = members(&mut |key, value| {
            let exact = KEYS.iter().position(|known| key == *known);
            let miscased = || KEYS.iter().position(|known| equal_but_for_case(key, known));
            if let Some(index) = exact.or_else(miscased)
                && (values[index].replace(value).is_some() || exact.is_none())
            {
                ambiguous = Some(KEYS[index]);
            }
        });
        if let Some(key) = ambiguous {
            return Err(BadCall::Ambiguous(key.into()));
        }
        read.ok_or(BadCall::NoName)?;
        Self::from_values(values)
    }

    /// `values` has the JSON of each of the [`KEYS`] that the params have.
    fn from_values(values: [Option<&'a str>; KEYS.len()]) -> Result<Self, BadCall> {
        let [name, arguments, request_state, input_responses] =
            values.map(|value| value.filter(|json| *json != "null"));
        let name = name.and_then(raw::string).ok_or(BadCall::NoName)?;
        Ok(Self { name, arguments: arguments.unwrap_or("{}"), request_state, input_responses })
    }

    /// Refuses arguments that a person could be shown in one way, and a server read in another.
    /// It reads all of them, so it is only for a call that needs a yes.
    pub fn check_arguments(&self) -> Result<(), BadCall> {
        json::repeated_key(self.arguments).map_or(Ok(()), |key| Err(BadCall::Ambiguous(key)))
    }

    /// JSON that is the same for equal arguments, however they are spaced, escaped or ordered.
    pub fn canonical_arguments(&self) -> String {
        json::canonical(self.arguments)
    }
}

/// Case is folded as Unicode does it, where the long s, `ſ`, is an `s`.
fn equal_but_for_case(key: &str, known: &str) -> bool {
    key.eq_ignore_ascii_case(known)
        || (!key.is_ascii() && key.replace('ſ', "s").eq_ignore_ascii_case(known))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_that_parsers_would_read_differently_is_refused() {
        for (params, key) in [
            (r#"{"name":"rm","name":"ls"}"#, "name"),
            (r#"{"name":"ls","n\u0061me":"rm"}"#, "name"),
            (r#"{"name":"ls","Name":"rm"}"#, "name"),
            (r#"{"name":"rm","arguments":null,"arguments":{}}"#, "arguments"),
            (r#"{"name":"rm","argumentſ":{"path":"/"}}"#, "arguments"),
        ] {
            assert_eq!(ToolCall::read(params), Err(BadCall::Ambiguous(key.into())), "{params}");
        }
        let call = ToolCall::read(r#"{"name":"rm","arguments":{"path":"/","path":"a"}}"#).unwrap();
        assert_eq!(call.check_arguments(), Err(BadCall::Ambiguous("path".into())));
    }

    #[test]
    fn a_message_is_read_like_its_params_wherever_its_other_members_lie() {
        let long = format!(r#"{{"name":"{}","arguments":{{}}}}"#, "x".repeat(70_000));
        for params in [
            r#"{"name":"rm","arguments":{"name":"ls","arguments":{}}}"#,
            r#"{ "name": "r\u006d" , "arguments": null }"#,
            r#"{"name" :"rm","arguments" :{}}"#,
            r#"{"arguments":{},"name":"rm"}"#,
            r#"{"name":"ls","arguments":{},"name":"rm"}"#,
            r#"{"name":"ls","arguments":{},"a":1,"b":2,"Name":"rm"}"#,
            r#"{"name":"ls","name":"rm"}"#,
            r#"{"names":"rm","arguments":{}}"#,
            r#"{"name":7,"arguments":{}}"#,
            r#"{"name":"rm"}"#,
            "{}",
            &long,
        ] {
            for other in ["", r#""x":{"arguments":1},"#, r#""x":{"name":"ls","arguments":1},"#] {
                for members in [
                    format!(r#"{other}"params":{params},"#),
                    format!(r#""params":{params},{other}"#),
                ] {
                    let line = format!(r#"{{{members}"id":1,"method":"tools/call"}}"#);
                    let request = Message::parse(line.as_bytes()).unwrap();
                    assert_eq!(ToolCall::of(&request), ToolCall::read(params), "{line}");
                    let edited = request.with(&["name"], r#""a longer name""#);
                    assert_eq!(ToolCall::of(&edited), ToolCall::read(edited.body()), "{line}");
                }
            }
        }
    }

    #[test]
    fn a_name_is_needed_and_arguments_are_not() {
        for params in ["{}", r#"["rm",{}]"#, r#"{"name":["rm"]}"#] {
            assert_eq!(ToolCall::read(params), Err(BadCall::NoName), "{params}");
        }
        let call = ToolCall::read(r#"{"name":"r\u006d","arguments":null}"#).unwrap();
        assert_eq!((&*call.name, call.arguments), ("rm", "{}"));
    }
}
