//! Finds a thing that a sentence points at instead of naming, as "that light" does.

use crate::parameter::{Kind, Parameter};
use crate::reading::Reading;
use crate::sentence::{Role, Token};

pub struct Pointed<'a> {
    pub noun: &'a Token,
    /// Whether the call must not run until it is told which one is meant.
    pub needs_target: bool,
}

/// Whether a value of this parameter can say which thing a call is for.
pub fn is_target(parameter: &Parameter) -> bool {
    !parameter.is_setting && matches!(parameter.kind, Kind::Choice | Kind::Name)
}

/// The thing that is pointed at, if the tool could be told which it is and the sentence does not.
pub fn find<'a>(reading: &Reading<'a>) -> Option<Pointed<'a>> {
    let filling = &reading.filling;
    let targets = || filling.vocabulary.parameters.iter().filter(|it| is_target(it));
    if targets().next().is_none() || targets().any(|it| filling.is_filled(it)) {
        return None;
    }
    let tokens = filling.tokens();
    let is_noun = |it: &&Token| it.role == Role::Content && !it.is_action() && !it.is_weak();
    let free = || (0..tokens.len()).filter(|at| filling.used[*at].is_none());
    let after_demonstrative = free().filter(|at| tokens[*at].is_demonstrative).find_map(|at| {
        let noun = tokens[at + 1..].iter().find(|it| it.role != Role::Filler).filter(is_noun)?;
        // "This song" is the one that is playing.
        Some(Pointed { noun, needs_target: !noun.has("track") })
    });
    after_demonstrative.or_else(|| {
        let before = &tokens[..free().find(|at| tokens[*at].is_here)?];
        // "It is dark in here" names no thing.
        let noun = before.iter().take_while(|it| it.role != Role::Copula).filter(is_noun).last()?;
        // "The lights in here" may be those of the whole house, but "the light in here" is one.
        let is_plural = noun.word.ends_with(['s', 'x']) && !noun.word.ends_with("ss");
        Some(Pointed { noun, needs_target: !is_plural })
    })
}
