//! What kind of conversation a dialogue holds.

#[derive(Clone, Copy, Debug)]
pub struct Mode {
    /// Tell what would be called, and call nothing.
    pub is_dry_run: bool,
    pub confirmer: Confirmer,
    pub medium: Medium,
    /// Whether the spoken phrase is a yes. No other spoken yes ever is.
    pub takes_phrase: bool,
}

/// How the speaker talks and is answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Medium {
    Text,
    /// By voice, with a keyboard and a screen at hand.
    Voice,
    /// By voice alone, through another program, which takes one reply for each sentence.
    Satellite,
}

/// Who may say yes to a call that needs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Confirmer {
    /// The person in this conversation.
    Speaker,
    /// The owner, who is running this command but cannot answer through it.
    OwnerAtShell,
    /// The owner, who is somebody else. The speaker is told nothing of the daemon's state.
    Owner,
}
