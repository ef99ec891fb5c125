//! The stateless era repeats parts of a request in headers, for proxies to route by.

use std::borrow::Cow;
use std::collections::HashMap;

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
const MOST_TOOLS: usize = 4096;

/// A header, and the text that it must stand for. `None` if it must be absent.
pub type Mirrored<'a> = (HeaderName, Option<Cow<'a, str>>);

/// The headers of every request.
pub fn standard(request: &Message) -> Vec<Mirrored<'_>> {
    let mut headers = vec![
        (
            const { HeaderName::from_static(VERSION_HEADER) },
            request.meta(meta::VERSION).and_then(raw::string),
        ),
        (const { HeaderName::from_static(METHOD_HEADER) }, Some(request.method().into())),
    ];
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
            find(raw::get(tool, &["inputSchema"]).unwrap_or("{}"), &[], &mut found);
            self.0.remove(name.as_ref());
            if !found.is_empty() && self.0.len() < MOST_TOOLS {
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
            (header.clone(), scalar.map(|json| raw::string(json).unwrap_or(json.into())))
        };
        annotated.into_iter().flatten().map(mirror).collect()
    }
}

fn find(schema: &str, path: &[String], found: &mut Vec<(HeaderName, Vec<String>)>) {
    if path.len() == DEEPEST_ARGUMENT || !schema.contains(ANNOTATION) {
        return;
    }
    let _ = raw::members(raw::get(schema, &["properties"]).unwrap_or("{}"), |key, property| {
        let path = [path, &[raw::string(key).unwrap_or_default().into_owned()]].concat();
        let header =
            raw::get_str(property, &[ANNOTATION]).map(|name| format!("{ARGUMENT_PREFIX}{name}"));
        match header.and_then(|header| header.parse().ok()) {
            Some(header) => found.push((header, path)),
            None => find(property, &path, found),
        }
    });
}

/// Any text as a header's value.
pub fn encode(text: &str) -> Option<HeaderValue> {
    let is_plain = text.bytes().all(|byte| matches!(byte, b' '..=b'~'))
        && text.trim() == text
        && wrapped(text).is_none();
    match is_plain {
        true => text.parse().ok(),
        false => format!("=?base64?{}?=", BASE64_STANDARD.encode(text)).parse().ok(),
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
        let params = r#"{"name":"t","arguments":{"a":{"b":"x\r\ny"},"n":5,"gone":null}}"#;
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
}
