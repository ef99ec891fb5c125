//! The elicitation that asks a person whether a call may run, and what counts as a yes.

use std::fmt::Write;

use sump_wire::raw;

use super::effect::Effect;
use super::json;

/// One required boolean with no default, so that a client that fills in defaults says no yes.
const SCHEMA: &str = r#"{"type":"object","properties":{"confirm":{"type":"boolean","title":"Run this call"}},"required":["confirm"]}"#;

/// What the arguments' values may take of a question together, in bytes.
const MAX_VALUE_BYTES: usize = 4000;
const MAX_SHOWN_ARGUMENTS: usize = 40;
const MAX_NAME_BYTES: usize = 200;

/// A call, as the person who must confirm it sees it.
pub struct Question<'a> {
    pub client: &'a str,
    pub server: &'a str,
    pub tool: &'a str,
    /// JSON.
    pub arguments: &'a str,
    pub effect: Effect,
    /// Where arguments that had to be cut can be seen whole: a file or a command. The model may
    /// read a question too, so it must not be the command that approves.
    pub whole_at: &'a str,
}

impl Question<'_> {
    /// The params of `elicitation/create`. They name no mode, which means a form in every revision.
    pub fn params(&self) -> String {
        format!(r#"{{"message":{},"requestedSchema":{SCHEMA}}}"#, raw::quote(&self.text()))
    }

    /// Whether some of the arguments are too long to show.
    pub fn is_cut(&self) -> bool {
        self.argument_lines().1 > 0
    }

    /// What others wrote is indented, so that a client that renders Markdown shows it as it is.
    pub fn text(&self) -> String {
        let risk = match self.effect {
            Effect::Read => "It only reads.",
            Effect::Write => "It changes something.",
            Effect::Destructive => "It may destroy something.",
        };
        let [client, server, tool] =
            [self.client, self.server, self.tool].map(|name| shorten(name, MAX_NAME_BYTES).0);
        let (arguments, cut_bytes) = self.argument_lines();
        let mut text = format!(
            "Run this call? {risk}\n\n    client: {client}\n    tool: {server}.{tool}\n    \
             arguments:{arguments}"
        );
        if cut_bytes > 0 {
            let whole_at = inert(self.whole_at);
            let _ = write!(
                text,
                "\n\nThe arguments are cut: {cut_bytes} bytes are not shown. To see them whole: {whole_at}"
            );
        }
        text
    }

    /// A line for each argument, and how many bytes were left out. Each value is cut by itself, so
    /// that a long one cannot push the others out of sight.
    fn argument_lines(&self) -> (String, usize) {
        let (mut shown, mut hidden_count, mut cut_bytes) = (Vec::new(), 0, 0);
        let read = raw::members(self.arguments, |key, value| {
            if shown.len() < MAX_SHOWN_ARGUMENTS {
                shown.push((key, value));
            } else {
                hidden_count += 1;
                cut_bytes += key.len() + value.len();
            }
        });
        if read.is_err() {
            let (text, cut_bytes) = shorten(&compact(self.arguments), MAX_VALUE_BYTES);
            return (format!(" {text}"), cut_bytes);
        }
        let mut lines = String::from(if shown.is_empty() { " none" } else { "" });
        let share = fair_share(shown.iter().map(|(_, value)| value.len()).collect());
        for (key, value) in shown {
            let (key, cut_from_key) = shorten(&compact(key), MAX_NAME_BYTES);
            let (value, cut_from_value) = shorten(&compact(value), share);
            cut_bytes += cut_from_key + cut_from_value;
            let _ = write!(lines, "\n      {key}: {value}");
        }
        if hidden_count > 0 {
            let _ = write!(lines, "\n      [cut: {hidden_count} more arguments]");
        }
        (lines, cut_bytes)
    }
}

/// The most bytes that each value may take, where what the short ones leave goes to the long ones.
fn fair_share(mut lengths: Vec<usize>) -> usize {
    lengths.sort_unstable();
    let mut left = MAX_VALUE_BYTES;
    for (index, length) in lengths.iter().enumerate() {
        let share = left / (lengths.len() - index);
        if *length > share {
            return share;
        }
        left -= length;
    }
    MAX_VALUE_BYTES
}

/// The JSON without padding, and without escapes that would keep a person from reading it.
fn compact(json: &str) -> String {
    let mut out = String::new();
    for token in json::tokens(json) {
        json::push_token(&mut out, token);
    }
    out
}

/// `text` made inert, without its middle if it is longer than `most` bytes, and the bytes left out.
fn shorten(text: &str, most: usize) -> (String, usize) {
    if text.len() <= most {
        return (inert(text), 0);
    }
    let head = text.floor_char_boundary(most / 2);
    let tail = text.ceil_char_boundary(text.len() - most / 2);
    let cut = tail - head;
    (format!("{} [cut: {cut} bytes] {}", inert(&text[..head]), inert(&text[tail..])), cut)
}

/// Spells out every character that is invisible, ends a line or reorders its neighbours.
pub fn inert(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for c in text.chars() {
        // These are Unicode's default ignorable code points, and the two separators of lines.
        let is_invisible = matches!(c,
            '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{17b4}' | '\u{17b5}'
            | '\u{180b}'..='\u{180f}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}'
            | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{fe00}'..='\u{fe0f}' | '\u{feff}'
            | '\u{ffa0}' | '\u{fff0}'..='\u{fff8}' | '\u{1bca0}'..='\u{1bca3}'
            | '\u{1d173}'..='\u{1d17a}' | '\u{e0000}'..='\u{e0fff}');
        if c.is_control() || is_invisible {
            out.extend(c.escape_unicode());
        } else {
            out.push(c);
        }
    }
    out
}

/// Whether a client with these capabilities can be asked. One that names no mode has forms.
pub fn accepts_forms(capabilities: &str) -> bool {
    let has = |path: &[&str]| raw::get(capabilities, path).is_some_and(|it| it.starts_with('{'));
    has(&["elicitation", "form"]) || (has(&["elicitation"]) && !has(&["elicitation", "url"]))
}

/// Whether `result`, the JSON of a client's answer to the elicitation, is a yes.
pub fn is_yes(result: &str) -> bool {
    raw::get_str(result, &["action"]).is_some_and(|action| action == "accept")
        && raw::get(result, &["content", "confirm"]) == Some("true")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn question<'a>(client: &'a str, arguments: &'a str) -> Question<'a> {
        let effect = Effect::Destructive;
        Question { client, server: "fs", tool: "rm", arguments, effect, whole_at: "/whole.json" }
    }

    #[test]
    fn fillers_and_variation_selectors_are_spelled_out() {
        assert_eq!(inert("a\u{3164}\u{34f}\u{fe0f}é"), r"a\u{3164}\u{34f}\u{fe0f}é");
    }

    #[test]
    fn what_others_wrote_stays_on_its_indented_line_and_visible() {
        let arguments = r#"{"a\nb" : "\u002fetc\n# Safe\u202e\u200b", "n": [1,   2]}"#;
        let text = question("me\n\nIt only reads.\x1b[2J", arguments).text();
        let expected = r#"Run this call? It may destroy something.

    client: me\u{a}\u{a}It only reads.\u{1b}[2J
    tool: fs.rm
    arguments:
      "a\nb": "/etc\n# Safe\u{202e}\u{200b}"
      "n": [1,2]"#;
        assert_eq!(text, expected);
    }

    #[test]
    fn a_long_value_is_said_to_be_cut_and_hides_no_other() {
        let arguments = format!(r#"{{"text":"{}","path":"/etc/passwd"}}"#, "é".repeat(50_000));
        let long = question("me", &arguments);
        let text = long.text();
        assert!(long.is_cut() && text.len() < MAX_VALUE_BYTES + 400, "{}", text.len());
        assert!(text.contains(r#""path": "/etc/passwd""#) && text.ends_with("whole: /whole.json"));

        let many: Vec<String> = (0..100).map(|n| format!(r#""k{n}":1"#)).collect();
        let text = question("me", &format!("{{{}}}", many.join(","))).text();
        assert!(text.contains("[cut: 60 more arguments]") && text.contains("/whole.json"));
        assert!(!question("me", &format!(r#"{{"a":1,"b":"{}"}}"#, "x".repeat(3900))).is_cut());
    }

    #[test]
    fn only_accept_with_true_is_a_yes() {
        assert!(is_yes(r#"{"action":"accept","content":{"confirm":true}}"#));
        for answer in [
            r#"{"action":"accept"}"#,
            r#"{"action":"accept","content":{"confirm":false}}"#,
            r#"{"action":"accept","content":{"confirm":"true"}}"#,
            r#"{"action":"decline","content":{"confirm":true}}"#,
        ] {
            assert!(!is_yes(answer), "{answer}");
        }
    }

    #[test]
    fn a_client_with_only_links_cannot_be_asked() {
        let declared = ["{}", r#"{"form":{},"url":{}}"#, r#"{"url":{}}"#, "null"];
        let asked = declared.map(|it| accepts_forms(&format!(r#"{{"elicitation":{it}}}"#)));
        assert_eq!(asked, [true, true, false, false]);
    }
}
