//! Gives a reply the shape of the client's era. One that has it already is not copied.

use crate::era::{Profile, meta};
use crate::{Message, code, raw};

/// What a method's result needs beyond `resultType`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Plain,
    Cacheable,
    ToolList,
}

impl Shape {
    pub fn of(method: &str) -> Self {
        match method {
            "tools/list" => Self::ToolList,
            "prompts/list" | "resources/list" | "resources/templates/list" | "resources/read" => {
                Self::Cacheable
            }
            _ => Self::Plain,
        }
    }
}

/// Several members of an object, in one pass over it.
pub(super) fn pick<'a, const N: usize>(json: &'a str, keys: [&str; N]) -> [Option<&'a str>; N] {
    let mut found = [None; N];
    // What is no object has no members.
    let _ = raw::members(json, |key, value| {
        let key = raw::string(key).unwrap_or_default();
        if let Some(at) = keys.iter().position(|wanted| *wanted == key) {
            found[at] = Some(value);
        }
    });
    found
}

/// Searching is many times faster than parsing, and mostly shows that there is nothing to do.
pub(super) fn mentions(json: &str, text: &str) -> bool {
    memchr::memmem::find(json.as_bytes(), text.as_bytes()).is_some()
}

/// Gives back as the error a result that is not complete.
pub(super) fn for_handshake(mut reply: Message, shape: Shape) -> Result<Message, Message> {
    if reply.is_error() {
        return Ok(reply);
    }
    if shape == Shape::ToolList && mentions(reply.body(), "\"outputSchema\"") {
        // One such schema makes a client of this era reject the whole list.
        reply = edit_tools(reply, |tool| {
            let kind = raw::get(tool, &["outputSchema", "type"]);
            let unfit = |key: &str| key == "outputSchema" && kind != Some("\"object\"");
            Some(raw::remove_where(tool, &[], unfit).unwrap_or_else(|| tool.to_owned()))
        });
    }
    if !mentions(reply.body(), "\"resultType\"") {
        return Ok(reply);
    }
    let (mut kind, mut kept, mut other_meta) = (None, Vec::new(), None);
    let _ = raw::members(reply.body(), |key, value| match raw::string(key).as_deref() {
        Some("resultType") => kind = Some(value),
        Some("ttlMs" | "cacheScope") => {}
        Some("_meta") => {
            let rest = raw::remove_where(value, &[], |key| key == meta::SERVER_INFO);
            other_meta = Some(rest.unwrap_or_else(|| value.to_owned())).filter(|rest| rest != "{}");
        }
        Some("structuredContent") if !value.starts_with('{') => {
            kept.extend([",", key, ":{\"result\":", value, "}"]);
        }
        _ => kept.extend([",", key, ":", value]),
    });
    match kind.and_then(raw::string).as_deref() {
        None => Ok(reply),
        Some("complete") => {
            kept.extend(other_meta.iter().flat_map(|rest| [",", "\"_meta\":", rest]));
            kept.splice(..kept.len().min(1), ["{"]);
            kept.push("}");
            Ok(reply.with_body(&kept.concat()))
        }
        Some(_) => Err(reply),
    }
}

pub(super) fn for_stateless(
    mut reply: Message,
    shape: Shape,
    server_info: Option<&str>,
) -> Message {
    if reply.is_error() {
        let code = match reply.error_code() {
            Some(code::RESOURCE_NOT_FOUND) => code::INVALID_PARAMS,
            Some(code::URL_ELICITATION_REQUIRED) => code::INTERNAL_ERROR,
            _ => return reply,
        };
        return reply.with(&["code"], &code.to_string());
    }
    if shape == Shape::ToolList && mentions(reply.body(), "\"taskSupport\"") {
        reply = edit_tools(reply, |tool| {
            let support = raw::get_str(tool, &["execution", "taskSupport"]);
            support.is_none_or(|support| support != "required").then(|| tool.to_owned())
        });
    }
    let body = reply.body();
    let typed_at_an_end =
        body.starts_with(r#"{"resultType":"#) || body.ends_with(r#","resultType":"complete"}"#);
    if typed_at_an_end && shape == Shape::Plain || !body.starts_with('{') {
        return reply;
    }
    let keys = ["resultType", "_meta", "ttlMs", "cacheScope"];
    let may_have_some = keys.iter().any(|key| mentions(body, key));
    let [kind, own_meta, ttl, scope] = if may_have_some { pick(body, keys) } else { [None; 4] };
    let mut added = Vec::new();
    if kind.is_none() {
        added.push(r#""resultType":"complete""#.to_owned());
    }
    if shape != Shape::Plain && kind.is_none_or(|kind| kind == "\"complete\"") {
        added.extend(ttl.is_none().then(|| r#""ttlMs":0"#.to_owned()));
        added.extend(scope.is_none().then(|| r#""cacheScope":"private""#.to_owned()));
    }
    if added.is_empty() {
        return reply;
    }
    let info = server_info.map_or_else(|| Profile::sump("{}").info, str::to_owned);
    let signed = |json| raw::set(json, &[meta::SERVER_INFO], &info);
    let (mut before, mut new_meta, mut after) = (&body[1..], String::new(), "");
    match own_meta {
        None => added.push(format!(r#""_meta":{}"#, signed("{}"))),
        Some(json) if raw::get(json, &[meta::SERVER_INFO]).is_none() => {
            let at = raw::span(body, json);
            (before, new_meta, after) = (&body[1..at.start], signed(json), &body[at.end..]);
        }
        Some(_) => {}
    }
    let comma = if before.trim_ascii_start().starts_with('}') { "" } else { "," };
    reply.with_body(&["{", &added.join(","), comma, before, &new_meta, after].concat())
}

/// Replaces or drops each tool of a list.
fn edit_tools(reply: Message, edit: impl Fn(&str) -> Option<String>) -> Message {
    let Some(tools) = reply.get(&["tools"]).and_then(raw::items) else { return reply };
    let edited: Vec<String> = tools.iter().filter_map(|tool| edit(tool)).collect();
    match edited == tools {
        true => reply,
        false => reply.with(&["tools"], &format!("[{}]", edited.join(","))),
    }
}
