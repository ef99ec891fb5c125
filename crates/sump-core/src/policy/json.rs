//! Compares and checks arguments as JSON text, so that no number loses a digit.

use std::collections::HashSet;

use sump_wire::raw;
use sump_wire::secrets::looks_secret;

/// Each level of sorting reads its part of the text again, so deeper objects keep their order.
const MAX_SORTED_DEPTH: usize = 8;

/// The strings, punctuation and other values of valid JSON, without the space between them.
pub fn tokens(json: &str) -> impl Iterator<Item = &str> {
    let mut rest = json;
    std::iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        let length = match rest.as_bytes().first()? {
            b'"' => string_length(rest.as_bytes()),
            b'{' | b'}' | b'[' | b']' | b',' | b':' => 1,
            _ => rest.find([',', '}', ']', ' ', '\t', '\r', '\n']).unwrap_or(rest.len()),
        };
        let token;
        (token, rest) = rest.split_at(length);
        Some(token)
    })
}

fn string_length(json: &[u8]) -> usize {
    let mut at = 1;
    while let Some(byte) = json.get(at) {
        match byte {
            b'"' => return at + 1,
            b'\\' => at += 2,
            _ => at += 1,
        }
    }
    json.len()
}

/// Adds `token` to `out`, with one spelling for all the ways to escape a string.
pub fn push_token(out: &mut String, token: &str) {
    match raw::string(token) {
        Some(text) => raw::push_quoted(out, &text),
        None => out.push_str(token),
    }
}

/// One text for all spellings of a value that differ only in space, escapes or the order of keys.
pub fn canonical(json: &str) -> String {
    let mut out = String::with_capacity(json.len());
    push_canonical(&mut out, json, 0);
    out
}

fn push_canonical(out: &mut String, json: &str, depth: usize) {
    let mut members = Vec::new();
    let is_sorted = depth < MAX_SORTED_DEPTH;
    if is_sorted && json.starts_with('{') && raw::members(json, |k, v| members.push((k, v))).is_ok()
    {
        members.sort_by_cached_key(|(key, _)| raw::string(key));
        out.push('{');
        for (index, (key, value)) in members.into_iter().enumerate() {
            out.push_str(if index == 0 { "" } else { "," });
            push_token(out, key);
            out.push(':');
            push_canonical(out, value, depth + 1);
        }
        out.push('}');
    } else if is_sorted
        && json.starts_with('[')
        && json.contains('{')
        && let Some(items) = raw::items(json)
    {
        out.push('[');
        for (index, item) in items.into_iter().enumerate() {
            out.push_str(if index == 0 { "" } else { "," });
            push_canonical(out, item, depth + 1);
        }
        out.push(']');
    } else {
        for token in tokens(json) {
            push_token(out, token);
        }
    }
}

/// A key that one object has twice, at any depth.
pub fn repeated_key(json: &str) -> Option<String> {
    let mut seen = HashSet::new();
    let mut open_objects = Vec::new();
    let mut previous = "";
    for (position, token) in tokens(json).enumerate() {
        match token {
            "{" => open_objects.push(position),
            "}" => _ = open_objects.pop(),
            ":" => {
                let key = raw::string(previous).unwrap_or(previous.into());
                if let Some((_, key)) = seen.replace((open_objects.last().copied(), key)) {
                    return Some(key.into_owned());
                }
            }
            _ => {}
        }
        previous = token;
    }
    None
}

/// The JSON without padding, and with `***` for each string at any depth under a key such as
/// `password`.
pub fn mask_secret_members(json: &str) -> String {
    // A plain `key` is far more often that of a record or a keyboard than a credential.
    let is_secret = |key: &str| {
        raw::string(key).is_some_and(|key| !matches!(&*key, "key" | "keys") && looks_secret(&key))
    };
    let mut out = String::with_capacity(json.len());
    let (mut tokens, mut depth) = (tokens(json).peekable(), 0_usize);
    // While the value of a secret key is being read, the depth of the object that has that key.
    let mut secret_at = None;
    while let Some(token) = tokens.next() {
        let is_key = tokens.peek() == Some(&":");
        if matches!(token, "," | "}") && secret_at == Some(depth) {
            secret_at = None;
        }
        match token {
            "{" | "[" => depth += 1,
            "}" | "]" => depth = depth.saturating_sub(1),
            _ if is_key && secret_at.is_none() && is_secret(token) => secret_at = Some(depth),
            _ => {}
        }
        if secret_at.is_some() && !is_key && token.starts_with('"') {
            out.push_str(r#""***""#);
        } else {
            // With one spelling for each string, no odd escape can hide a known secret.
            push_token(&mut out, token);
        }
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spelling_and_order_do_not_count_but_every_digit_does() {
        let plain = r#"{"a":{"x":[1,"é \" ,"],"y":null},"b":9007199254740993}"#;
        let odd = r#"{ "\u0062" : 9007199254740993, "a":{"y":null, "x":[ 1, "\u00e9 \" ," ]} }"#;
        assert_eq!(canonical(odd), plain);
        assert_eq!(canonical(r#"[2, [{"b":2, "a":1}], 1]"#), r#"[2,[{"a":1,"b":2}],1]"#);
        assert_ne!(canonical(&plain.replace("993", "992")), plain);
    }

    #[test]
    fn only_strings_under_secret_keys_are_masked() {
        let json =
            r#"{"db": {"password": "a\"b"}, "key": "k", "max_tokens": 5, "is": ["token", "x"]}"#;
        let masked = r#"{"db":{"password":"***"},"key":"k","max_tokens":5,"is":["token","x"]}"#;
        assert_eq!(mask_secret_members(json), masked);
        let nested = r#"{"credentials":{"a":["S",{"b":"S"}],"c":"S"},"d":[{"tokens":["S"]},"e"]}"#;
        assert_eq!(mask_secret_members(nested), nested.replace('S', "***"));
    }

    #[test]
    fn a_key_counts_as_repeated_only_within_one_object() {
        assert_eq!(repeated_key(r#"{"a":{"a":1},"b":[{"a":1},{"a":"\"a\":"}]}"#), None);
        assert_eq!(repeated_key(r#"{"b":[{"a":{},"\u0061":2}]}"#).unwrap(), "a");
    }
}
