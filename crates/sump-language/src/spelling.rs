//! Finds the name that somebody meant to type.

/// Edits between two names, not counting case and separators.
pub fn distance(a: &str, b: &str) -> usize {
    let plain = |key: &str| {
        key.chars().filter(|c| !matches!(c, '_' | '-')).take(64).collect::<String>().to_lowercase()
    };
    strsim::osa_distance(&plain(a), &plain(b))
}

/// The name that `typed` is closest to, if any is close.
fn nearest<'a>(typed: &str, names: &[&'a str]) -> Option<&'a str> {
    let nearest = *names.iter().min_by_key(|name| distance(typed, name))?;
    (distance(typed, nearest) <= nearest.len().div_ceil(2)).then_some(nearest)
}

/// Asks whether the nearest name was meant, or else lists them all as `kinds`, such as "tools".
pub fn suggestion(typed: &str, names: &[&str], kinds: &str) -> String {
    match (nearest(typed, names), names) {
        (Some(name), _) => format!("did you mean `{name}`?"),
        (None, []) => format!("there are no {kinds}"),
        (None, _) => format!("the {kinds} are {}", names.join(", ")),
    }
}

/// Whether `written` can safely be taken for a slip of the finger or the ear for `known`.
///
/// This is stricter than a suggestion, since nobody is asked: "Maria" is not "Marie", and
/// "servera" is not "serverb".
pub(crate) fn is_slip(written: &str, known: &str) -> bool {
    let (length, other) = (written.chars().count(), known.chars().count());
    if length.min(other) < 4 || length.max(other) < 5 || length.abs_diff(other) > 1 {
        return false;
    }
    let replaces_letter = length == other && strsim::hamming(written, known) == Ok(1);
    let adds_suffix =
        written.strip_prefix(known).is_some_and(|it| it != "s" && !known.ends_with(it));
    strsim::osa_distance(written, known) == 1
        && !adds_suffix
        && (!replaces_letter || (length >= 7 && written.chars().last() == known.chars().last()))
}
