//! Recognises secrets by their names, and masks their values.
//!
//! Text must be masked before it is cut or escaped, since half a secret is no longer recognised.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use memchr::memmem::Finder;

use crate::{raw, text};

const MASK: &str = "***";

/// Shorter values, such as `1` or `true`, would mask ordinary words.
const SHORTEST_SECRET_BYTES: usize = 6;

/// How deep an argument that holds JSON is searched for secret-looking members.
const DEEPEST_JSON: usize = 8;

/// Whether a variable, header or flag of this name is likely to hold a secret.
pub fn looks_secret(name: &str) -> bool {
    const ANYWHERE: [&str; 9] = [
        "TOKEN",
        "SECRET",
        "PASSWORD",
        "PASSWD",
        "PASSPHRASE",
        "CREDENTIAL",
        "APIKEY",
        "ACCESSKEY",
        "AUTHORIZATION",
    ];
    const AS_A_WORD: [&str; 9] =
        ["KEY", "KEYS", "PASS", "PWD", "AUTH", "PAT", "COOKIE", "DSN", "BEARER"];
    // These say where a secret is kept, as SSH_AUTH_SOCK does.
    const PLACES: [&str; 4] = ["SOCK", "FILE", "PATH", "DIR"];

    // This is the shell's variable for the working directory.
    if name == "PWD" {
        return false;
    }
    // In `accessKey`, a capital begins a word.
    let mut spaced = String::new();
    for letter in name.chars() {
        if letter.is_ascii_uppercase() && spaced.ends_with(|last: char| last.is_ascii_lowercase()) {
            spaced.push(' ');
        }
        spaced.push(letter);
    }
    let (name, spaced) = (name.to_ascii_uppercase(), spaced.to_ascii_uppercase());
    let words: Vec<&str> = spaced.split(|c: char| !c.is_ascii_alphanumeric()).collect();
    let names_a_place = words.last().is_some_and(|word| PLACES.contains(word));
    !names_a_place
        && (ANYWHERE.iter().any(|part| name.contains(part))
            || words.iter().any(|word| AS_A_WORD.contains(word)))
}

/// The values of secret-looking variables, and the secrets within any variable's value, which may
/// be whatever an argument may be.
pub fn in_variables(
    variables: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>,
) -> Vec<String> {
    let mut found = Vec::new();
    for (name, value) in variables {
        if looks_secret(name.as_ref()) {
            push_credential(&mut found, value.as_ref());
        }
        // A single word such as `auth-server:latest` is no header.
        let has_parts = value.as_ref().contains(['=', '{', ' ']);
        found.extend(if has_parts { in_arguments(&[value]) } else { in_url(value.as_ref()) });
    }
    found
}

/// The secrets on a command line: `--api-key X`, `--token=X`, `TOKEN=X`, `Authorization: X`, and
/// those in a URL, a JSON object, a connection string or a shell's script.
pub fn in_arguments(arguments: &[impl AsRef<str>]) -> Vec<String> {
    let arguments: Vec<&str> = arguments.iter().map(AsRef::as_ref).collect();
    let mut found = Vec::new();
    search_words(&mut found, &arguments);
    for argument in arguments {
        search_json(&mut found, argument, DEEPEST_JSON);
        search_connection_string(&mut found, argument);
        if argument.contains(char::is_whitespace) {
            let words = argument.split_whitespace().map(|word| word.trim_matches(['"', '\'', ';']));
            search_words(&mut found, &words.collect::<Vec<_>>());
            // In a shell's script, a quoted secret may hold spaces.
            let words = shlex::split(argument).unwrap_or_default();
            search_words(&mut found, &words.iter().map(String::as_str).collect::<Vec<_>>());
        }
    }
    found
}

/// A URL's password, or its user if that stands alone as a token does, and the secret-looking
/// values of its query.
pub fn in_url(url: &str) -> Vec<String> {
    // Go's drivers write `user:password@tcp(host)/database`.
    let go_address = || url.contains("@tcp(").then_some(("", url));
    let Some((scheme, rest)) = url.split_once("://").or_else(go_address) else { return Vec::new() };
    let mut authority = rest.split('/').next().unwrap_or_default();
    // What follows a host's colon is a port. If it is not, it is a password with a slash in it.
    if !authority.contains(['@', '['])
        && authority.split_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_err())
    {
        authority = rest.split_whitespace().next().unwrap_or_default();
    }
    let login = authority.rsplit_once('@').and_then(|(login, _)| match login.split_once(':') {
        Some((_, password)) => Some(password),
        None => (scheme.ends_with("http") || scheme.ends_with("https")).then_some(login),
    });
    let query = rest.split(['?', '&', ';', '#']).skip(1).filter_map(|pair| pair.split_once('='));
    let keys = query.filter(|(name, _)| looks_secret(name)).map(|(_, value)| value);
    login.into_iter().chain(keys).map(str::to_owned).collect()
}

fn is_secret_name(name: &str) -> bool {
    name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)) && looks_secret(name)
}

/// `Server=db;Password=X;`, as ODBC and .NET write it. A value in braces or quotes may hold a `;`.
fn search_connection_string(found: &mut Vec<String>, text: &str) {
    if !text.contains(';') {
        return;
    }
    let mut rest = text;
    while let Some((before, after)) = rest.split_once('=') {
        let (name, after) =
            (before.rsplit(';').next().unwrap_or(before).trim(), after.trim_start());
        let between = |(open, close): (char, char)| after.strip_prefix(open)?.split_once(close);
        let enclosed = [('{', '}'), ('"', '"'), ('\'', '\'')].into_iter().find_map(between);
        let value;
        (value, rest) = enclosed.or_else(|| after.split_once(';')).unwrap_or((after, ""));
        if name == "PWD" || is_secret_name(name) {
            push_credential(found, value.trim());
        }
    }
}

fn search_words(found: &mut Vec<String>, words: &[&str]) {
    for pair in words.windows(2) {
        let takes_value = pair[0].starts_with('-') && !pair[0].starts_with("--no-");
        if takes_value && is_secret_name(pair[0]) && !pair[1].starts_with("--") {
            push_credential(found, pair[1]);
        }
    }
    for three in words.windows(3) {
        if three[0].starts_with("--header")
            && is_secret_name(three[1])
            && !three[2].starts_with("--")
        {
            push_credential(found, three[2]);
        }
    }
    for word in words {
        found.extend(in_url(word));
        // `--env=TOKEN=X` and `--header=Authorization: X` have two names before the value.
        let mut rest = *word;
        for _ in 0..2 {
            let Some((name, value)) = rest.split_once(['=', ':']) else { break };
            if is_secret_name(name) && !value.starts_with("//") {
                push_credential(found, value.trim_matches(['"', '\'']));
                if name.eq_ignore_ascii_case("cookie") {
                    let cookies = value.split(';').filter_map(|cookie| cookie.split_once('='));
                    let logins = cookies.filter(|(name, _)| is_login_cookie(name.trim()));
                    found.extend(logins.map(|(_, value)| value.trim().to_owned()));
                }
            }
            rest = value;
        }
    }
}

fn is_login_cookie(name: &str) -> bool {
    let lower = name.to_ascii_lowercase();
    looks_secret(name) || lower.contains("sess") || lower.ends_with("sid")
}

fn search_json(found: &mut Vec<String>, json: &str, depth: usize) {
    // What is no object has no members.
    let _ = raw::named_members(json, |name, value| {
        for value in raw::items(value).unwrap_or_else(|| vec![value]) {
            match raw::string(value) {
                Some(text) => found.extend(in_variables([(name, text)])),
                None if depth > 0 => search_json(found, value, depth - 1),
                None => {}
            }
        }
    });
}

/// A server may repeat `Bearer abc` whole, or only its `abc`.
fn push_credential(found: &mut Vec<String>, value: &str) {
    found.push(value.to_owned());
    if let Some((scheme, token)) = value.trim().split_once(' ')
        && ["bearer", "basic", "token"].iter().any(|known| scheme.eq_ignore_ascii_case(known))
    {
        found.push(token.to_owned());
    }
}

/// The values to mask.
#[derive(Default)]
pub struct Secrets {
    finders: Vec<Finder<'static>>,
    longest: usize,
    late: Option<Arc<LateSecrets>>,
}

/// Secrets that become known after the masks that must hide them have been made.
#[derive(Default)]
pub struct LateSecrets(RwLock<(Vec<String>, Secrets)>);

impl LateSecrets {
    /// Values are replaced again and again, so only this many of the latest are kept.
    const MAX_VALUES: usize = 256;

    pub fn add<'a>(&self, new: impl IntoIterator<Item = &'a String>) {
        let (values, secrets) = &mut *self.0.write().unwrap_or_else(PoisonError::into_inner);
        for value in new {
            push_credential(values, value);
        }
        values.drain(..values.len().saturating_sub(Self::MAX_VALUES));
        *secrets = Secrets::new(&*values);
    }

    fn read(&self) -> RwLockReadGuard<'_, (Vec<String>, Secrets)> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Secrets {
    /// Masks these values, as they are and as JSON writers spell them.
    pub fn new(values: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut spellings = Vec::new();
        for value in values {
            // Output is masked line by line, so a key of many lines is many secrets.
            let lines = value.as_ref().lines().map(str::trim);
            for line in lines.filter(|line| line.len() >= SHORTEST_SECRET_BYTES) {
                let quoted = raw::quote(line);
                let json = &quoted[1..quoted.len() - 1];
                spellings.extend([line.into(), json.into(), json.replace('/', r"\/"), ascii(json)]);
            }
        }
        spellings.sort();
        spellings.dedup();
        Self {
            longest: spellings.iter().map(String::len).max().unwrap_or(0),
            finders: spellings.iter().map(|value| Finder::new(value).into_owned()).collect(),
            late: None,
        }
    }

    /// Also masks whatever `late` holds at the time.
    pub fn with_late(self, late: Option<Arc<LateSecrets>>) -> Self {
        Self { late, ..self }
    }

    /// Masks the secrets of one environment.
    pub fn of(variables: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) -> Self {
        Self::new(in_variables(variables))
    }

    /// The length of the longest secret, which is what must be held back of an unfinished line.
    pub fn longest(&self) -> usize {
        self.longest.max(self.late.as_ref().map_or(0, |late| late.read().1.longest))
    }

    /// Replaces every secret in `text` with `***`.
    pub fn mask<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        self.mask_start(text, text.len()).0
    }

    pub fn mask_text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.mask(text.as_bytes())).into_owned()
    }

    /// Masks the first `bytes` of `text`, and the rest of a secret that begins in them. It also
    /// gives how many bytes of `text` that covers. What comes later is not searched.
    pub fn mask_start<'a>(&self, text: &'a [u8], bytes: usize) -> (Cow<'a, [u8]>, usize) {
        let bytes = bytes.min(text.len());
        let found = self.find(&text[..text.len().min(bytes + self.longest())]);
        let (mut masked, mut covered) = (Vec::new(), 0);
        for secret in found.into_iter().take_while(|secret| secret.start < bytes) {
            // Secrets that overlap share one mask.
            if secret.start >= covered {
                masked.extend_from_slice(&text[covered..secret.start]);
                masked.extend_from_slice(MASK.as_bytes());
            }
            covered = covered.max(secret.end);
        }
        if masked.is_empty() {
            return (Cow::Borrowed(&text[..bytes]), bytes);
        }
        masked.extend_from_slice(&text[covered.min(bytes)..bytes]);
        (Cow::Owned(masked), covered.max(bytes))
    }

    /// Masks `text`, and then shortens it to `most` bytes. However long the text is, only its two
    /// ends are searched.
    pub fn excerpt(&self, text: &str, most: usize) -> String {
        let longest = self.longest();
        if text.len() <= 2 * (most + longest) {
            return text::cut(&self.mask_text(text), most).into_owned();
        }
        let (start, _) = self.mask_start(text.as_bytes(), most);
        // The first bytes of this end may be the rest of a secret, so they are left out.
        let end = &text.as_bytes()[text.len() - most - longest..];
        let (_, skipped) = self.mask_start(end, longest);
        let ends = [&start[..], "…".as_bytes(), &self.mask(&end[skipped..])].concat();
        text::cut(&String::from_utf8_lossy(&ends), most).into_owned()
    }

    /// Where the secrets are, in the order of their starts.
    fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found = self.late.as_ref().map_or_else(Vec::new, |late| late.read().1.find(text));
        for finder in &self.finders {
            found.extend(finder.find_iter(text).map(|start| start..start + finder.needle().len()));
        }
        found.sort_unstable_by_key(|secret| secret.start);
        found
    }
}

/// JSON text as Python writes it, with an escape for every character beyond ASCII.
fn ascii(json: &str) -> String {
    let spell = |unit: u16| match u8::try_from(unit) {
        Ok(byte) if byte.is_ascii() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    if json.is_ascii() { json.to_owned() } else { json.encode_utf16().map(spell).collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_judged_by_their_words() {
        for name in ["HUE_TOKEN", "--api-key", "Authorization", "PGPASSWORD", "accessKey"] {
            assert!(looks_secret(name), "{name}");
        }
        for name in ["PATH", "PWD", "KEYBOARD", "SSH_AUTH_SOCK", "tokenFile", "GIT_AUTHOR_NAME"] {
            assert!(!looks_secret(name), "{name}");
        }
    }

    #[test]
    fn values_are_masked_whole_in_every_spelling() {
        let secrets = Secrets::of([
            ("A_TOKEN", "abcdef"),
            ("B_TOKEN", "abcdef-longer"),
            ("C_KEY", "line-one\nquo\"ted"),
            ("D_KEY", "def-ghi/é"),
            ("DATABASE_URL", "postgres://me:hunter22@db/x"),
            ("USE_TOKEN", "true"),
        ]);
        let masked = secrets.mask(br#"abcdef-longer abcdef line-one "quo\"ted" hunter22 true"#);
        assert_eq!(&*masked, br#"*** *** *** "***" *** true"#);
        assert_eq!(secrets.mask_text(r"abcdef-ghi/é def-ghi\/é def-ghi/\u00e9"), "*** *** ***");
    }

    #[test]
    fn a_secret_is_found_within_a_variables_value() {
        for variable in [
            ("MYSQL_PWD", "hunter22"),
            ("HEADERS", r#"{"Authorization": "Bearer hunter22", "Accept": "visible"}"#),
            ("CONNECTION", "Server=visible;User Id=sa;Password=hunter22;"),
            ("CONNECTION", "SERVER=visible; PWD={hunter22}"),
            ("EXTRA_ARGS", "--token hunter22 --room visible"),
        ] {
            let secrets =
                Secrets::of([variable, ("PWD", "visible"), ("IMAGE", "auth-server:visible")]);
            assert_eq!(secrets.mask_text("hunter22 visible"), "*** visible", "{variable:?}");
        }
    }

    #[test]
    fn a_password_in_braces_may_hold_a_semicolon() {
        let secrets = Secrets::of([("CONNECTION", "Server=db;PWD={ab;cdefgh};Port=1")]);
        assert_eq!(secrets.mask_text("PWD={ab;cdefgh};Port=1"), "PWD={***};Port=1");
    }

    #[test]
    fn a_secret_is_found_in_each_shape_of_argument() {
        for arguments in [
            &["--api-key", "hunter22"][..],
            &["--token=hunter22"],
            &["-e", "GITHUB_TOKEN=hunter22"],
            &["--env=GITHUB_TOKEN=hunter22"],
            &["--header", "Authorization: Bearer hunter22"],
            &["--header=X-Api-Key:hunter22"],
            &["postgres://me:hunter22@db/x"],
            &["--url=https://hunter22@example.com/mcp"],
            &["https://example.com/mcp?user=visible&api_key=hunter22&x=1"],
            &["--config", r#"{"user": "visible", "brave": {"apiKey": "hunter22"}}"#],
            &["-c", "exec server --password 'hunter22' visible"],
            &["-c", "exec server --header 'Authorization: Bearer hunter22' visible"],
            &["--config", r#"{"apiKeys": ["hunter22"], "rooms": ["visible"]}"#],
            &["--headers", "X-Api-Key", "hunter22", "visible"],
            &["--accesskey", "hunter22"],
            &["--header", "Cookie: theme=visible; sid=hunter22"],
            &["visible:hunter22@tcp(db:3306)/x"],
        ] {
            let secrets = Secrets::new(in_arguments(arguments));
            assert_eq!(secrets.mask_text("hunter22 visible"), "*** visible", "{arguments:?}");
        }
        for arguments in [
            &["--no-auth", "visible"][..],
            &["--token-file", "visible"],
            &["token-server", "visible"],
            &["postgres://visible@db/x"],
            &["https://example.com:8443/@visible"],
            &["wait-for http://localhost:8080\ncd /srv\nexec npx server@latest"],
            &["--header-name", "X-Api-Key", "--verbose"],
        ] {
            assert_eq!(in_arguments(arguments), [""; 0], "{arguments:?}");
        }
    }

    #[test]
    fn a_password_may_hold_spaces_or_a_slash() {
        let arguments =
            ["server --password 'correct horse battery'", "postgres://me:ab/cdefgh@db/x"];
        let secrets = Secrets::new(in_arguments(&arguments));
        assert_eq!(secrets.mask_text("correct horse battery, ab/cdefgh"), "***, ***");
    }

    #[test]
    fn an_excerpt_shows_no_part_of_a_secret_wherever_it_is_cut() {
        let secrets = Secrets::new(["XYZXYZ-XYZ"]);
        for (dots, most) in (0..30).flat_map(|dots| (8..40).map(move |most| (dots, most))) {
            for repeats in [1, 3, 50] {
                let text = format!("{}XYZXYZ-XYZ", ".".repeat(dots)).repeat(repeats) + "..";
                let excerpt = secrets.excerpt(&text, most);
                assert!(!excerpt.contains(['X', 'Y', 'Z']) && excerpt.len() <= most, "{excerpt}");
            }
        }
    }
}
