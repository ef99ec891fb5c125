//! The stateless era repeats parts of a request in headers, for proxies to route by.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::header::{HeaderMap, HeaderName, HeaderValue};
use sump_wire::era::meta;
use sump_wire::{Message, raw};

use super::VERSION_HEADER;

const METHOD_HEADER: &str = "mcp-method";
const NAME_HEADER: &str = "mcp-name";
pub const ARGUMENT_PREFIX: &str = "mcp-param-";
const ANNOTATION: &str = "x-mcp-header";

/// No real schema nests a routing argument deeper, and each level reads the schema again.
const DEEPEST_ARGUMENT: usize = 8;
const MAX_TOOLS: usize = 4096;

/// A header, and the text that it must stand for. `None` if it must be absent.
pub type Mirrored<'a> = (HeaderName, Option<Cow<'a, str>>);

/// The headers of every request.
pub fn standard(request: &Message) -> Vec<Mirrored<'_>> {
    let mut headers = Vec::with_capacity(3);
    headers.extend([
        (
            const { HeaderName::from_static(VERSION_HEADER) },
            request.meta(meta::VERSION).and_then(raw::string),
        ),
        (const { HeaderName::from_static(METHOD_HEADER) }, Some(request.method().into())),
    ]);
    let key = match request.method() {
        "tools/call" | "prompts/get" => "name",
        "resources/read" => "uri",
        _ => return headers,
    };
    headers.push((const { HeaderName::from_static(NAME_HEADER) }, request.get_str(&[key])));
    headers
}

/// The arguments that tools want in headers, by tool: each header and its argument's path.
#[derive(Default)]
pub struct Annotations(HashMap<String, Vec<(HeaderName, Vec<String>)>>);

impl Annotations {
    /// Takes note of a page of `tools/list`.
    pub fn learn(&mut self, list: &Message) {
        if self.0.is_empty() && !list.body().contains(ANNOTATION) {
            return;
        }
        for tool in list.get(&["tools"]).and_then(raw::items).unwrap_or_default() {
            let name = raw::get_str(tool, &["name"]).unwrap_or_default();
            let mut found = Vec::new();
            find(input_schema(tool), &[], &mut |annotation, _, path| {
                found.extend(header_for(annotation).map(|header| (header, path.to_vec())));
            });
            self.0.remove(name.as_ref());
            if !found.is_empty() && self.0.len() < MAX_TOOLS {
                self.0.insert(name.into_owned(), found);
            }
        }
    }

    /// The `Mcp-Param-*` headers of a request.
    pub fn of<'a>(&self, request: &'a Message) -> Vec<Mirrored<'a>> {
        if self.0.is_empty() || request.method() != "tools/call" {
            return Vec::new();
        }
        let annotated = request.get_str(&["name"]).and_then(|name| self.0.get(name.as_ref()));
        let mirror = |(header, path): &(HeaderName, Vec<String>)| {
            let path: Vec<_> = ["arguments"].into_iter().chain(path.iter().map(|s| &**s)).collect();
            let scalar = request.get(&path).filter(|json| !json.starts_with(['{', '[', 'n']));
            (header.clone(), scalar.map(|json| as_text(json)))
        };
        annotated.into_iter().flatten().map(mirror).collect()
    }
}

/// Says what is wrong with a tool's annotations, if anything is.
pub fn check_annotations(tool: &str) -> Result<(), &'static str> {
    let (mut headers, mut verdict) = (HashSet::new(), Ok(()));
    find(input_schema(tool), &[], &mut |annotation, property, _| {
        match header_for(annotation) {
            None => verdict = Err("an x-mcp-header is not a header's name"),
            Some(header) if headers.contains(&header) => {
                verdict = Err("two arguments have the same x-mcp-header");
            }
            Some(header) => drop(headers.insert(header)),
        }
        if !fits_in_header(property) {
            verdict = Err("an argument with an x-mcp-header is no string, integer or boolean");
        }
    });
    verdict
}

fn fits_in_header(property: &str) -> bool {
    let Some(json) = raw::get(property, &["type"]) else { return true };
    // An optional argument has a list of types, one of which is null.
    let mut types = raw::items(json).unwrap_or_else(|| vec![json]);
    types.retain(|name| *name != r#""null""#);
    let fits = |name: &&str| matches!(name.trim_matches('"'), "string" | "integer" | "boolean");
    !types.is_empty() && types.iter().all(fits)
}

fn input_schema(tool: &str) -> &str {
    raw::get(tool, &["inputSchema"]).unwrap_or("{}")
}

fn header_for(annotation: &str) -> Option<HeaderName> {
    let name = raw::string(annotation).filter(|name| !name.is_empty())?;
    format!("{ARGUMENT_PREFIX}{name}").parse().ok()
}

/// Calls `found` with the JSON of each annotation, that of its property, and the property's path.
fn find(schema: &str, path: &[String], found: &mut dyn FnMut(&str, &str, &[String])) {
    if path.len() == DEEPEST_ARGUMENT || !schema.contains(ANNOTATION) {
        return;
    }
    let _ = raw::members(raw::get(schema, &["properties"]).unwrap_or("{}"), |key, property| {
        let path = [path, &[raw::string(key).unwrap_or_default().into_owned()]].concat();
        match raw::get(property, &[ANNOTATION]) {
            Some(annotation) => found(annotation, property, &path),
            None => find(property, &path, found),
        }
    });
}

/// A string's text, or other JSON as it is. An integer is in decimal, even if it came as `42.0`.
fn as_text(json: &str) -> Cow<'_, str> {
    if let Some(text) = raw::string(json) {
        return text;
    }
    match json.parse::<f64>() {
        Ok(number) if json.contains(['.', 'e', 'E']) && number.fract() == 0.0 => {
            format!("{number:.0}").into()
        }
        _ => json.into(),
    }
}

/// Any text as a header's value.
pub fn encode(text: &str) -> Option<HeaderValue> {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && wrapped(text).is_none();
    if is_plain {
        text.parse().ok()
    } else {
        format!("=?base64?{}?=", BASE64_STANDARD.encode(text)).parse().ok()
    }
}

/// The first of these headers that does not say what the body says.
pub fn mismatch(headers: &HeaderMap, expected: &[Mirrored]) -> Option<HeaderName> {
    let agrees = |(name, text): &&Mirrored| {
        let mut values = headers.get_all(name).iter();
        match (values.next(), values.next(), text) {
            (None, _, None) => true,
            (Some(value), None, Some(text)) => decode(value).is_some_and(|value| value == *text),
            _ => false,
        }
    };
    expected.iter().find(|header| !agrees(header)).map(|(name, _)| name.clone())
}

fn decode(value: &HeaderValue) -> Option<Cow<'_, str>> {
    let value = value.to_str().ok()?.trim();
    match wrapped(value) {
        Some(encoded) => {
            String::from_utf8(BASE64_STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned)
        }
        None => Some(value.into()),
    }
}

fn wrapped(value: &str) -> Option<&str> {
    value.strip_prefix("=?base64?")?.strip_suffix("?=")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nested_arguments_are_mirrored_and_odd_text_is_wrapped() {
        let schema = r#"{"properties":{"a":{"properties":{"b":{"x-mcp-header":"B"}}},
            "n":{"x-mcp-header":"N"},"gone":{"x-mcp-header":"Gone"}}}"#;
        let list = format!(r#"{{"tools":[{{"name":"t","inputSchema":{schema}}}]}}"#);
        let mut annotations = Annotations::default();
        annotations.learn(&Message::result(&1.into(), &list));
        let params = r#"{"name":"t","arguments":{"a":{"b":"x\r\ny"},"n":5.0,"gone":null}}"#;
        let call = Message::request(1, "tools/call", params);
        let show = |(name, text): Mirrored| format!("{name} {:?}", text.and_then(|t| encode(&t)));
        assert_eq!(
            annotations.of(&call).into_iter().map(show).collect::<Vec<_>>(),
            [
                r#"mcp-param-b Some("=?base64?eA0KeQ==?=")"#,
                r#"mcp-param-n Some("5")"#,
                "mcp-param-gone None"
            ]
        );
    }

    #[test]
    fn annotations_must_be_distinct_header_names_on_plain_values() {
        let check = |first: &str, kind: &str| {
            let a = format!(r#""a":{{"type":{kind},"x-mcp-header":{first}}}"#);
            let b = r#""b":{"type":"string","x-mcp-header":"B"}"#;
            check_annotations(&format!(r#"{{"inputSchema":{{"properties":{{{a},{b}}}}}}}"#))
        };
        assert_eq!(check(r#""A""#, r#"["integer","null"]"#), Ok(()));
        for name in [r#""""#, r#""a b""#, r#""é""#, r#""b""#, "7"] {
            assert!(check(name, r#""string""#).is_err(), "{name}");
        }
        for kind in [r#""object""#, r#""array""#, r#""null""#, r#""number""#] {
            assert!(check(r#""A""#, kind).is_err(), "{kind}");
        }
    }
}
