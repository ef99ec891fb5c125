//! The text of a message, and where its parts lie in it.

use std::borrow::Cow;
use std::num::NonZeroU16;
use std::ops::Range;
use std::sync::OnceLock;

use crate::line::{Content, Line};
use crate::parts::Parts;
use crate::raw::{self, span};
use crate::scan::{self, Level, Member, Scan};
use crate::{Envelope, Id, Invalid, Kind, code, meta};

/// To say what is wrong with a line, it must be read again. A longer one is only told where.
const MAX_EXPLAINED_BYTES: usize = 256 * 1024;

/// The members of `_meta` that every layer on a call's way asks for. One pass finds them all.
const USUAL_META: [&str; 5] =
    [meta::PROGRESS_TOKEN, meta::VERSION, meta::CAPABILITIES, meta::CLIENT_INFO, meta::LOG_LEVEL];

/// A short body with a `_meta` is read by many layers, so it keeps its members, if it has no more
/// than this many.
const MAX_SHORT_BODY_MEMBERS: usize = 4;

/// A part that is missing has an empty range.
pub struct Parsed {
    pub text: String,
    pub kind: Kind,
    pub failed: bool,
    pub id_at: Range<usize>,
    method_at: Range<usize>,
    /// The params, result or error.
    body_at: Range<usize>,
    may_have_meta: bool,
    /// Where in the body its second member begins, if the first reading of the line has shown that it
    /// has exactly two. An edit forgets it.
    second_of_two_at: Option<NonZeroU16>,
    meta: OnceLock<Option<Box<Meta>>>,
    rare: Option<Box<Rare>>,
}

/// What few messages have. It is kept apart, since allocators are quickest with small blocks.
#[derive(Clone, Default)]
struct Rare {
    /// The method, if the line spells it with escapes.
    method: Option<Box<str>>,
    /// The members of a body that is long or has a `_meta`, so that finding one does not read all
    /// of it again.
    members: Option<Vec<Member>>,
}

impl Rare {
    fn with_method(method: impl Into<Box<str>>) -> Box<Self> {
        Box::new(Self { method: Some(method.into()), members: None })
    }
}

struct Meta {
    at: Range<usize>,
    usual: [Range<usize>; USUAL_META.len()],
    has_unusual: bool,
}

impl Parsed {
    #[inline]
    pub fn parse(line: Line) -> Result<(Self, Option<Id>), Invalid> {
        let mut checked = match line.0 {
            Content::Bytes(bytes) => return Self::parse_bytes(bytes),
            Content::Checked(checked) if checked.ends_mid_character() => {
                return Self::parse_bytes(Line(Content::Checked(checked)).into_bytes());
            }
            Content::Checked(checked) => checked,
        };
        checked.advance();
        let (mut parsed, id) = Self::from_parts(checked.text, &checked.scan, &checked.parts)?;
        if let Some(members) = checked.inner_members {
            parsed.keep_members(members);
        }
        Ok((parsed, id))
    }

    /// `members` are those of every object that is a part of the message.
    fn keep_members(&mut self, mut members: Vec<Member>) {
        if self.body_is_object() {
            members.retain(|member| self.body_at.contains(&member.key.start));
            self.rare.get_or_insert_default().members = Some(members);
        }
    }

    #[inline]
    fn parse_bytes(line: Vec<u8>) -> Result<(Self, Option<Id>), Invalid> {
        let text = String::from_utf8(line).map_err(|error| {
            let problem = error.utf8_error();
            not_json(error.into_bytes(), &problem)
        })?;
        let (mut scan, mut parts) = (Scan::of_message(text.as_bytes()), Parts::default());
        let (mut first_members, mut count) = (<[Member; MAX_SHORT_BODY_MEMBERS]>::default(), 0);
        scan.advance(text.as_bytes(), |level, member| {
            parts.note(&text, level, member);
            if level == Level::Inner {
                if let Some(place) = first_members.get_mut(count) {
                    place.clone_from(member);
                }
                count += 1;
            }
        });
        let (mut parsed, id) = Self::from_parts(text, &scan, &parts)?;
        if let Some([first, second]) = first_members.get(..count)
            && parsed.body_at.contains(&first.key.start)
            && parsed.body_at.contains(&second.key.start)
        {
            let at = u16::try_from(second.key.start - parsed.body_at.start);
            parsed.second_of_two_at = at.ok().and_then(NonZeroU16::new);
        }
        if parts.may_have_meta
            && let Some(members) = first_members.get(..count)
            && members.iter().all(|member| !member.key_has_escapes)
        {
            parsed.keep_members(members.to_vec());
        }
        Ok((parsed, id))
    }

    /// `scan` has been over all of `text`, and has found `parts`.
    #[inline(always)]
    fn from_parts(text: String, scan: &Scan, parts: &Parts) -> Result<(Self, Option<Id>), Invalid> {
        let json_of = |part: &Option<Range<usize>>| part.clone().map(|at| &text[at]);
        let id = json_of(&parts.id).and_then(Id::from_json);
        let Some(spacing) = scan.finish(text.as_bytes()) else {
            if text.len() > MAX_EXPLAINED_BYTES && text.starts_with('{') {
                let place =
                    format!("it breaks off or goes wrong after byte {}", scan.checked_bytes());
                return Err(not_json(text.into(), &place));
            }
            return Err(match raw::fault_in(&text) {
                error if error.is_data() => refuse("a message must be a JSON object", id, text),
                error => not_json(text.into(), &error),
            });
        };
        if parts.repeats_a_member {
            // The receiver might pick the other one, and answer under somebody else's id.
            return Err(refuse("a member of the message appears twice", id, text));
        }
        if parts.method.is_some() && json_of(&parts.result).is_some_and(|it| it.starts_with('{')) {
            return Err(refuse("a message cannot have both a method and a result", id, text));
        }
        if parts.has_miscased_member {
            return Err(refuse("`method` and `params` must be spelled in lower case", id, text));
        }
        // Servers that serialize one struct for both outcomes write `"error":null`.
        let error = json_of(&parts.error).filter(|error| *error != "null");
        let failed = parts.method.is_none() && error.is_some();
        let (kind, body_at) = match (&parts.method, &parts.id) {
            (Some(_), Some(_)) => (Kind::Request, &parts.params),
            (Some(_), None) => (Kind::Notification, &parts.params),
            (None, Some(_)) if failed => (Kind::Response, &parts.error),
            (None, Some(_)) if parts.result.is_some() => (Kind::Response, &parts.result),
            (None, None) if error.is_some_and(|error| raw::get(error, &["code"]).is_some()) => {
                (Kind::Response, &parts.error)
            }
            (None, _) => {
                return Err(refuse("a message needs a method, or an id and a result", id, text));
            }
        };
        if id.is_none() && parts.id.is_some() && !failed {
            return Err(refuse("an id must be a string or a number", id, text));
        }
        let (method_at, rare) = match json_of(&parts.method).map(raw::string) {
            None => (0..0, None),
            Some(Some(Cow::Borrowed(method))) => (span(&text, method), None),
            Some(Some(Cow::Owned(method))) => (0..0, Some(Rare::with_method(method))),
            Some(None) => return Err(refuse("a method must be a string", id, text)),
        };
        let parsed = Self {
            text: if spacing.has_line_ends { on_one_line(&text).into_owned() } else { text },
            kind,
            failed,
            id_at: parts.id.clone().filter(|_| id.is_some()).unwrap_or_default(),
            method_at,
            body_at: body_at.clone().unwrap_or_default(),
            may_have_meta: parts.may_have_meta,
            second_of_two_at: None,
            meta: OnceLock::new(),
            rare,
        };
        Ok((parsed, id))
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
        let (method_at, rare) = match quoted_at {
            None => (0..0, None),
            Some(at) if at.len() == method.len() + 2 => (at.start + 1..at.end - 1, None),
            Some(_) => (0..0, Some(Rare::with_method(method))),
        };
        text.extend([",\"", body_key, "\":"]);
        let body_at = added(&mut text, |text| text.push_str(&on_one_line(body.trim_ascii())));
        text.push('}');
        let failed = body_key == "error";
        let meta = OnceLock::new();
        Self {
            text,
            kind,
            failed,
            id_at,
            method_at,
            body_at,
            may_have_meta: true,
            second_of_two_at: None,
            meta,
            rare,
        }
    }

    /// `pieces` are the JSON of the new body, with no line end and no white space around it.
    pub fn with_body(&self, pieces: &[&str]) -> Self {
        let (old, lead) = if self.body_at.is_empty() {
            let end = self.text.trim_ascii_end().len() - 1;
            (end..end, r#","params":"#)
        } else {
            (self.body_at.clone(), "")
        };
        let start = old.start + lead.len();
        let mut edited = self.splice(old, lead, pieces);
        edited.body_at = start..start + length_of(pieces);
        if let Some(rare) = &mut edited.rare {
            rare.members = None;
        }
        edited
    }

    /// The same message without the members of its body that `unwanted` picks. `None` if it picks
    /// none.
    pub fn without(&self, unwanted: impl Fn(&str) -> bool) -> Option<Self> {
        let (mut pieces, mut has_removed) = (Vec::with_capacity(8), false);
        pieces.push("{");
        self.members(|json, member| {
            if unwanted(&raw::name_of(json, member)) {
                has_removed = true;
            } else {
                pieces.extend((pieces.len() > 1).then_some(","));
                pieces.push(&json[member.key.start..member.value.end]);
            }
        })?;
        pieces.push("}");
        has_removed.then(|| self.with_body(&pieces))
    }

    /// The same message with `json` at `path` in its body. The text is copied once.
    pub fn with(&self, path: &[&str], json: &str) -> Self {
        let json = on_one_line(json.trim_ascii());
        let Some((name, deeper)) = path.split_first().filter(|_| self.body_is_object()) else {
            return self.with_body(&[&raw::set(self.body(), path, &json)]);
        };
        if let [Some(old)] = self.pick([name]) {
            return self.splice(span(&self.text, old), "", &[&raw::set(old, deeper, &json)]);
        }
        let end = self.body_at.end - 1;
        let comma =
            if self.text[self.body_at.start + 1..end].trim_ascii().is_empty() { "" } else { "," };
        let (key, value) = (raw::quote(name), raw::set("{}", deeper, &json));
        let lead = [comma, &key, ":"].concat();
        let mut edited = self.splice(end..end, &lead, &[&value]);
        if let Some(members) = edited.rare.as_mut().and_then(|rare| rare.members.as_mut()) {
            members.push(Member {
                key: end + comma.len()..end + lead.len() - 1,
                key_has_escapes: key.contains('\\'),
                value: end + lead.len()..end + lead.len() + value.len(),
            });
        }
        edited
    }

    /// A copy with `lead` and `new` in place of `old`, and with the parts after that moved.
    fn splice(&self, old: Range<usize>, lead: &str, new: &[&str]) -> Self {
        let added = lead.len() + length_of(new);
        let mut text = String::with_capacity(self.text.len() + added - old.len());
        text.extend([&self.text[..old.start], lead]);
        text.extend(new.iter().copied());
        text.push_str(&self.text[old.end..]);
        let moved =
            |at: usize| if at > old.start && at >= old.end { at + added - old.len() } else { at };
        let moved = |part: &Range<usize>| moved(part.start)..moved(part.end);
        let mut rare = self.rare.clone();
        for member in rare.iter_mut().flat_map(|rare| &mut rare.members).flatten() {
            member.key = moved(&member.key);
            member.value = moved(&member.value);
        }
        Self {
            text,
            id_at: moved(&self.id_at),
            method_at: moved(&self.method_at),
            body_at: moved(&self.body_at),
            may_have_meta: true,
            second_of_two_at: None,
            meta: OnceLock::new(),
            rare,
            ..*self
        }
    }

    #[inline]
    pub fn method(&self) -> &str {
        let decoded = self.rare.as_ref().and_then(|rare| rare.method.as_deref());
        decoded.unwrap_or_else(|| &self.text[self.method_at.clone()])
    }

    #[inline]
    pub fn body(&self) -> &str {
        self.part(&self.body_at).unwrap_or("{}")
    }

    fn body_is_object(&self) -> bool {
        self.part(&self.body_at).is_some_and(|body| body.starts_with('{'))
    }

    fn known_members(&self) -> Option<&[Member]> {
        self.rare.as_ref()?.members.as_deref()
    }

    /// Shows `show` each member of the body, and the text that it lies in. `None` if the body is no
    /// object.
    #[inline]
    pub fn members<'a>(&'a self, mut show: impl FnMut(&'a str, &Member)) -> Option<()> {
        let Some(members) = self.known_members() else {
            let body = self.body();
            return scan::members(body, |member| show(body, member));
        };
        members.iter().for_each(|member| show(&self.text, member));
        Some(())
    }

    #[inline]
    pub fn pair(&self, names: [&str; 2]) -> Option<[&str; 2]> {
        fn value_of<'a>(member: &'a str, name: &str) -> Option<&'a str> {
            let value = member.strip_prefix('"')?.strip_prefix(name)?.strip_prefix("\":")?;
            Some(value.trim_ascii())
        }
        let (first, second) = self.body().split_at(self.second_of_two_at?.get().into());
        let first = first.strip_prefix('{')?.trim_ascii().strip_suffix(',')?;
        Some([value_of(first, names[0])?, value_of(second.strip_suffix('}')?, names[1])?])
    }

    pub fn pick<const N: usize>(&self, names: [&str; N]) -> [Option<&str>; N] {
        let mut found = [None; N];
        self.members(|json, member| {
            let name = raw::name_of(json, member);
            if let Some(index) = names.iter().position(|wanted| *wanted == name) {
                found[index] = Some(&json[member.value.clone()]);
            }
        });
        found
    }

    #[inline]
    pub fn may_mention(&self, word: &str) -> bool {
        self.known_members().is_some() || raw::mentions(self.body(), word)
    }

    pub fn all_meta(&self) -> Option<&str> {
        self.part(&self.find_meta()?.at)
    }

    /// Whether the body has a `_meta` that describes the client, and says nothing else.
    pub fn meta_only_describes_client(&self) -> bool {
        self.find_meta().is_some_and(|meta| {
            let [progress_token, description @ ..] = &meta.usual;
            !meta.has_unusual
                && progress_token.is_empty()
                && description.iter().any(|at| !at.is_empty())
        })
    }

    #[inline]
    pub fn meta(&self, key: &str) -> Option<&str> {
        let meta = self.find_meta()?;
        match USUAL_META.iter().position(|usual| *usual == key) {
            Some(index) => self.part(&meta.usual[index]),
            None => raw::get(self.part(&meta.at)?, &[key]),
        }
    }

    #[inline]
    fn find_meta(&self) -> Option<&Meta> {
        let find = || {
            // Most messages have none, and searching is many times faster than parsing.
            let json = self.may_mention("\"_meta\"").then(|| self.pick(["_meta"])[0])??;
            let at = span(&self.text, json);
            let mut meta = Box::new(Meta { at, usual: Default::default(), has_unusual: false });
            // A `_meta` that is no object has no members.
            scan::members(json, |member| {
                let name = raw::name_of(json, member);
                match USUAL_META.iter().position(|usual| *usual == name) {
                    Some(index) => {
                        meta.usual[index] = span(&self.text, &json[member.value.clone()])
                    }
                    None => meta.has_unusual = true,
                }
            });
            Some(meta)
        };
        self.may_have_meta.then(|| self.meta.get_or_init(find).as_deref())?
    }

    #[inline]
    fn part(&self, at: &Range<usize>) -> Option<&str> {
        (!at.is_empty()).then(|| &self.text[at.clone()])
    }
}

/// Where the part lies that `add` puts at the end.
fn added(text: &mut String, add: impl FnOnce(&mut String)) -> Range<usize> {
    let start = text.len();
    add(text);
    start..text.len()
}

fn length_of(pieces: &[&str]) -> usize {
    pieces.iter().map(|piece| piece.len()).sum()
}

#[cold]
fn not_json(line: Vec<u8>, problem: &dyn std::fmt::Display) -> Invalid {
    let (problem, id) =
        (format!("the line is not JSON: {problem}"), Envelope::of(&line).request_id());
    Invalid { code: code::PARSE_ERROR, problem, id, line }
}

#[cold]
fn refuse(problem: &str, id: Option<Id>, line: String) -> Invalid {
    Invalid { line: line.into(), ..Invalid::new(code::INVALID_REQUEST, problem, id) }
}

/// Valid JSON has line ends only between tokens, where a space means the same.
pub fn on_one_line(json: &str) -> Cow<'_, str> {
    match memchr::memchr2(b'\n', b'\r', json.as_bytes()) {
        Some(_) => Cow::Owned(json.replace(['\n', '\r'], " ")),
        None => Cow::Borrowed(json),
    }
}
