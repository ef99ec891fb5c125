//! The JSON-RPC envelope over a message's own bytes.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::parsed::{Parsed, on_one_line};
use crate::{Id, Invalid, Kind, Line, meta, raw};

impl Invalid {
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
    /// Shared by all clones. It still spells the id that the message was read or built with.
    parsed: Arc<Parsed>,
    id: Option<Id>,
}

impl Message {
    /// Reads a line, or the body of an HTTP request.
    pub fn parse(line: impl Into<Line>) -> Result<Self, Invalid> {
        Parsed::parse(line.into()).map(|(parsed, id)| Self { parsed: parsed.into(), id })
    }

    pub fn request(id: impl Into<Id>, method: &str, params: &str) -> Self {
        Self::build(Some(id.into()), method, "params", params)
    }

    /// The request that calls `tool`. `arguments` is a JSON object.
    pub fn tool_call(id: impl Into<Id>, tool: &str, arguments: &str) -> Self {
        let mut params = String::with_capacity(tool.len() + arguments.len() + 32);
        params.push_str(r#"{"name":"#);
        raw::push_quoted(&mut params, tool);
        params.extend([r#","arguments":"#, arguments, "}"]);
        Self::request(id, "tools/call", &params)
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
        Self { parsed: Parsed::build(id.as_ref(), method, body_key, body).into(), id }
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        self.parsed.kind
    }

    /// A notification has none, and an error may have none.
    #[inline]
    pub fn id(&self) -> Option<&Id> {
        self.id.as_ref()
    }

    /// Empty for a response.
    #[inline]
    pub fn method(&self) -> &str {
        self.parsed.method()
    }

    #[inline]
    pub fn is_error(&self) -> bool {
        self.parsed.failed
    }

    pub fn error_code(&self) -> Option<i64> {
        self.parsed.failed.then(|| self.get(&["code"])?.parse().ok())?
    }

    /// The JSON of the params, result or error; `{}` if there are no params.
    #[inline]
    pub fn body(&self) -> &str {
        self.parsed.body()
    }

    /// The JSON at `path` in the [body](Self::body).
    pub fn get(&self, path: &[&str]) -> Option<&str> {
        let Some((name, deeper)) = path.split_first() else { return Some(self.body()) };
        raw::get(self.pick([name])[0]?, deeper)
    }

    pub fn get_str(&self, path: &[&str]) -> Option<Cow<'_, str>> {
        raw::string(self.get(path)?)
    }

    /// The JSON of several members of the body.
    ///
    /// A long message that was read as a [`Line`] knows where the members of its body lie. So this,
    /// [`get`](Self::get) and [`members`](Self::members) do not read its payload again, as a search
    /// of its [body](Self::body) does.
    pub fn pick<const N: usize>(&self, names: [&str; N]) -> [Option<&str>; N] {
        self.parsed.pick(names)
    }

    /// The JSON of these two members, if the body is known to have them in this order and no others.
    /// It reads none of the payload. After `None`, look at the [`members`](Self::members).
    #[inline]
    pub fn pair(&self, names: [&str; 2]) -> Option<[&str; 2]> {
        self.parsed.pair(names)
    }

    /// Shows `visit` the name and the JSON of each member of the body. `None` if that is no object.
    pub fn members<'a>(&'a self, mut visit: impl FnMut(&str, &'a str)) -> Option<()> {
        self.parsed.members(|json, it| visit(&raw::name_of(json, it), &json[it.value.clone()]))
    }

    /// The same with the JSON of each key, as it is spelled.
    pub fn spelled_members<'a>(&'a self, mut visit: impl FnMut(&'a str, &'a str)) -> Option<()> {
        self.parsed.members(|json, it| visit(&json[it.key.clone()], &json[it.value.clone()]))
    }

    /// Whether it is worth looking for a member of the body that has `word` in its key or value.
    ///
    /// A search is many times faster than parsing, and most often shows that the word is not there.
    /// A message that knows its members says yes, since it is quicker to look at those.
    #[inline]
    pub fn may_mention(&self, word: &str) -> bool {
        self.parsed.may_mention(word)
    }

    pub fn get_id(&self, path: &[&str]) -> Option<Id> {
        Id::from_json(self.get(path)?)
    }

    /// The JSON of the body's `_meta`.
    pub fn all_meta(&self) -> Option<&str> {
        self.parsed.all_meta()
    }

    /// Whether the body has a `_meta` that describes the client, and says nothing else.
    pub(crate) fn meta_only_describes_client(&self) -> bool {
        self.parsed.meta_only_describes_client()
    }

    /// The JSON of a member of the body's `_meta`.
    #[inline]
    pub fn meta(&self, key: &str) -> Option<&str> {
        self.parsed.meta(key)
    }

    /// The token that a request offers, or that a progress notification names.
    pub fn progress_token(&self) -> Option<Id> {
        match self.kind() {
            Kind::Request => Id::from_json(self.meta(meta::PROGRESS_TOKEN)?),
            Kind::Notification if self.method() == "notifications/progress" => {
                self.get_id(&["progressToken"])
            }
            Kind::Notification | Kind::Response => None,
        }
    }

    /// The request that this cancels, if it is a cancellation.
    #[inline]
    pub fn cancels(&self) -> Option<Id> {
        let is_one =
            self.kind() == Kind::Notification && self.method() == "notifications/cancelled";
        is_one.then(|| self.get_id(&["requestId"]))?
    }

    /// The same message under another id. One that has no id stays as it is.
    #[inline]
    pub fn with_id(mut self, id: impl Into<Id>) -> Self {
        self.id = self.id.and(Some(id.into()));
        self
    }

    /// The same message with `json` at `path` in its body.
    pub fn with(&self, path: &[&str], json: &str) -> Self {
        Self { parsed: self.parsed.with(path, json).into(), id: self.id.clone() }
    }

    /// The same message without the members that `unwanted` picks from the object at `path`.
    pub fn without(&self, path: &[&str], unwanted: impl Fn(&str) -> bool) -> Self {
        let edited = if path.is_empty() {
            self.parsed.without(unwanted)
        } else {
            raw::remove_where(self.body(), path, unwanted).map(|it| self.parsed.with_body(&[&it]))
        };
        Self { parsed: edited.map_or_else(|| self.parsed.clone(), Arc::new), id: self.id.clone() }
    }

    /// The same message with other params, or another result or error.
    pub fn with_body(&self, json: &str) -> Self {
        self.with_body_of(&[&on_one_line(json.trim_ascii())])
    }

    /// The same for a body in pieces, each of which is copied once. They must have no line end, as
    /// no part of a message has, and no white space may begin the first or end the last.
    pub fn with_body_of(&self, pieces: &[&str]) -> Self {
        Self { parsed: self.parsed.with_body(pieces).into(), id: self.id.clone() }
    }

    /// The same for all clones of a message, whatever their ids, and for no other message that
    /// exists at the same time.
    #[inline]
    pub fn payload_address(&self) -> usize {
        Arc::as_ptr(&self.parsed).addr()
    }

    /// The length of the line, without its end.
    #[inline]
    pub fn size(&self) -> usize {
        self.parsed.text.len() - self.parsed.id_at.len() + self.id.as_ref().map_or(0, Id::size)
    }

    /// A copy of at most the first `bytes` of the line.
    pub fn start(&self, bytes: usize) -> Vec<u8> {
        let mut start = Vec::new();
        for piece in self.pieces(&mut itoa::Buffer::new()) {
            start.extend_from_slice(&piece.as_bytes()[..piece.len().min(bytes - start.len())]);
        }
        start
    }

    /// The line as what comes before the id, the id, and what comes after.
    pub(crate) fn pieces<'a>(&'a self, digits: &'a mut itoa::Buffer) -> [&'a str; 3] {
        let Parsed { text, id_at: Range { start, end }, .. } = &*self.parsed;
        [&text[..*start], self.id.as_ref().map_or("", |id| id.spell(digits)), &text[*end..]]
    }

    /// The line in three pieces, of which only the id is a copy.
    pub fn shared_pieces(&self) -> [Bytes; 3] {
        let mut digits = itoa::Buffer::new();
        let [before, id, after] = self.pieces(&mut digits);
        [self.share(before), Bytes::copy_from_slice(id.as_bytes()), self.share(after)]
    }

    /// The [body](Self::body), without a copy.
    pub fn shared_body(&self) -> Bytes {
        struct Body(Message);

        impl AsRef<[u8]> for Body {
            fn as_ref(&self) -> &[u8] {
                self.0.body().as_bytes()
            }
        }

        Bytes::from_owner(Body(self.clone()))
    }

    /// A share in the bytes of the first or the last of the [pieces](Self::pieces).
    pub(crate) fn share(&self, piece: &str) -> Bytes {
        struct Text(Arc<Parsed>);

        impl AsRef<[u8]> for Text {
            fn as_ref(&self) -> &[u8] {
                self.0.text.as_bytes()
            }
        }

        Bytes::from_owner(Text(self.parsed.clone())).slice_ref(piece.as_bytes())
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
    use crate::code;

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
            (r#"{"id":4,"method":"ping","Method":"x"}"#, Err((code::INVALID_REQUEST, Some(4)))),
            (r#"{"id":4,"method":"x","paramſ":{}}"#, Err((code::INVALID_REQUEST, Some(4)))),
            (r#"{"id":4,"method":"x","result":{}}"#, Err((code::INVALID_REQUEST, Some(4)))),
            (r#"{"id":4,"method":"x","result":null}"#, Ok((Kind::Request, "x"))),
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
    fn the_method_and_meta_are_found_again_after_an_edit() {
        let line = r#"{"params":{"_meta":{"progressToken":1,"own":2}},"method":"m","id":1}"#;
        let message = parse(line).unwrap();
        assert_eq!((message.progress_token(), message.meta("own")), (Some(1.into()), Some("2")));
        let edited = message.with(&["_meta", "progressToken"], "1000");
        assert_eq!((edited.progress_token(), edited.method()), (Some(1000.into()), "m"));
    }

    /// All that can be seen of a message, or of why there is none.
    fn describe(parsed: Result<Message, Invalid>) -> Result<Vec<String>, Invalid> {
        let look = |message: &Message| {
            let mut members = Vec::new();
            let is_object = message.members(|name, json| members.push(format!("{name}={json}")));
            let (kind, id, method) = (message.kind(), message.id(), message.method());
            let (token, marked) = (message.meta("progressToken"), message.get(&["isError"]));
            assert!(marked.is_none_or(|json| message.may_mention(json)));
            let (body, members) = (message.body(), members.concat());
            format!("{message} {kind:?} {id:?} {method} {body} {is_object:?} {members} {token:?}")
        };
        let mut message = parsed?;
        let mut seen = vec![look(&message)];
        for path in [&["name"][..], &["new", "a"], &["_meta", "progressToken"], &["new"]] {
            let expected = message.with_body(&raw::set(message.body(), path, "[7]"));
            message = message.with(path, "[7]");
            assert!(look(&message) == look(&expected), "{path:?}");
            seen.push(look(&message));
        }
        Ok(seen)
    }

    #[test]
    fn a_long_line_gives_the_same_message_in_pieces_as_in_one() {
        let long = "x".repeat(66_000);
        let ends = [
            r#""é€😀\u00e9\n", "name":"a", "isError":true,"_meta":{"progressToken":12}},"id":345}"#,
            r#"[1.5e3,{"name":null}]} ,"other":{"name":"b"},"id":"é"} "#,
            &format!(r#"0{}}},"id":1}}"#, r#","a":1"#.repeat(70)),
            &format!(r#"{},"name":"c"}},"id":1}}"#, "1".repeat(5000)),
        ];
        let starts = [r#"{"jsonrpc":"2.0","method":"m","params":"#, "\u{feff}{\"result\":"];
        let (mut random, mut checked, mut refused) = (fastrand::Rng::with_seed(1), 0, 0);
        for round in 0..120 {
            let (start, end) = (starts[random.usize(..2)], ends[round % ends.len()]);
            let mut bytes = format!(r#"{start}{{"long":"{long}","b":{end}"#).into_bytes();
            let near_end = bytes.len() - random.usize(..80);
            match random.u8(..6) {
                0 => bytes.insert(near_end, random.choice(*b"\xff\xe2\"\\}\r").unwrap()),
                1 => bytes.truncate(near_end),
                _ => {}
            }
            let (mut line, mut whole) = (Line::default(), Line::from(bytes.clone()));
            let (first, mut rest) = bytes.split_at(random.usize(65_000..66_000));
            line.push(first);
            while !rest.is_empty() {
                line.push(rest.split_off(..random.usize(1..=rest.len().min(5))).unwrap());
            }
            line.trim();
            whole.trim();
            checked += usize::from(line.is_checked());
            let expected = describe(Message::parse(whole));
            refused += usize::from(expected.is_err());
            assert!(describe(Message::parse(line)) == expected, "round {round}");
        }
        assert!(checked > 50 && refused > 15, "{checked} {refused}");
    }

    #[test]
    fn a_long_broken_line_is_refused_with_the_place_and_the_id() {
        let start = format!(r#"{{"id":7,"method":"m","params":["{}","#, "x".repeat(300_000));
        let invalid = Message::parse(format!("{start}NaN]}}")).unwrap_err();
        assert!(invalid.problem.ends_with(&format!("byte {}", start.len())), "{}", invalid.problem);
        assert_eq!((invalid.code, invalid.id), (code::PARSE_ERROR, Some(7.into())));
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
