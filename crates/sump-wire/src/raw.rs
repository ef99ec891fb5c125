//! Reads and edits JSON text in place, so that all other bytes stay as they were.
//!
//! Of two members with one key the last counts, as in JavaScript, Python and Go.

use std::borrow::Cow;
use std::ops::Range;

use serde::Deserializer;
use serde::de::{DeserializeOwned, Error, IgnoredAny};
use serde_json::value::RawValue;

use crate::scan::{self, Member};

/// `text` as a JSON string.
pub fn quote(text: &str) -> String {
    let mut json = String::with_capacity(text.len() + 2);
    push_quoted(&mut json, text);
    json
}

/// Adds `text` to `json` as a string.
pub fn push_quoted(json: &mut String, text: &str) {
    match scan::plain_text(text.as_bytes()) == text.len() {
        true => json.extend(["\"", text, "\""]),
        false => json.push_str(&serde_json::Value::from(text).to_string()),
    }
}

/// The text of a JSON string.
pub fn string(json: &str) -> Option<Cow<'_, str>> {
    let inside = json.strip_prefix('"')?.strip_suffix('"')?;
    match memchr::memchr(b'\\', inside.as_bytes()).is_some() {
        true => serde_json::from_str(json).ok().map(Cow::Owned),
        false => Some(Cow::Borrowed(inside)),
    }
}

/// Reads JSON as `T`. Half a surrogate pair, which JavaScript leaves where it cuts a string inside
/// an emoji, becomes U+FFFD.
pub fn decode<T: DeserializeOwned>(json: &str) -> serde_json::Result<T> {
    serde_json::from_str(json).or_else(|_| serde_json::from_str(&well_formed(json)))
}

fn well_formed(json: &str) -> String {
    let unit = |at| u16::from_str_radix(json.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok();
    let (mut mended, mut next) = (json.to_owned(), 0);
    for at in memchr::memchr_iter(b'\\', json.as_bytes()) {
        if at >= next {
            next = at + 2;
            match (unit(at), unit(at + 6)) {
                (Some(0xd800..0xdc00), Some(0xdc00..0xe000)) => next = at + 12,
                (Some(0xd800..0xe000), _) => mended.replace_range(at + 2..at + 6, "fffd"),
                _ => {}
            }
        }
    }
    mended
}

/// The items of a JSON array.
pub fn items(json: &str) -> Option<Vec<&str>> {
    let items: Vec<&RawValue> = serde_json::from_str(json).ok()?;
    Some(items.into_iter().map(RawValue::get).collect())
}

/// Checks that `json` is one object, and shows `visit` the JSON of each key and value.
pub fn members<'a>(
    json: &'a str,
    mut visit: impl FnMut(&'a str, &'a str),
) -> serde_json::Result<()> {
    let show = |member: &Member| visit(&json[member.key.clone()], &json[member.value.clone()]);
    scan::members(json, show).ok_or_else(|| fault_in(json))
}

/// The same with the text of each key.
pub fn named_members<'a>(
    json: &'a str,
    mut visit: impl FnMut(&str, &'a str),
) -> serde_json::Result<()> {
    let show = |member: &Member| visit(&name_of(json, member), &json[member.value.clone()]);
    scan::members(json, show).ok_or_else(|| fault_in(json))
}

/// The text of the key of a member of `json`.
#[inline]
pub(crate) fn name_of<'a>(json: &'a str, member: &Member) -> Cow<'a, str> {
    if member.key_has_escapes {
        string(&json[member.key.clone()]).unwrap_or_default()
    } else {
        Cow::Borrowed(&json[member.key.start + 1..member.key.end - 1])
    }
}

/// serde_json has the words for what is wrong, and where.
pub(crate) fn fault_in(json: &str) -> serde_json::Error {
    let mut reader = serde_json::Deserializer::from_str(json);
    let read = reader.deserialize_map(IgnoredAny).and_then(|_| reader.end());
    read.err().unwrap_or_else(|| Error::custom("not an object"))
}

/// Whether `word` stands anywhere in `json`. That is many times faster than parsing, and most often
/// shows that a member is not there.
#[inline]
pub fn mentions(json: &str, word: &str) -> bool {
    /// From this size on, it pays to prepare a faster search.
    const LONG_BYTES: usize = 1024;
    if json.len() < LONG_BYTES {
        json.contains(word)
    } else {
        memchr::memmem::find(json.as_bytes(), word.as_bytes()).is_some()
    }
}

/// The JSON of several members, in one pass. What is no object has none.
pub fn pick<'a, const N: usize>(json: &'a str, names: [&str; N]) -> [Option<&'a str>; N] {
    let mut found = [None; N];
    let keep = |member: &Member| {
        let name = name_of(json, member);
        if let Some(index) = names.iter().position(|wanted| *wanted == name) {
            found[index] = Some(&json[member.value.clone()]);
        }
    };
    scan::members(json, keep).map_or([None; N], |()| found)
}

/// The JSON at `path`.
pub fn get<'a>(json: &'a str, path: &[&str]) -> Option<&'a str> {
    path.iter().try_fold(json, |object, name| pick(object, [name])[0])
}

/// The text of the string at `path`.
pub fn get_str<'a>(json: &'a str, path: &[&str]) -> Option<Cow<'a, str>> {
    string(get(json, path)?)
}

/// Puts the JSON `value` at `path`, making objects on the way where there are none.
pub fn set(json: &str, path: &[&str], value: &str) -> String {
    let nest = |path: &[&str]| {
        path.iter().rfold(value.to_owned(), |inner, key| format!("{{{}:{inner}}}", quote(key)))
    };
    let mut here = json.trim_ascii();
    for (depth, key) in path.iter().enumerate() {
        let Some(inside) = here.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) else {
            return splice(json, span(json, here), &nest(&path[depth..]));
        };
        let Some(next) = get(here, &[key]) else {
            let comma = if inside.trim_ascii().is_empty() { "" } else { "," };
            let member = format!("{comma}{}:{}", quote(key), nest(&path[depth + 1..]));
            let end = span(json, inside).end;
            return splice(json, end..end, &member);
        };
        here = next;
    }
    splice(json, span(json, here), value)
}

/// Takes the members that `unwanted` picks out of the object at `path`. `None` if it picks none.
pub fn remove_where(json: &str, path: &[&str], unwanted: impl Fn(&str) -> bool) -> Option<String> {
    let object = get(json, path)?;
    let (mut kept, mut removed) = (Vec::new(), false);
    let sort = |member: &Member| match unwanted(&name_of(object, member)) {
        true => removed = true,
        false => kept.push(&object[member.key.start..member.value.end]),
    };
    scan::members(object, sort)?;
    removed.then(|| splice(json, span(json, object), &["{", &kept.join(","), "}"].concat()))
}

/// Where `part`, which was sliced from `whole`, lies in it.
pub fn span(whole: &str, part: &str) -> Range<usize> {
    let start = part.as_ptr().addr() - whole.as_ptr().addr();
    start..start + part.len()
}

fn splice(json: &str, old: Range<usize>, new: &str) -> String {
    [&json[..old.start], new, &json[old.end..]].concat()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn setting_changes_nothing_else() {
        for (json, expected) in [
            (r#"{ "a": {"b" : 1.50}, "z":1e3 }"#, r#"{ "a": {"b" : 7}, "z":1e3 }"#),
            (r#"{"a":{ }}"#, r#"{"a":{ "b":7}}"#),
            (r#"{"z":0}"#, r#"{"z":0,"a":{"b":7}}"#),
            (r#"{"a":null}"#, r#"{"a":{"b":7}}"#),
            (r#"{"\u0061":{"b":1,"b":2}}"#, r#"{"\u0061":{"b":1,"b":7}}"#),
        ] {
            assert_eq!(set(json, &["a", "b"], "7"), expected);
            assert_eq!(get(expected, &["a", "b"]), Some("7"));
        }
    }

    #[test]
    fn removing_takes_every_member_of_that_name() {
        let remove = |json| remove_where(json, &["a"], |key| key == "b");
        assert_eq!(remove(r#"{"a":{"b":1,"c" : 2,"b":3}}"#).unwrap(), r#"{"a":{"c" : 2}}"#);
        assert_eq!(remove(r#"{"a":{"c":2}}"#), None);
    }
}
