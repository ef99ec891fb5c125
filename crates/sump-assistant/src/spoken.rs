//! How spoken text differs from typed text: what to take of a transcript, and what to say of a reply.

use crate::catalog::Catalog;
use crate::reply::Reply;

/// A reply of up to this many characters is said whole. It takes about twelve seconds.
const MAX_SPOKEN_CHARS: usize = 200;
/// How many sentences of a longer reply are said.
const SPOKEN_SENTENCES: usize = 2;

/// A transcript without the notes that speech models add, such as `[BLANK_AUDIO]` and `(music)`.
///
/// Round brackets may hold words that were said, so they count as a note only when they hold all.
pub fn without_annotations(transcript: &str) -> String {
    let mut text = String::new();
    let mut rest = transcript;
    while let Some((before, after)) = rest.split_once('[')
        && let Some((_, after)) = after.split_once(']')
    {
        text += before;
        rest = after;
    }
    text += rest;
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let is_enclosed = |(open, close)| text.starts_with(open) && text.ends_with(close);
    let is_note = [('(', ')'), ('*', '*'), ('♪', '♪')].into_iter().any(is_enclosed);
    if is_note { String::new() } else { text }
}

/// What to say aloud of a reply that is also shown in full.
pub fn beside_screen(reply: &Reply, catalog: &Catalog) -> String {
    speakable(reply, &catalog.say("rest_on_screen", &[]))
}

/// What to say aloud of a reply that the speaker cannot see.
pub fn alone(reply: &Reply) -> String {
    speakable(reply, "")
}

/// If what is said is not all of the reply, `cut_notice` follows. A question is never cut, since
/// the speaker answers for all of it.
fn speakable(reply: &Reply, cut_notice: &str) -> String {
    let sentences: Vec<String> = reply.text.lines().flat_map(sentences_of).collect();
    let whole = sentences.join(" ");
    if whole.is_empty() {
        // A result such as `[]` has no word to say.
        return cut_notice.into();
    }
    if reply.is_question() || whole.chars().nth(MAX_SPOKEN_CHARS).is_none() {
        return whole;
    }
    let fits = |text: &String| text.chars().nth(MAX_SPOKEN_CHARS).is_none();
    let counts = (1..=SPOKEN_SENTENCES.min(sentences.len())).rev();
    let start = counts.map(|count| sentences[..count].join(" ")).find(fits).unwrap_or_else(|| {
        let start: String = whole.chars().take(MAX_SPOKEN_CHARS).collect();
        format!("{}…", start.rsplit_once(' ').map_or(&*start, |(words, _)| words))
    });
    format!("{start} {cut_notice}").trim_end().to_owned()
}

/// A line's sentences, with the marks of code and JSON taken out: `vm.start name=a_b` is said as
/// "vm start name a b".
fn sentences_of(line: &str) -> Vec<String> {
    let chars: Vec<char> = line.chars().collect();
    let plain = chars.iter().enumerate().map(|(at, &c)| {
        let joins_words = c == '.' && chars.get(at + 1).is_some_and(|next| next.is_alphabetic());
        if joins_words || c.is_control() || "_={}[]<>\"`".contains(c) { ' ' } else { c }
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
    use crate::reply::Status;

    #[test]
    fn notes_on_sounds_are_dropped_and_words_in_round_brackets_are_not() {
        for (transcript, text) in [
            (" Turn on the TV.\n", "Turn on the TV."),
            ("[BLANK_AUDIO]", ""),
            (" (wind blowing)", ""),
            ("*door slams*", ""),
            ("♪ turn off the lights ♪", ""),
            ("[cough] Lights off. [music]", "Lights off."),
            ("Lights off (not the hall)", "Lights off (not the hall)"),
            ("Lights off [if it rains", "Lights off [if it rains"),
        ] {
            assert_eq!(without_annotations(transcript), text);
        }
    }

    fn said(status: Status, text: &str) -> String {
        speakable(&Reply::new(status, text.into()), "More.")
    }

    #[test]
    fn code_is_said_as_words() {
        for (text, spoken) in [
            ("a: running\n\nb: 21.5", "a: running. b: 21.5."),
            ("Done: lights.set room=living_room", "Done: lights set room living room."),
            ("{\n\"zone\": \"UTC\",\n\"at\": 9\n}", "zone : UTC, at : 9."),
            ("\x1b[2J[[slnc 9999]] hi", "2J slnc 9999 hi."),
        ] {
            assert_eq!(said(Status::Done, text), spoken);
        }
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
