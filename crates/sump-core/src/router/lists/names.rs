//! The names of tools and prompts in the list of all servers as one.

/// Stands between a server's name and its tool's or prompt's. No server's name holds it.
pub const SEPARATOR: &str = "__";

/// Several model providers refuse a whole request if one tool has a longer name.
pub const MAX_NAME_BYTES: usize = 64;

/// An underscore and eight hexadecimal digits.
const SUFFIX_BYTES: usize = 9;

/// The protocol's rule for the characters of a tool's name.
pub fn is_allowed_in_name(character: char) -> bool {
    character.is_ascii_alphanumeric() || "_-.".contains(character)
}

pub fn long_name(server: &str, own: &str) -> String {
    [server, SEPARATOR, own].concat()
}

/// The shortened name of a tool, or `None` if its long name fits or the server's name leaves no
/// room. It depends on nothing but the two names, so a client's saved permissions keep working.
pub fn short_name(server: &str, tool: &str) -> Option<String> {
    let room = MAX_NAME_BYTES.checked_sub(server.len() + SEPARATOR.len())?;
    let kept = room.checked_sub(SUFFIX_BYTES).filter(|_| tool.len() > room)?;
    let start = &tool[..tool.floor_char_boundary(kept)];
    Some(format!("{server}{SEPARATOR}{start}_{:08x}", fnv1a(tool)))
}

/// Whether [`short_name`] could have given this name.
pub fn may_be_shortened(name: &str) -> bool {
    let is_hash = |end: &str| end.len() == 8 && end.bytes().all(|byte| byte.is_ascii_hexdigit());
    // Cutting at the start of a character takes off up to three more bytes.
    (MAX_NAME_BYTES - 3..=MAX_NAME_BYTES).contains(&name.len())
        && name.rsplit_once('_').is_some_and(|(_, end)| is_hash(end))
}

/// The standard library's hashes may change between releases, and this one must not.
fn fnv1a(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_name_past_the_limit_is_shortened_and_namesakes_stay_apart() {
        assert_eq!(short_name("s", &"t".repeat(61)), None);
        let [first, second, accented] = ["t".repeat(62), "t".repeat(63), "é".repeat(40)]
            .map(|tool| short_name("ss", &tool).unwrap());
        assert_ne!(first, second);
        assert!([first, second, accented].iter().all(|name| may_be_shortened(name)));
        assert_eq!(fnv1a("foobar"), 0xbf9c_f968);
    }
}
