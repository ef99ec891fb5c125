//! Gives a reply the shape of the client's era. One that has it already is not copied, and mostly not
//! parsed either: a search is many times faster.

use sump_wire::era::{SUMP_INFO, meta};
use sump_wire::{Message, code, raw};

use super::content::Revision;

/// The kinds of result that need different changes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Plain,
    ToolResult,
    Prompt,
    /// A list or a resource, which has `ttlMs` and `cacheScope` in the stateless era.
    Cacheable,
    ToolList,
}

impl Shape {
    pub fn of(method: &str) -> Self {
        match method {
            "tools/call" => Self::ToolResult,
            "prompts/get" => Self::Prompt,
            "tools/list" => Self::ToolList,
            "prompts/list" | "resources/list" | "resources/templates/list" | "resources/read" => {
                Self::Cacheable
            }
            _ => Self::Plain,
        }
    }

    fn is_cacheable(self) -> bool {
        matches!(self, Self::Cacheable | Self::ToolList)
    }
}

/// A result that is not complete comes back as the error.
pub(super) fn for_handshake(
    mut reply: Message,
    shape: Shape,
    revision: Revision,
) -> Result<Message, Message> {
    if reply.is_error() {
        return Ok(reply);
    }
    if shape == Shape::ToolResult {
        reply = revision.fit_tool_result(reply);
    }
    if shape == Shape::Prompt {
        reply = revision.fit_prompt(reply);
    }
    if shape == Shape::ToolList && raw::mentions(reply.body(), "\"outputSchema\"") {
        // A client of this era rejects the whole list if one output schema is not of an object.
        reply = edit_tools(reply, |tool| {
            let kind = raw::get(tool, &["outputSchema", "type"]);
            let unfit = |key: &str| key == "outputSchema" && kind != Some("\"object\"");
            Some(raw::remove_where(tool, &[], unfit).unwrap_or_else(|| tool.to_owned()))
        });
    }
    if !reply.may_mention("\"resultType\"") {
        return Ok(reply);
    }
    let (mut kind, mut kept, mut other_meta) = (None, Vec::new(), None);
    reply.spelled_members(|key, value| match raw::string(key).as_deref() {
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
            Ok(reply.with_body_of(&kept))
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
    if shape == Shape::ToolList && raw::mentions(reply.body(), "\"taskSupport\"") {
        reply = edit_tools(reply, |tool| {
            let support = raw::get_str(tool, &["execution", "taskSupport"]);
            support.is_none_or(|support| support != "required").then(|| tool.to_owned())
        });
    }
    let body = reply.body();
    let typed_at_an_end =
        body.starts_with(r#"{"resultType":"#) || body.ends_with(r#","resultType":"complete"}"#);
    if typed_at_an_end && !shape.is_cacheable() || !body.starts_with('{') {
        return reply;
    }
    let keys = ["resultType", "_meta", "ttlMs", "cacheScope"];
    let may_have_some = keys.iter().any(|key| reply.may_mention(key));
    let [kind, own_meta, ttl, scope] = if may_have_some { reply.pick(keys) } else { [None; 4] };
    let mut pieces = Vec::with_capacity(12);
    pieces.push("{");
    pieces.extend(kind.is_none().then_some(r#""resultType":"complete","#));
    if shape.is_cacheable() && kind.is_none_or(|kind| kind == "\"complete\"") {
        pieces.extend(ttl.is_none().then_some(r#""ttlMs":0,"#));
        pieces.extend(scope.is_none().then_some(r#""cacheScope":"private","#));
    }
    if pieces.len() == 1 {
        return reply;
    }
    let info = server_info.unwrap_or(SUMP_INFO);
    let unsigned = own_meta.filter(|json| raw::get(json, &[meta::SERVER_INFO]).is_none());
    let signed =
        unsigned.map(|json| (raw::span(body, json), raw::set(json, &[meta::SERVER_INFO], info)));
    match (own_meta, &signed) {
        (None, _) => {
            let comma = if body[1..].trim_ascii_start().starts_with('}') { "" } else { "," };
            pieces.extend([
                r#""_meta":{""#,
                meta::SERVER_INFO,
                "\":",
                info,
                "}",
                comma,
                &body[1..],
            ]);
        }
        (Some(_), Some((at, json))) => pieces.extend([&body[1..at.start], json, &body[at.end..]]),
        (Some(_), None) => pieces.push(&body[1..]),
    }
    reply.with_body_of(&pieces)
}

/// Replaces or drops each tool of a list.
fn edit_tools(reply: Message, edit: impl Fn(&str) -> Option<String>) -> Message {
    let Some(tools) = reply.get(&["tools"]).and_then(raw::items) else { return reply };
    let edited: Vec<String> = tools.iter().filter_map(|tool| edit(tool)).collect();
    if edited == tools {
        return reply;
    }
    reply.with(&["tools"], &format!("[{}]", edited.join(",")))
}
