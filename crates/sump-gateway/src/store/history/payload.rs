//! Turns a request or a reply into the text that is stored: masked first, and then cut.

use sump_core::history::{End, Outcome};
use sump_core::policy::mask_secret_members;
use sump_wire::secrets::Secrets;
use sump_wire::{Message, raw};

pub const MAX_PAYLOAD_BYTES: usize = 4096;

/// The JSON of a request's arguments.
pub fn arguments(request: &Message, secrets: &Secrets) -> String {
    json(request.get(&["arguments"]).filter(|json| *json != "null").unwrap_or("{}"), secrets)
}

/// What is kept of a call's end.
#[derive(Default)]
pub struct Ending {
    /// Text.
    pub error: Option<String>,
    /// JSON.
    pub result: Option<String>,
}

impl Ending {
    pub fn of(end: &End, secrets: &Secrets) -> Self {
        let Some(reply) = &end.reply else { return Self::default() };
        let text = match end.outcome {
            Outcome::ToolError => content_text(reply),
            _ if reply.is_error() => reply.get_str(&["message"]).unwrap_or_default().into_owned(),
            _ => return Self { error: None, result: Some(json(reply.body(), secrets)) },
        };
        Self { error: Some(secrets.excerpt(&text, MAX_PAYLOAD_BYTES)), result: None }
    }
}

fn json(json: &str, secrets: &Secrets) -> String {
    secrets.excerpt(&mask_secret_members(json), MAX_PAYLOAD_BYTES)
}

fn content_text(reply: &Message) -> String {
    let items = reply.get(&["content"]).and_then(raw::items).unwrap_or_default();
    let texts: Vec<_> = items.iter().filter_map(|item| raw::get_str(item, &["text"])).collect();
    texts.join("\n")
}
