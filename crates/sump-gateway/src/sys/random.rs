//! Secrets that nobody can guess.

/// 128 random bits, in letters and digits.
pub fn unguessable() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    format!("{:032x}", u128::from_ne_bytes(bytes))
}
