//! What to say aloud of a reply.

use serde_json::Value;

use crate::call::Call;
use crate::catalog::Catalog;
use crate::reply::{Reply, Status};
use crate::wording::all_of;

/// A reply of up to this many characters is said whole. It takes about twelve seconds.
const MAX_SPOKEN_CHARS: usize = 200;
/// How many sentences of a longer reply are said.
const SPOKEN_SENTENCES: usize = 2;

/// Whether a voice can tell all of the call. It cannot tell `age<5` from `age>5`, nor `.git` from `git`.
pub(crate) fn can_be_said(call: &Call) -> bool {
    fn is_words(value: &Value) -> bool {
        let is_word = |word: &str| !word.is_empty() && word.chars().all(char::is_alphanumeric);
        match value {
            Value::String(text) => text.split([' ', '_', '-']).all(is_word),
            Value::Array(items) => !items.is_empty() && items.iter().all(is_words),
            Value::Number(_) | Value::Bool(_) => true,
            Value::Null | Value::Object(_) => false,
        }
    }
    call.arguments.values().all(is_words)
}

/// What to say aloud of a reply that is also shown in full.
pub fn with_screen(reply: &Reply, catalog: &Catalog) -> String {
    speakable(reply, &catalog.say("rest_on_screen", &[]), catalog)
}

/// What to say aloud of a reply that the speaker cannot see.
pub fn without_screen(reply: &Reply, catalog: &Catalog) -> String {
    match reply.status {
        Status::Done | Status::Told => speakable(reply, &catalog.say("rest_unsaid", &[]), catalog),
        // These end with what matters most, such as that a call may have run.
        _ => sentences(&reply.text).join(" "),
    }
}

fn speakable(reply: &Reply, cut_notice: &str, catalog: &Catalog) -> String {
    let text = shortened(reply, cut_notice);
    if !text.is_empty() {
        return text;
    }
    // A result such as `[]` has no word to say.
    sentences(&catalog.say("done", &[("call", &all_of(&reply.calls))])).join(" ")
}

fn sentences(text: &str) -> Vec<String> {
    text.lines().flat_map(sentences_of).collect()
}

/// If what is said is not all of the reply, `cut_notice` follows. A question is never cut, since
/// the speaker answers for all of it.
fn shortened(reply: &Reply, cut_notice: &str) -> String {
    let sentences = sentences(&reply.text);
    let whole = sentences.join(" ");
    if reply.is_question() || whole.chars().nth(MAX_SPOKEN_CHARS).is_none() {
        return whole;
    }
    let fits = |text: &String| text.chars().nth(MAX_SPOKEN_CHARS).is_none();
    let counts = (1..=SPOKEN_SENTENCES.min(sentences.len())).rev();
    let start = counts.map(|count| sentences[..count].join(" ")).find(fits).unwrap_or_else(|| {
        let start: String = whole.chars().take(MAX_SPOKEN_CHARS).collect();
        format!("{}…", start.rsplit_once(' ').map_or(&*start, |(words, _)| words))
    });
    format!("{start} {cut_notice}")
}

/// A line's sentences, with the marks of code and JSON taken out: `vm.start name=a_b` is said as
/// "vm start name a b".
fn sentences_of(line: &str) -> Vec<String> {
    let chars: Vec<char> = line.chars().collect();
    let plain = chars.iter().enumerate().map(|(at, &c)| {
        let joins_words = c == '.' && chars.get(at + 1).is_some_and(|next| next.is_alphabetic());
        if joins_words || c.is_control() || "_={}[]\"`".contains(c) { ' ' } else { c }
    });
    let plain: String = plain.collect();
    let words: Vec<&str> = plain.split_whitespace().collect();
    let sentence = |words: &[&str]| {
        let text = words.join(" ").replace(" ,", ",");
        if text.ends_with(['.', '?', '!', '…', ':', ',']) { text } else { text + "." }
    };
    let sentences = words.split_inclusive(|word| word.ends_with(['.', '?', '!'])).map(sentence);
    sentences.filter(|text| text.contains(char::is_alphanumeric)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::catalog::Sources;

    fn said(status: Status, text: &str) -> String {
        shortened(&Reply::new(status, text.into()), "More.")
    }

    #[test]
    fn code_is_said_as_words() {
        for (text, spoken) in [
            ("a: running\n\nb: 21.5", "a: running. b: 21.5."),
            ("<5 left", "<5 left."),
            ("Done: lights.set room=living_room", "Done: lights set room living room."),
            ("{\n\"zone\": \"UTC\",\n\"at\": 9\n}", "zone : UTC, at : 9."),
            ("\x1b[2J[[slnc 9999]] hi", "2J slnc 9999 hi."),
        ] {
            assert_eq!(said(Status::Done, text), spoken);
        }
    }

    #[test]
    fn without_a_screen_a_cut_is_told_and_a_failure_is_whole() {
        let catalog = Catalog::new(&Sources::default());
        let said = |status, text: &str| without_screen(&Reply::new(status, text.into()), &catalog);
        let long = format!("{}may have run.", "word ".repeat(60));
        assert!(said(Status::Done, &long).ends_with("word… I have left out the rest."));
        assert_eq!(said(Status::Failed, &long), long);
        assert_eq!(said(Status::Done, "[]"), "Done:");
    }

    #[test]
    fn a_long_result_is_cut_and_a_long_question_is_not() {
        let long = format!("One. Two! {}", "word ".repeat(60));
        assert_eq!(said(Status::Done, &long), "One. Two! More.");
        assert_eq!(said(Status::Done, &long[5..]), "Two! More.");
        assert_eq!(said(Status::Done, &long[10..]), "word ".repeat(39) + "word… More.");
        assert_eq!(said(Status::Confirm, &long), format!("{}.", long.trim_end()));
    }
}
