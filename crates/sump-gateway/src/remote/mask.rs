//! Hides a remote server's secrets in whatever it says: header values, keys in its URL, and tokens.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use serde_json::Value;
use sump_wire::Message;
use sump_wire::secrets::Secrets;
use sump_wire::text::one_line;

const QUOTED_CHARS: usize = 200;
/// A quote is taken from this much of a body, most of which may be white space.
const SEARCHED_BYTES: usize = 16 * 1024;
/// Tokens are replaced for as long as a relay runs, and the oldest have long expired.
const MAX_TOKENS: usize = 32;

/// The parts of a URL that may be keys: its path, each long or numbered word of that, and every
/// value of its query. Each comes as it was written, and decoded.
pub fn in_url(url: &str) -> Vec<String> {
    let after_scheme = url.split_once("://").map_or(url, |(_, rest)| rest);
    let after_host = after_scheme.find(['/', '?']).map_or("", |start| &after_scheme[start..]);
    let (path, query) = after_host.split_once('?').unwrap_or((after_host, ""));
    let is_key = |word: &&str| word.len() >= 16 || word.contains(|c: char| c.is_ascii_digit());
    let values = query.split('&').map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
    let parts = path.split('/').filter(is_key).chain(values).chain([path]);
    let decoded = |part| percent_decode_str(part).decode_utf8_lossy().into_owned();
    parts.flat_map(|part| [part.to_owned(), decoded(part)]).collect()
}

/// A header's value, and the parts of it that a server may repeat alone: the token after `Bearer`,
/// each cookie's value, and the password inside `Basic`.
pub fn in_header(value: &str) -> Vec<String> {
    let mut found = vec![value.to_owned()];
    for part in value.split(';').map(str::trim) {
        found.extend(part.rsplit_once(' ').map(|(_, token)| token.to_owned()));
        found.extend(part.split_once('=').map(|(_, cookie)| cookie.to_owned()));
    }
    let login = value.strip_prefix("Basic ").and_then(|login| BASE64_STANDARD.decode(login).ok());
    let login = String::from_utf8(login.unwrap_or_default()).unwrap_or_default();
    found.extend(login.split(':').map(str::to_owned));
    found
}

#[derive(Default)]
pub struct Mask(Mutex<Known>);

#[derive(Default)]
struct Known {
    configured: Vec<String>,
    tokens: VecDeque<String>,
    all: Secrets,
    tokens_only: Secrets,
}

impl Mask {
    /// A mask for what the config holds. Some of that may be ordinary words, such as a project's
    /// name in a header, so it is hidden in errors and logs but not in a tool's result.
    pub fn new(configured: Vec<String>) -> Self {
        Self(Mutex::new(Known { all: Secrets::new(&configured), configured, ..Known::default() }))
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Hides a token from now on, in results too.
    pub fn add_token(&self, token: &str) {
        let mut known = self.known();
        if known.tokens.iter().any(|other| other == token) {
            return;
        }
        known.tokens.push_front(token.to_owned());
        known.tokens.truncate(MAX_TOKENS);
        known.tokens_only = Secrets::new(&known.tokens);
        known.all = Secrets::new(known.configured.iter().chain(&known.tokens));
    }

    pub fn text(&self, text: &str) -> String {
        self.known().all.mask_text(text)
    }

    /// The start of something that a server said, as one line for an error or a log.
    pub fn quote(&self, said: &[u8]) -> String {
        let (masked, _) = self.known().all.mask_start(said, SEARCHED_BYTES);
        let text = String::from_utf8_lossy(&masked);
        let words = text.split_whitespace().flat_map(|word| word.chars().chain([' ']));
        one_line(words.take(QUOTED_CHARS).collect::<String>().trim()).into()
    }

    /// A server's message as it may be passed on.
    pub fn message(&self, message: Message) -> Message {
        let known = self.known();
        let reports_problem = message.is_error()
            || message.method() == "notifications/message"
            || message.get(&["isError"]) == Some("true");
        let secrets = if reports_problem { &known.all } else { &known.tokens_only };
        let body = message.body().as_bytes();
        if secrets.mask(body) == body {
            return message;
        }
        // Only strings are changed, since a mask in the place of a number would break the JSON.
        let masked = match serde_json::from_slice(body) {
            Ok(mut value) => {
                mask_strings(&mut value, secrets);
                value.to_string()
            }
            Err(_) => secrets.mask_text(message.body()),
        };
        message.with_body(&masked)
    }
}

fn mask_strings(value: &mut Value, secrets: &Secrets) {
    match value {
        Value::String(text) => *text = secrets.mask_text(text),
        Value::Array(items) => items.iter_mut().for_each(|item| mask_strings(item, secrets)),
        Value::Object(members) => members.values_mut().for_each(|it| mask_strings(it, secrets)),
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_hidden_wherever_in_a_url_or_header_it_stands() {
        for secrets in [
            in_url("https://example.com/s/hunter22/mcp"),
            in_url("https://example.com/servers/hunter%322"),
            in_url("https://example.com/mcp?profile=a&k=hunter22"),
            in_url("https://example.com?hunter22"),
            in_header("hunter22"),
            in_header("Bearer hunter22"),
            in_header("theme=x; id=hunter22"),
            in_header(&format!("Basic {}", BASE64_STANDARD.encode("me:hunter22"))),
        ] {
            let quote = Mask::new(secrets.clone()).quote(b"Bearer  hunter22\nservers example.com");
            assert_eq!(quote, "Bearer *** servers example.com", "{secrets:?}");
        }
    }

    #[test]
    fn a_result_loses_only_tokens_and_an_error_stays_json() {
        let mask = Mask::new(vec!["project".into(), "123456".into()]);
        mask.add_token("hunter22");
        let body = |line: &str| mask.message(Message::parse(line).unwrap()).body().to_owned();
        assert_eq!(body(r#"{"id":1,"result":{"a":"project hunter22"}}"#), r#"{"a":"project ***"}"#);
        assert_eq!(
            body(r#"{"id":1,"result":{"a":"project","isError":true}}"#),
            r#"{"a":"***","isError":true}"#
        );
        assert_eq!(
            body(r#"{"id":1,"error":{"code":123456,"message":"project 123456"}}"#),
            r#"{"code":123456,"message":"*** ***"}"#
        );
    }
}
