//! The JSON-RPC envelope over a message's own bytes.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use bytes::Bytes;
use bytestring::ByteString;

use crate::raw::{self, span};
use crate::{Id, code};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Request,
    Notification,
    /// A result or an error.
    Response,
}

/// Why a line is no message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{problem}")]
pub struct Invalid {
    pub code: i64,
    pub problem: String,
    /// The id of the request that it may have been meant as.
    pub id: Option<Id>,
}

impl Invalid {
    pub(crate) fn new(code: i64, problem: impl Into<String>, id: Option<Id>) -> Self {
        Self { code, problem: problem.into(), id }
    }

    /// The error that tells the sender.
    pub fn reply(&self) -> Message {
        Message::error(self.id.as_ref(), self.code, &self.problem, None)
    }
}

/// One message, on one line. Cloning it and changing its id copy no payload.
///
/// Arguments named `json`, `params`, `result` or `data` must be valid JSON. Line ends in them, as
/// in a pretty-printed body, become spaces.
#[derive(Clone)]
pub struct Message {
    /// The line as it came. The id in it may be out of date.
    text: ByteString,
    kind: Kind,
    id: Option<Id>,
    id_at: Range<usize>,
    method: ByteString,
    /// The params, result or error.
    body_at: Range<usize>,
    failed: bool,
}

impl Message {
    /// Reads a line, or the body of an HTTP request.
    pub fn parse(line: impl Into<Bytes>) -> Result<Self, Invalid> {
        let line = line.into();
        let not_json = |problem: String| {
            let id = crate::Envelope::of(&line).request_id();
            Invalid::new(code::PARSE_ERROR, format!("the line is not JSON: {problem}"), id)
        };
        let text = ByteString::try_from(line.clone()).map_err(|e| not_json(e.to_string()))?;
        let [mut id, mut method, mut params, mut result, mut error] = [None; 5];
        let mut repeats = false;
        let read = raw::members(&text, |key, value| {
            let member = match raw::string(key).as_deref() {
                Some("id") => &mut id,
                Some("method") => &mut method,
                Some("params") => &mut params,
                Some("result") => &mut result,
                Some("error") => &mut error,
                _ => return,
            };
            repeats |= member.replace(value).is_some();
        });
        let refuse =
            |problem| Invalid::new(code::INVALID_REQUEST, problem, id.and_then(Id::from_json));
        read.map_err(|error| match error.is_data() {
            true => refuse("a message must be a JSON object"),
            false => not_json(error.to_string()),
        })?;
        if repeats {
            // The receiver might pick the other one, and answer under somebody else's id.
            return Err(refuse("a member of the message appears twice"));
        }
        if let Cow::Owned(line) = on_one_line(&text) {
            return Self::parse(line);
        }
        // Servers that serialize one struct for both outcomes write `"error":null`.
        let error = error.filter(|error| *error != "null");
        let (kind, body) = match (method, id) {
            (Some(_), Some(_)) => (Kind::Request, params),
            (Some(_), None) => (Kind::Notification, params),
            (None, Some(_)) if result.or(error).is_some() => (Kind::Response, error.or(result)),
            (None, None) if error.is_some_and(|error| raw::get(error, &["code"]).is_some()) => {
                (Kind::Response, error)
            }
            (None, _) => return Err(refuse("a message needs a method, or an id and a result")),
        };
        let parsed_id = id.and_then(Id::from_json);
        if parsed_id.is_none() && id.is_some() && (method.is_some() || error.is_none()) {
            return Err(refuse("an id must be a string or a number"));
        }
        let method = match method.map(raw::string) {
            None => ByteString::new(),
            Some(Some(Cow::Borrowed(method))) => text.slice_ref(method),
            Some(Some(Cow::Owned(method))) => method.into(),
            Some(None) => return Err(refuse("a method must be a string")),
        };
        let place = |part: Option<&str>| part.map_or(0..0, |part| span(&text, part));
        let (id_at, body_at) = (place(id.filter(|_| parsed_id.is_some())), place(body));
        let failed = kind == Kind::Response && error.is_some();
        Ok(Self { text, kind, id: parsed_id, id_at, method, body_at, failed })
    }

    pub fn request(id: impl Into<Id>, method: &str, params: &str) -> Self {
        Self::build(Some(id.into()), method, "params", params)
    }

    pub fn notification(method: &str, params: &str) -> Self {
        Self::build(None, method, "params", params)
    }

    pub fn result(id: &Id, result: &str) -> Self {
        Self::build(Some(id.clone()), "", "result", result)
    }

    /// The result that answers this request.
    pub fn answer(&self, result: &str) -> Self {
        Self::build(self.id.clone(), "", "result", result)
    }

    pub fn error(id: Option<&Id>, code: i64, message: &str, data: Option<&str>) -> Self {
        let data = data.map(|data| format!(r#","data":{data}"#)).unwrap_or_default();
        let error = format!(r#"{{"code":{code},"message":{}{data}}}"#, raw::quote(message));
        Self::build(id.cloned(), "", "error", &error)
    }

    /// The notification that cancels the request `id`.
    pub fn cancellation(id: &Id, reason: &str) -> Self {
        let params = format!(r#"{{"requestId":{id},"reason":{}}}"#, raw::quote(reason));
        Self::notification("notifications/cancelled", &params)
    }

    fn build(id: Option<Id>, method: &str, body_key: &str, body: &str) -> Self {
        let mut text = String::with_capacity(body.len() + method.len() + 64);
        text.push_str(r#"{"jsonrpc":"2.0""#);
        let mut member = |key: &str, json: &str| {
            text.extend([",\"", key, "\":", json]);
            text.len() - json.len()..text.len()
        };
        let id_at = id.as_ref().map_or(0..0, |id| member("id", id.spell(&mut itoa::Buffer::new())));
        let kind = match (body_key, &id) {
            ("params", Some(_)) => Kind::Request,
            ("params", None) => Kind::Notification,
            _ => Kind::Response,
        };
        if kind != Kind::Response {
            member("method", &raw::quote(method));
        }
        let body_at = member(body_key, &on_one_line(body.trim_ascii()));
        text.push('}');
        let failed = body_key == "error";
        Self { text: text.into(), kind, id, id_at, method: method.into(), body_at, failed }
    }

    pub fn kind(&self) -> Kind {
        self.kind
    }

    /// A notification has none, and an error may have none.
    pub fn id(&self) -> Option<&Id> {
        self.id.as_ref()
    }

    /// Empty for a response.
    pub fn method(&self) -> &str {
        &self.method
    }

    pub fn is_error(&self) -> bool {
        self.failed
    }

    pub fn error_code(&self) -> Option<i64> {
        self.failed.then(|| self.get(&["code"])?.parse().ok())?
    }

    /// The JSON of the params, result or error; `{}` if there are no params.
    pub fn body(&self) -> &str {
        if self.body_at.is_empty() { "{}" } else { &self.text[self.body_at.clone()] }
    }

    /// The JSON at `path` in the [body](Self::body).
    pub fn get(&self, path: &[&str]) -> Option<&str> {
        raw::get(self.body(), path)
    }

    pub fn get_str(&self, path: &[&str]) -> Option<Cow<'_, str>> {
        raw::get_str(self.body(), path)
    }

    pub fn get_id(&self, path: &[&str]) -> Option<Id> {
        Id::from_json(self.get(path)?)
    }

    /// The JSON of a member of the body's `_meta`.
    pub fn meta(&self, key: &str) -> Option<&str> {
        // Most messages have none, and searching is many times faster than parsing.
        self.body().contains("\"_meta\"").then(|| self.get(&["_meta", key]))?
    }

    /// The token that a request offers, or that a progress notification names.
    pub fn progress_token(&self) -> Option<Id> {
        match self.kind {
            Kind::Request => Id::from_json(self.meta("progressToken")?),
            Kind::Notification if self.method() == "notifications/progress" => {
                self.get_id(&["progressToken"])
            }
            Kind::Notification | Kind::Response => None,
        }
    }

    /// The request that this cancels, if it is a cancellation.
    pub fn cancels(&self) -> Option<Id> {
        let is_one = self.kind == Kind::Notification && self.method() == "notifications/cancelled";
        is_one.then(|| self.get_id(&["requestId"]))?
    }

    /// The same message under another id. One that has no id stays as it is.
    pub fn with_id(mut self, id: impl Into<Id>) -> Self {
        self.id = self.id.and(Some(id.into()));
        self
    }

    /// The same message with `json` at `path` in its body.
    pub fn with(&self, path: &[&str], json: &str) -> Self {
        self.with_body(&raw::set(self.body(), path, json))
    }

    /// The same message without the members that `unwanted` picks from the object at `path`.
    pub fn without(&self, path: &[&str], unwanted: impl Fn(&str) -> bool) -> Self {
        raw::remove_where(self.body(), path, unwanted)
            .map_or_else(|| self.clone(), |body| self.with_body(&body))
    }

    /// The same message with other params, or another result or error.
    pub fn with_body(&self, json: &str) -> Self {
        let end = self.text.trim_ascii_end().len() - 1;
        let (old, lead) = match self.body_at.is_empty() {
            true => (end..end, r#","params":"#),
            false => (self.body_at.clone(), ""),
        };
        let json = on_one_line(json.trim_ascii());
        let text = [&self.text[..old.start], lead, &json, &self.text[old.end..]].concat();
        let body_at = old.start + lead.len()..old.start + lead.len() + json.len();
        let moved = |at: usize| if at > old.start { at + body_at.end - old.end } else { at };
        let id_at = moved(self.id_at.start)..moved(self.id_at.end);
        // A slice of the old text would keep all of it alive.
        let method = self.method().into();
        Self { text: text.into(), id: self.id.clone(), id_at, method, body_at, ..*self }
    }

    /// The length of the line, without its end.
    pub fn size(&self) -> usize {
        self.pieces(&mut itoa::Buffer::new()).iter().map(|piece| piece.len()).sum()
    }

    /// The line as what comes before the id, the id, and what comes after.
    pub(crate) fn pieces<'a>(&'a self, digits: &'a mut itoa::Buffer) -> [&'a str; 3] {
        let id = self.id.as_ref().map_or("", |id| id.spell(digits));
        [&self.text[..self.id_at.start], id, &self.text[self.id_at.end..]]
    }

    /// A share in the bytes of the first or the last of the [pieces](Self::pieces).
    pub(crate) fn share(&self, piece: &str) -> Bytes {
        self.text.as_bytes().slice_ref(piece.as_bytes())
    }
}

/// Valid JSON has line ends only between tokens, where a space means the same.
fn on_one_line(json: &str) -> Cow<'_, str> {
    match memchr::memchr2(b'\n', b'\r', json.as_bytes()) {
        Some(_) => Cow::Owned(json.replace(['\n', '\r'], " ")),
        None => Cow::Borrowed(json),
    }
}

impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.pieces(&mut itoa::Buffer::new()).iter().try_for_each(|piece| f.write_str(piece))
    }
}

impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Message, Invalid> {
        Message::parse(line.to_owned())
    }

    #[test]
    fn an_id_that_is_changed_and_changed_back_leaves_every_byte() {
        for id in ["0", "-1", "1.0", "9007199254740993", "123456789012345678901", r#""\u00e9""#] {
            let line = format!(r#"{{ "z":1, "result":{{"id":5}},"id" : {id} ,"jsonrpc":"2.0"}}"#);
            let message = parse(&line).unwrap();
            let renamed = parse(&message.clone().with_id(77).to_string()).unwrap();
            assert_eq!(renamed.id(), Some(&Id::Number(77)));
            let restored = renamed.with_id(message.id().unwrap().clone());
            assert_eq!((restored.to_string(), restored.size()), (line.clone(), line.len()));
        }
    }

    #[test]
    fn each_shape_has_its_kind_or_its_error() {
        for (line, expected) in [
            (r#"{"id":1,"method":"tools\/call"}"#, Ok((Kind::Request, "tools/call"))),
            (r#"{"method":"x"}"#, Ok((Kind::Notification, "x"))),
            (r#"{"id":1,"result":null,"error":null}"#, Ok((Kind::Response, ""))),
            (r#"{"id":null,"error":{"code":1}}"#, Ok((Kind::Response, ""))),
            (r#"{"error":"a log line"}"#, Err((code::INVALID_REQUEST, None))),
            (r#"{"id":null,"method":"x"}"#, Err((code::INVALID_REQUEST, None))),
            (r#"{"id":4,"method":7}"#, Err((code::INVALID_REQUEST, Some(4)))),
            (r#"{"id":4,"method":"x","params":{oops}}"#, Err((code::PARSE_ERROR, Some(4)))),
            (r#"{"id":3,"id":4,"method":"x"}"#, Err((code::INVALID_REQUEST, Some(4)))),
            ("12", Err((code::INVALID_REQUEST, None))),
            ("hello", Err((code::PARSE_ERROR, None))),
        ] {
            let parsed = parse(line);
            let found = parsed.as_ref().map(|message| (message.kind(), message.method()));
            let found = found.map_err(|e| (e.code, e.id.as_ref().and_then(Id::number)));
            assert_eq!(found, expected, "{line}");
        }
    }

    #[test]
    fn a_message_of_many_lines_becomes_one() {
        assert_eq!(parse("{\r\n\"method\":\"m\"}").unwrap().to_string(), r#"{  "method":"m"}"#);
    }

    #[test]
    fn an_edit_keeps_track_of_the_id_on_either_side() {
        for (line, expected) in [
            (r#"{"method":"m","id":1} "#, r#"{"method":"m","id":22,"params":{"a":[ 1]}} "#),
            (
                r#"{"params":{"a":"long text"},"id":1,"method":"m"}"#,
                r#"{"params":{"a":[ 1]},"id":22,"method":"m"}"#,
            ),
        ] {
            let edited = parse(line).unwrap().with(&["a"], "[\n1]").with_id(22);
            assert_eq!(edited.to_string(), expected);
        }
    }
}
