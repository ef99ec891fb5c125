//! What kind of conversation a dialogue holds.

#[derive(Clone, Copy, Debug)]
pub struct Mode {
    /// Tell what would be called, and call nothing.
    pub is_dry_run: bool,
    pub confirmer: Confirmer,
    pub medium: Medium,
}

/// How the speaker talks and is answered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Medium {
    Text,
    /// By a recording, whose speaker can have heard no question.
    Recording,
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

/// What became of the sound of the last question for a yes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReadBack {
    /// It was played to its end.
    Complete,
    /// It was cut off, or never played.
    Missing,
}
