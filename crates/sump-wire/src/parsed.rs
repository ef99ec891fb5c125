//! The text of a message, and where its parts lie in it.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::OnceLock;

use crate::raw::{self, span};
use crate::scan::{self, Spacing};
use crate::{Envelope, Id, Invalid, Kind, code, meta};

/// The members of `_meta` that every layer on a call's way asks for. One pass finds them all.
const USUAL_META: [&str; 4] =
    [meta::PROGRESS_TOKEN, meta::VERSION, meta::CAPABILITIES, meta::LOG_LEVEL];

/// A part that is missing has an empty range.
pub struct Parsed {
    pub text: String,
    pub kind: Kind,
    pub failed: bool,
    pub id_at: Range<usize>,
    method: Method,
    /// The params, result or error.
    body_at: Range<usize>,
    meta: OnceLock<Option<Box<Meta>>>,
}

enum Method {
    At(Range<usize>),
    /// The line spells it with escapes.
    Decoded(Box<str>),
}

struct Meta {
    at: Range<usize>,
    usual: [Range<usize>; USUAL_META.len()],
}

impl Parsed {
    pub fn parse(line: Vec<u8>) -> Result<(Self, Option<Id>), Invalid> {
        let text = String::from_utf8(line).map_err(|error| {
            let invalid = not_json(error.as_bytes(), &error.utf8_error());
            Invalid { line: error.into_bytes(), ..invalid }
        })?;
        match Self::find_parts(&text) {
            Ok((parts, id, spacing)) => {
                let text =
                    if spacing.has_line_ends { on_one_line(&text).into_owned() } else { text };
                Ok((Self { text, ..parts }, id))
            }
            Err(invalid) => Err(Invalid { line: text.into(), ..invalid }),
        }
    }

    /// All but the text itself.
    fn find_parts(text: &str) -> Result<(Self, Option<Id>, Spacing), Invalid> {
        let [mut id, mut method, mut params, mut result, mut error] = [None; 5];
        let (mut repeats, mut miscased) = (false, false);
        let read = scan::message_members(text, |key, value| {
            let name = raw::name_of(key);
            let member = match &*name {
                "id" => &mut id,
                "method" => &mut method,
                "params" => &mut params,
                "result" => &mut result,
                "error" => &mut error,
                "jsonrpc" => return,
                _ => {
                    miscased |= is_miscased(&name);
                    return;
                }
            };
            repeats |= member.replace(value).is_some();
        });
        let refuse =
            |problem| Invalid::new(code::INVALID_REQUEST, problem, id.and_then(Id::from_json));
        let spacing = read.ok_or_else(|| match raw::fault_in(text) {
            error if error.is_data() => refuse("a message must be a JSON object"),
            error => not_json(text.as_bytes(), &error),
        })?;
        if repeats {
            // The receiver might pick the other one, and answer under somebody else's id.
            return Err(refuse("a member of the message appears twice"));
        }
        if miscased {
            return Err(refuse("`method` and `params` must be spelled in lower case"));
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
            None => Method::At(0..0),
            Some(Some(Cow::Borrowed(method))) => Method::At(span(text, method)),
            Some(Some(Cow::Owned(method))) => Method::Decoded(method.into()),
            Some(None) => return Err(refuse("a method must be a string")),
        };
        let (id_at, body_at) = (place(text, id.filter(|_| parsed_id.is_some())), place(text, body));
        let failed = kind == Kind::Response && error.is_some();
        let (text, meta) = Default::default();
        Ok((Self { text, kind, failed, id_at, method, body_at, meta }, parsed_id, spacing))
    }

    /// `body_key` is `params`, `result` or `error`. Only the first goes with a method.
    pub fn build(id: Option<&Id>, method: &str, body_key: &str, body: &str) -> Self {
        let mut text = String::with_capacity(body.len() + method.len() + 72);
        text.push_str(r#"{"jsonrpc":"2.0""#);
        let id_at = id.map_or(0..0, |id| {
            text.push_str(r#","id":"#);
            added(&mut text, |text| text.push_str(id.spell(&mut itoa::Buffer::new())))
        });
        let kind = match (body_key, id) {
            ("params", Some(_)) => Kind::Request,
            ("params", None) => Kind::Notification,
            _ => Kind::Response,
        };
        let quoted_at = (kind != Kind::Response).then(|| {
            text.push_str(r#","method":"#);
            added(&mut text, |text| raw::push_quoted(text, method))
        });
        let method = match quoted_at {
            None => Method::At(0..0),
            Some(at) if at.len() == method.len() + 2 => Method::At(at.start + 1..at.end - 1),
            Some(_) => Method::Decoded(method.into()),
        };
        text.extend([",\"", body_key, "\":"]);
        let body_at = added(&mut text, |text| text.push_str(&on_one_line(body.trim_ascii())));
        text.push('}');
        let failed = body_key == "error";
        Self { text, kind, failed, id_at, method, body_at, meta: OnceLock::new() }
    }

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
        let method = match &self.method {
            Method::At(at) => Method::At(moved(at.start)..moved(at.end)),
            Method::Decoded(method) => Method::Decoded(method.clone()),
        };
        Self { text, id_at, method, body_at, meta: OnceLock::new(), ..*self }
    }

    #[inline]
    pub fn method(&self) -> &str {
        match &self.method {
            Method::At(at) => &self.text[at.clone()],
            Method::Decoded(method) => method,
        }
    }

    #[inline]
    pub fn body(&self) -> &str {
        self.part(&self.body_at).unwrap_or("{}")
    }

    pub fn all_meta(&self) -> Option<&str> {
        self.part(&self.find_meta()?.at)
    }

    pub fn meta(&self, key: &str) -> Option<&str> {
        let meta = self.find_meta()?;
        match USUAL_META.iter().position(|usual| *usual == key) {
            Some(index) => self.part(&meta.usual[index]),
            None => raw::get(self.part(&meta.at)?, &[key]),
        }
    }

    fn find_meta(&self) -> Option<&Meta> {
        let find = || {
            // Most messages have none, and searching is many times faster than parsing.
            let json = raw::mentions(self.body(), "\"_meta\"")
                .then(|| raw::get(self.body(), &["_meta"]))??;
            let usual = raw::pick(json, USUAL_META).map(|member| place(&self.text, member));
            Some(Box::new(Meta { at: span(&self.text, json), usual }))
        };
        self.meta.get_or_init(find).as_deref()
    }

    #[inline]
    fn part(&self, at: &Range<usize>) -> Option<&str> {
        (!at.is_empty()).then(|| &self.text[at.clone()])
    }
}

/// Go matches names in any case, with `ſ` for `s`. A server written in it would take `Method` for the
/// method, and so run a call that sump has not checked.
fn is_miscased(name: &str) -> bool {
    name.len() <= "paramſ".len() && ["METHOD", "PARAMS"].contains(&name.to_uppercase().as_str())
}

/// Where the part lies that `add` puts at the end.
fn added(text: &mut String, add: impl FnOnce(&mut String)) -> Range<usize> {
    let start = text.len();
    add(text);
    start..text.len()
}

fn place(text: &str, part: Option<&str>) -> Range<usize> {
    part.map_or(0..0, |part| span(text, part))
}

fn not_json(line: &[u8], problem: &dyn std::error::Error) -> Invalid {
    let problem = format!("the line is not JSON: {problem}");
    Invalid::new(code::PARSE_ERROR, problem, Envelope::of(line).request_id())
}

/// Valid JSON has line ends only between tokens, where a space means the same.
fn on_one_line(json: &str) -> Cow<'_, str> {
    match memchr::memchr2(b'\n', b'\r', json.as_bytes()) {
        Some(_) => Cow::Owned(json.replace(['\n', '\r'], " ")),
        None => Cow::Borrowed(json),
    }
}
