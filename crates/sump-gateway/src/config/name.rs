//! Server names, which appear in `SERVER__TOOL`, `SERVER.TOOL`, file names and URLs.

const MAX_NAME_BYTES: usize = 64;

/// What [`is_valid_name`] asks, for errors.
pub const NAME_RULE: &str = "a name has up to 64 ASCII letters, digits, `-` and single `_`, \
                             and starts and ends with a letter or digit";

pub fn is_valid_name(name: &str) -> bool {
    make_valid_name(name) == name
}

/// The valid name closest to `text`. Different texts can give the same name.
pub fn make_valid_name(text: &str) -> String {
    let mut name = String::new();
    for c in text.chars().skip_while(|c| !c.is_ascii_alphanumeric()) {
        match c {
            _ if name.len() == MAX_NAME_BYTES => break,
            '_' if name.ends_with('_') => {}
            'a'..='z' | 'A'..='Z' | '0'..='9' | '-' | '_' => name.push(c),
            _ if name.ends_with(['-', '_']) => {}
            _ => name.push('-'),
        }
    }
    match name.trim_end_matches(['-', '_']) {
        "" => "server".into(),
        name => name.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_gives_a_valid_name() {
        for (text, name) in [
            ("hue_bridge-2", "hue_bridge-2"),
            ("@scope/server.js", "scope-server-js"),
            ("Brave Search (work)", "Brave-Search-work"),
            ("a__b_", "a_b"),
            ("../../etc", "etc"),
            ("--help", "help"),
            ("天気", "server"),
            ("", "server"),
            (&"x".repeat(99), &"x".repeat(64)),
        ] {
            assert_eq!(make_valid_name(text), name);
            assert!(is_valid_name(name));
            assert_eq!(is_valid_name(text), text == name);
        }
    }
}
