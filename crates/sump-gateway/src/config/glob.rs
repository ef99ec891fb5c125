//! The patterns of `allow` and `deny`.

/// Whether all of `name` fits `glob`, in which `*` is any text and `?` one character.
pub fn matches(glob: &str, name: &str) -> bool {
    let (mut glob, mut name) = (glob.chars(), name.chars());
    // Only the latest `*` ever has to take more, so no pattern takes exponential time.
    let mut star = None;
    loop {
        let wanted = glob.next();
        if wanted == Some('*') {
            star = Some((glob.clone(), name.clone()));
            continue;
        }
        match (wanted, name.next(), &mut star) {
            (None, None, _) => return true,
            (Some(wanted), Some(found), _) if wanted == '?' || wanted == found => {}
            (_, Some(_), Some((after_star, rest))) => {
                rest.next();
                (glob, name) = (after_star.clone(), rest.clone());
            }
            _ => return false,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::matches;

    #[test]
    fn a_glob_must_fit_the_whole_name() {
        for (glob, name) in [("*", ""), ("get_*", "get_a"), ("*_a", "x_a_a"), ("a?c*d", "aécdd")] {
            assert!(matches(glob, name), "{glob} {name}");
        }
        for (glob, name) in [("", "a"), ("get", "get_a"), ("*_a", "x_ab"), ("?", ""), ("a*b", "a")]
        {
            assert!(!matches(glob, name), "{glob} {name}");
        }
        assert!(!matches(&"*a".repeat(50), &("a".repeat(200) + "b")));
    }
}
