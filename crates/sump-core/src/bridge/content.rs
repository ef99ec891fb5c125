//! Turns content that an older revision of MCP lacks into text. A client of such a revision would
//! reject the whole result.

use sump_wire::{Message, raw};

/// The revision that a handshake client agreed to, as far as it matters for content.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Revision {
    /// 2024-11-05 has neither audio nor resource links.
    BeforeAudio,
    /// 2025-03-26 has no resource links.
    BeforeLinks,
    #[default]
    Current,
}

impl Revision {
    pub fn of(version: &str) -> Self {
        match version {
            "2024-11-05" => Self::BeforeAudio,
            "2025-03-26" => Self::BeforeLinks,
            _ => Self::Current,
        }
    }

    fn lacked_types(self) -> &'static [&'static str] {
        match self {
            Self::BeforeAudio => &["resource_link", "audio"],
            Self::BeforeLinks => &["resource_link"],
            Self::Current => &[],
        }
    }

    fn may_lack_content_of(self, result: &Message) -> bool {
        self.lacked_types().iter().any(|kind| raw::mentions(result.body(), kind))
    }

    pub fn fit_tool_result(self, result: Message) -> Message {
        if !self.may_lack_content_of(&result) {
            return result;
        }
        replace_items(result, "content", |block| self.as_text(block))
    }

    pub fn fit_prompt(self, result: Message) -> Message {
        if !self.may_lack_content_of(&result) {
            return result;
        }
        replace_items(result, "messages", |message| {
            let text = self.as_text(raw::get(message, &["content"])?)?;
            Some(raw::set(message, &["content"], &text))
        })
    }

    /// The text block that replaces `block`, if this revision lacks its type.
    fn as_text(self, block: &str) -> Option<String> {
        let keys = ["type", "name", "uri", "description", "mimeType", "annotations"];
        let [strings @ .., annotations] = raw::pick(block, keys);
        let [kind, name, uri, description, mime_type] =
            strings.map(|json| json.and_then(raw::string).unwrap_or_default());
        if !self.lacked_types().contains(&&*kind) {
            return None;
        }
        let text = if kind == "audio" {
            format!(
                "[Audio ({mime_type}) is left out, since this client's revision of MCP has none.]"
            )
        } else {
            format!("[Resource {name}: {uri}] {description}")
        };
        let text = format!(r#"{{"type":"text","text":{}}}"#, raw::quote(text.trim_end()));
        Some(match annotations {
            Some(annotations) => raw::set(&text, &["annotations"], annotations),
            None => text,
        })
    }
}

/// Replaces those items of the array `key` for which `replacement` gives something.
fn replace_items(
    result: Message,
    key: &str,
    replacement: impl Fn(&str) -> Option<String>,
) -> Message {
    let Some(items) = result.get(&[key]).and_then(raw::items) else { return result };
    let replacements: Vec<_> = items.iter().map(|item| replacement(item)).collect();
    if replacements.iter().all(Option::is_none) {
        return result;
    }
    let edited: Vec<&str> =
        items.iter().zip(&replacements).map(|(old, new)| new.as_deref().unwrap_or(old)).collect();
    result.with(&[key], &format!("[{}]", edited.join(",")))
}
