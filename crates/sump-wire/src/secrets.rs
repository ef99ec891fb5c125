//! Tells secrets by their names, and masks their values.

use std::borrow::Cow;

use memchr::memmem::Finder;

const MASK: &str = "***";

/// Shorter values, such as `1` or `true`, would mask ordinary words.
const SHORTEST_SECRET_BYTES: usize = 6;

/// Whether a variable, header or flag of this name is likely to hold a secret.
pub fn looks_secret(name: &str) -> bool {
    const ANYWHERE: [&str; 8] = [
        "TOKEN",
        "SECRET",
        "PASSWORD",
        "PASSWD",
        "PASSPHRASE",
        "CREDENTIAL",
        "APIKEY",
        "AUTHORIZATION",
    ];
    const AS_A_WORD: [&str; 8] = ["KEY", "KEYS", "PASS", "AUTH", "PAT", "COOKIE", "DSN", "BEARER"];
    // These say where a secret is kept, as SSH_AUTH_SOCK does.
    const PLACES: [&str; 4] = ["SOCK", "FILE", "PATH", "DIR"];

    let name = name.to_ascii_uppercase();
    let words: Vec<&str> = name.split(|c: char| !c.is_ascii_alphanumeric()).collect();
    let names_a_place = words.last().is_some_and(|word| PLACES.contains(word));
    !names_a_place
        && (ANYWHERE.iter().any(|part| name.contains(part))
            || words.iter().any(|word| AS_A_WORD.contains(word)))
}

/// The password in a URL such as `postgres://user:password@host`.
fn url_password(value: &str) -> Option<&str> {
    let authority = value.split_once("://")?.1.split('/').next()?;
    Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
}

/// The secret values of one environment.
#[derive(Default)]
pub struct Secrets(Vec<Finder<'static>>);

impl Secrets {
    /// Collects the values of secret-looking variables, and the passwords in any variable's URL.
    pub fn of(variables: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
        let mut values = Vec::new();
        for (name, value) in variables {
            let value = value.as_ref();
            if looks_secret(name.as_ref()) {
                // Output is masked line by line, so a key of many lines is many secrets.
                values.extend(value.lines().map(|line| line.trim().to_owned()));
            }
            values.extend(url_password(value).map(str::to_owned));
        }
        values.retain(|value| value.len() >= SHORTEST_SECRET_BYTES);
        let in_json: Vec<String> =
            values.iter().map(|value| value.replace('\\', r"\\").replace('"', "\\\"")).collect();
        values.extend(in_json);
        // Longest first, or a secret that contains another would be left half shown.
        values.sort_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
        values.dedup();
        Self(values.iter().map(|value| Finder::new(value).into_owned()).collect())
    }

    /// The length of the longest secret: what must be held back of an unfinished line.
    pub fn longest(&self) -> usize {
        self.0.first().map_or(0, |finder| finder.needle().len())
    }

    /// Replaces every secret in `text` with `***`.
    pub fn mask<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let mut text = Cow::Borrowed(text);
        for secret in &self.0 {
            let mut masked = Vec::new();
            let mut copied = 0;
            for start in secret.find_iter(&text) {
                masked.extend_from_slice(&text[copied..start]);
                masked.extend_from_slice(MASK.as_bytes());
                copied = start + secret.needle().len();
            }
            if copied > 0 {
                masked.extend_from_slice(&text[copied..]);
                text = Cow::Owned(masked);
            }
        }
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_judged_by_their_words() {
        for name in ["HUE_TOKEN", "OPENAI_API_KEY", "--api-key", "Authorization", "PGPASSWORD"] {
            assert!(looks_secret(name), "{name}");
        }
        for name in ["PATH", "PWD", "KEYBOARD", "SSH_AUTH_SOCK", "TOKEN_FILE", "GIT_AUTHOR_NAME"] {
            assert!(!looks_secret(name), "{name}");
        }
    }

    #[test]
    fn values_are_masked_whole_in_every_spelling() {
        let secrets = Secrets::of([
            ("A_TOKEN", "abcdef"),
            ("B_TOKEN", "abcdef-longer"),
            ("C_KEY", "line-one\nquo\"ted"),
            ("DATABASE_URL", "postgres://me:hunter22@db/x"),
            ("USE_TOKEN", "true"),
        ]);
        let masked = secrets.mask(br#"abcdef-longer abcdef line-one "quo\"ted" hunter22 true"#);
        assert_eq!(&*masked, br#"*** *** *** "***" *** true"#);
    }
}
