//! What to take of a transcript, which holds more than a person would have typed.

/// What speech models write for the first word of "hey jarvis" or "ok nabu".
const GREETINGS: &[&str] = &["hey", "hi", "a", "ok", "okay"];

/// The transcript without notes on sounds, the wake word, and repeats.
pub fn sentence(transcript: &str, wake_word: Option<&str>) -> String {
    let text = without_annotations(transcript);
    let words: Vec<String> = text.split(' ').map(joined_initials).collect();
    let words = &words[wake_word.map_or(0, |name| wake_word_length(&words, name))..];
    // Speech models can get stuck, and write one sentence several times.
    let mut sentences: Vec<_> = words.split_inclusive(|it| it.ends_with(['.', '?', '!'])).collect();
    let unmarked =
        |sentence: &[String]| sentence.join(" ").trim_end_matches(['.', '?', '!']).to_owned();
    sentences.dedup_by_key(|sentence| unmarked(sentence));
    sentences.concat().join(" ")
}

/// Whether the speech model has marked a place at which it may have missed a word. Any note of a
/// sound within a sentence is one, and so is a note such as `[inaudible]` wherever it stands.
pub fn has_gap(transcript: &str) -> bool {
    const UNHEARD: [&str; 6] =
        ["inaudible", "unintelligible", "indistinct", "unclear", "incompr", "?"];
    const SILENT: [&str; 3] = ["blank_audio", "silence", "pause"];
    let mut rest = transcript;
    while let Some((before, note, after)) = first_note(rest) {
        let note = note.to_lowercase();
        let is_about = |words: &[&str]| words.iter().any(|word| note.contains(word));
        let is_within_sentence =
            before.trim_end().ends_with(|c: char| c.is_alphanumeric() || c == ',')
                && after.trim_start().starts_with(char::is_alphanumeric);
        if is_about(&UNHEARD) || (is_within_sentence && !is_about(&SILENT)) {
            return true;
        }
        rest = after;
    }
    false
}

/// What stands before, within and after the first square brackets.
fn first_note(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once('[')?;
    rest.split_once(']').map(|(note, after)| (before, note, after))
}

/// A transcript without the notes that speech models add, such as `[BLANK_AUDIO]` and `(music)`.
///
/// Round brackets may hold words that were said, so they count as a note only when they hold all.
fn without_annotations(transcript: &str) -> String {
    let mut text = String::new();
    let mut rest = transcript;
    while let Some((before, _, after)) = first_note(rest) {
        text += before;
        rest = after;
    }
    text += rest;
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let is_enclosed = |(open, close)| text.starts_with(open) && text.ends_with(close);
    let is_note = [('(', ')'), ('*', '*'), ('♪', '♪')].into_iter().any(is_enclosed);
    if is_note { String::new() } else { text }
}

/// "T.V." is "TV".
fn joined_initials(word: &str) -> String {
    let (letters, end) = word.rsplit_once('.').unwrap_or_default();
    let is_initial = |it: &str| it.len() == 1 && it.chars().all(char::is_uppercase);
    let is_initials = letters.contains('.') && letters.split('.').all(is_initial);
    if is_initials { letters.replace('.', "") + end } else { word.into() }
}

/// How many words at the start say the wake word. `name` is a model's, such as `hey_jarvis_v0.1`.
fn wake_word_length(words: &[String], name: &str) -> usize {
    let name: Vec<&str> =
        name.split(['_', ' ']).filter(|it| it.chars().all(char::is_alphabetic)).collect();
    for (at, word) in words.iter().enumerate().take(name.len().max(2)) {
        let word = word.trim_matches(|c: char| !c.is_alphanumeric());
        let is_it = |other: &&str| word.eq_ignore_ascii_case(other);
        if name.last().is_some_and(is_it) {
            return at + 1;
        }
        // Any other word, such as "don't", is part of the sentence.
        if !name.iter().chain(GREETINGS).any(is_it) {
            break;
        }
    }
    0
}

#[cfg(test)]
mod tests {
    use super::*;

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
            assert_eq!(sentence(transcript, None), text);
        }
    }

    #[test]
    fn a_note_within_a_sentence_or_about_unheard_speech_is_a_gap() {
        for transcript in
            ["Turn off the [cough] lights.", "[INAUDIBLE] turn on the TV.", "Lights off [?]"]
        {
            assert!(has_gap(transcript), "{transcript}");
        }
        for transcript in [
            "[cough] Lights off [music]",
            "Lights off. [music] TV on.",
            "Off [if",
            "TV [BLANK_AUDIO] on",
        ] {
            assert!(!has_gap(transcript), "{transcript}");
        }
    }

    #[test]
    fn the_wake_word_and_repeats_are_dropped_and_initials_are_joined() {
        for (transcript, text) in [
            ("Hey Jarvis, turn on the TV.", "turn on the TV."),
            ("A. Jarvis. Lights off.", "Lights off."),
            ("Jarvis!", ""),
            ("Don't, Jarvis, turn it on.", "Don't, Jarvis, turn it on."),
            ("Call Jarvis.", "Call Jarvis."),
            ("Lights off. Lights off. TV on.", "Lights off. TV on."),
            ("TV on. TV on?", "TV on."),
            ("Turn on the T.V., and read a.b.", "Turn on the TV, and read a.b."),
        ] {
            assert_eq!(sentence(transcript, Some("hey_jarvis_v0.1")), text);
        }
    }
}
