//! How the terms that all languages share relate to each other.
//!
//! A term is what a word means: "lower", "reduce" and "baisse" all have the term `down`. A word
//! that no language file lists has its stem as its term.

/// Verbs that say only whether something is to be changed or told.
const WEAK: &[&str] = &["set", "make", "get"];

/// The term of "a" and "an".
pub const INDEFINITE: &str = "indefinite article";

const OPPOSITES: &[(&str, &str)] = &[
    ("on", "off"),
    ("on", "stop"),
    ("start", "stop"),
    ("start", "off"),
    ("up", "down"),
    ("more", "down"),
    ("less", "up"),
    ("open", "close"),
    ("lock", "unlock"),
    ("pause", "resume"),
    ("next", "previous"),
    ("mute", "unmute"),
    ("add", "delete"),
];

const OTHER_ACTIONS: &[&str] =
    &["restart", "cancel", "play", "move", "write", "read", "search", "list"];

/// Actions that say nothing until they are told what to act on.
const TRANSITIVE: &[&str] =
    &["on", "off", "start", "stop", "open", "close", "lock", "unlock", "delete", "restart"];

/// A term that was said, and a tool's term that it may stand for.
const STANDS_FOR: &[(&str, &str)] = &[
    ("on", "start"),
    ("start", "on"),
    ("off", "stop"),
    ("stop", "off"),
    ("stop", "pause"),
    ("play", "resume"),
    ("more", "up"),
    ("less", "down"),
    ("make", "add"),
    ("make", "set"),
    ("make", "start"),
    ("get", "list"),
    ("get", "read"),
    ("list", "get"),
    ("open", "read"),
    ("brightness", "light"),
    ("light", "brightness"),
    ("music", "track"),
    ("track", "music"),
    ("music", "volume"),
    ("volume", "music"),
    ("up", "open"),
    ("down", "close"),
    ("resume", "play"),
];

/// A term in a parameter's name, and the prepositions that announce its value.
const CUES: &[(&str, &[&str])] = &[
    ("source", &["from"]),
    ("target", &["to"]),
    ("name", &["named"]),
    ("path", &["in", "named", "to", "at"]),
    ("query", &["for", "about", "named"]),
    ("text", &["with"]),
    ("step", &["by"]),
    ("time", &["at"]),
    ("delay", &["in"]),
    ("color", &["to", "in"]),
];

/// The units of time, longest first, with their seconds.
pub const DURATIONS: &[(&str, f64)] =
    &[("day", 86_400.0), ("hour", 3600.0), ("minute", 60.0), ("second", 1.0)];

pub fn is_weak(term: &str) -> bool {
    WEAK.contains(&term)
}

pub fn is_transitive(term: &str) -> bool {
    TRANSITIVE.contains(&term)
}

pub fn is_action(term: &str) -> bool {
    opposites(term).next().is_some() || OTHER_ACTIONS.contains(&term)
}

pub fn is_reading(term: &str) -> bool {
    matches!(term, "get" | "list" | "read" | "search")
}

pub fn is_change(term: &str) -> bool {
    is_action(term) && !is_reading(term)
}

/// Whether a parameter of this name takes a path or an address.
pub fn is_place(term: &str) -> bool {
    matches!(term, "path" | "file" | "filenam" | "directory" | "source" | "target" | "url" | "uri")
}

pub fn is_unit(term: &str) -> bool {
    matches!(term, "percent" | "degree") || seconds_in(term).is_some()
}

/// Whether a parameter of this name takes whole phrases.
pub fn is_prose(term: &str) -> bool {
    matches!(term, "text" | "query")
}

/// Whether a flag of this name is the thing's own switch.
pub fn is_switch(term: &str) -> bool {
    matches!(term, "on" | "power" | "get" | "valu")
}

/// Whether a duration of this name says how a call is made, and not how long its effect lasts.
pub fn is_pace(term: &str) -> bool {
    matches!(term, "timeout" | "transit" | "fade" | "interv")
}

pub fn is_direction(term: &str) -> bool {
    matches!(term, "up" | "down" | "more" | "less")
}

pub fn opposites(term: &str) -> impl Iterator<Item = &'static str> {
    let both_ways = OPPOSITES.iter().flat_map(|&(a, b)| [(a, b), (b, a)]);
    both_ways.filter(move |pair| pair.0 == term).map(|pair| pair.1)
}

pub fn stands_for(term: &str) -> impl Iterator<Item = &str> {
    STANDS_FOR.iter().filter(move |pair| pair.0 == term).map(|pair| pair.1)
}

pub fn cues(term: &str) -> &'static [&'static str] {
    CUES.iter().find(|entry| entry.0 == term).map_or(&[], |entry| entry.1)
}

pub fn seconds_in(unit: &str) -> Option<f64> {
    DURATIONS.iter().find(|entry| entry.0 == unit).map(|entry| entry.1)
}
