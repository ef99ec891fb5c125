//! The limits of a bridge, and its source of secrets.

use std::time::Duration;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// How many calls of one era may wait for the client's input at once.
    pub max_parked: usize,
    /// How long each of them may wait.
    pub park_time: Duration,
    /// Makes a fresh secret of letters and digits.
    pub unguessable: fn() -> String,
}

impl Settings {
    /// Why a call ends whose client let `park_time` pass.
    pub(super) fn no_input_in_time(&self) -> String {
        format!("the client gave no input within {} s", self.park_time.as_secs())
    }
}
