//! What a server says in `WWW-Authenticate` when it wants a token, or a better one (RFC 6750).

use reqwest::header::{HeaderMap, WWW_AUTHENTICATE};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Challenge {
    /// The address of the document that names the authorization server.
    pub resource_metadata: Option<String>,
    pub scopes: Vec<String>,
    /// Whether the token is valid, but lacks some of these scopes.
    pub lacks_scope: bool,
}

impl Challenge {
    /// The challenge of the Bearer scheme, if the response has one.
    pub fn of(headers: &HeaderMap) -> Option<Self> {
        let values = headers.get_all(WWW_AUTHENTICATE).iter();
        values.filter_map(|value| value.to_str().ok()).find_map(Self::parse)
    }

    fn parse(header: &str) -> Option<Self> {
        let mut challenge = None;
        let mut rest = header;
        loop {
            rest = rest.trim_start_matches([' ', '\t', ',']);
            let (word, after) = rest.split_at(rest.find([' ', ',', '=']).unwrap_or(rest.len()));
            // One header may list several schemes. A word with no value begins the next.
            let Some(after) = after.trim_start().strip_prefix('=') else {
                if challenge.is_some() || word.is_empty() {
                    return challenge;
                }
                challenge = word.eq_ignore_ascii_case("bearer").then(Self::default);
                rest = after;
                continue;
            };
            let (value, after) = take_value(after.trim_start());
            if let Some(challenge) = &mut challenge {
                challenge.set(&word.to_ascii_lowercase(), value);
            }
            rest = after;
        }
    }

    fn set(&mut self, name: &str, value: String) {
        match name {
            "resource_metadata" => self.resource_metadata = Some(value),
            "scope" => self.scopes = value.split_whitespace().map(str::to_owned).collect(),
            "error" => self.lacks_scope = value == "insufficient_scope",
            _ => {}
        }
    }
}

/// A value with or without quotes, and the text after it.
fn take_value(text: &str) -> (String, &str) {
    let Some(quoted) = text.strip_prefix('"') else {
        let (value, rest) = text.split_at(text.find([' ', ',']).unwrap_or(text.len()));
        return (value.to_owned(), rest);
    };
    let (mut value, mut letters) = (String::new(), quoted.chars());
    while let Some(letter) = letters.next().filter(|letter| *letter != '"') {
        value.extend(if letter == '\\' { letters.next() } else { Some(letter) });
    }
    (value, letters.as_str())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bearer_challenge_is_found_among_others() {
        let expected = Challenge {
            resource_metadata: Some("https://h/m?a=b".into()),
            scopes: vec!["a".into(), "b,c".into()],
            lacks_scope: true,
        };
        for header in [
            r#"Bearer error="insufficient_scope", scope="a b,c", resource_metadata="https://h/m?a=b""#,
            r#"Basic realm="x, scope=\"no\"", bearer Scope = "a b,c",error=insufficient_scope resource_metadata=https://h/m?a=b, DPoP scope="no""#,
        ] {
            assert_eq!(Challenge::parse(header).as_ref(), Some(&expected), "{header}");
        }
        assert_eq!(Challenge::parse("Bearer"), Some(Challenge::default()));
        for header in ["", "=", r#"Basic realm="Bearer"#, "Negotiate abc=="] {
            assert_eq!(Challenge::parse(header), None, "{header}");
        }
    }
}
