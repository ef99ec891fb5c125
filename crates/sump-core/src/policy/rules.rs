//! The keys `confirm`, `confirm_by`, `effect`, `cache` and `history`, and what they mean together.

use std::time::Duration;

use super::effect::Effect;

/// A setting whose value is one of a few words.
pub trait Keyword: Copy + PartialEq + 'static {
    /// Every value, with the word that configs and flags use for it.
    const WORDS: &'static [(&'static str, Self)];

    fn from_word(word: &str) -> Option<Self> {
        Self::WORDS.iter().find(|(known, _)| *known == word).map(|(_, value)| *value)
    }

    fn word(self) -> &'static str {
        Self::WORDS.iter().find(|(_, value)| *value == self).map_or("", |(word, _)| word)
    }
}

impl Keyword for Effect {
    const WORDS: &[(&str, Self)] =
        &[("read", Self::Read), ("write", Self::Write), ("destructive", Self::Destructive)];
}

/// Which calls need a yes, from fewest to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Confirm {
    #[default]
    Never,
    Destructive,
    /// All but reads.
    Writes,
    Always,
}

impl Confirm {
    /// Whether a call with this effect needs a yes.
    pub fn covers(self, effect: Effect) -> bool {
        match self {
            Self::Never => false,
            Self::Destructive => effect == Effect::Destructive,
            Self::Writes => effect != Effect::Read,
            Self::Always => true,
        }
    }
}

impl Keyword for Confirm {
    const WORDS: &[(&str, Self)] = &[
        ("never", Self::Never),
        ("destructive", Self::Destructive),
        ("writes", Self::Writes),
        ("always", Self::Always),
    ];
}

/// Who may say yes, the stricter last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum ConfirmBy {
    /// The calling client's user, by elicitation, and the owner too.
    #[default]
    Client,
    /// Only the owner. The client is not asked.
    Owner,
}

impl Keyword for ConfirmBy {
    const WORDS: &[(&str, Self)] = &[("client", Self::Client), ("owner", Self::Owner)];
}

/// How much of a call the history keeps, from least to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum HistoryLevel {
    Off,
    /// The call, with its arguments only if it needed a yes.
    #[default]
    Calls,
    /// The arguments too, and an error's text.
    Arguments,
    /// The result too.
    Results,
}

impl Keyword for HistoryLevel {
    const WORDS: &[(&str, Self)] = &[
        ("off", Self::Off),
        ("calls", Self::Calls),
        ("arguments", Self::Arguments),
        ("results", Self::Results),
    ];
}

/// What one place in the config sets: the defaults, a server, a tool or a profile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rules {
    pub confirm: Option<Confirm>,
    pub confirm_by: Option<ConfirmBy>,
    pub effect: Option<Effect>,
    /// Zero stands for `"off"`, by which a tool leaves its server's cache.
    pub cache: Option<Duration>,
    pub history: Option<HistoryLevel>,
}

impl Rules {
    /// These rules, with those of `outer` where these set nothing.
    pub fn or(self, outer: Self) -> Self {
        Self {
            confirm: self.confirm.or(outer.confirm),
            confirm_by: self.confirm_by.or(outer.confirm_by),
            effect: self.effect.or(outer.effect),
            cache: self.cache.or(outer.cache),
            history: self.history.or(outer.history),
        }
    }

    pub fn caches(&self) -> bool {
        self.cache.is_some_and(|time| !time.is_zero())
    }
}

/// The warning about a tool that is cached although it writes. It follows the tool's name.
pub const CACHED_WRITE: &str = "has `cache`, but its effect is not \"read\"; an equal call within \
                                that time will seem to succeed without running";

/// What is particular to the client that makes a call.
#[derive(Clone, Copy, Debug, Default)]
pub struct Caller {
    /// The rules of its profile, which can only tighten the others.
    pub profile: Rules,
    pub is_assistant: bool,
}

/// All that the config says about one caller's calls of one tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ToolPolicy {
    pub confirm: Confirm,
    pub confirm_by: ConfirmBy,
    pub history: HistoryLevel,
    /// The effect that the config sets, which replaces the server's word.
    pub configured_effect: Option<Effect>,
    tool_cache: Option<Duration>,
    server_cache: Option<Duration>,
}

impl ToolPolicy {
    /// `server` already includes the defaults.
    pub fn new(server: Rules, tool: Rules, caller: Caller) -> Self {
        let nearest = tool.or(server);
        let unset = if caller.is_assistant { Confirm::Destructive } else { Confirm::Never };
        let Rules { confirm, confirm_by, .. } = caller.profile;
        Self {
            confirm: nearest.confirm.unwrap_or(unset).max(confirm.unwrap_or_default()),
            confirm_by: nearest.confirm_by.max(confirm_by).unwrap_or_default(),
            history: nearest.history.unwrap_or_default(),
            configured_effect: nearest.effect,
            tool_cache: tool.cache,
            server_cache: server.cache,
        }
    }

    /// Whether the tool's annotations decide if a call needs a yes or is cached. If so, the
    /// server's tools must be listed before the call is judged.
    pub fn effect_matters(&self) -> bool {
        let decides_cache = self.tool_cache.is_none() && self.server_cache.is_some();
        let decides_question = matches!(self.confirm, Confirm::Destructive | Confirm::Writes);
        self.configured_effect.is_none() && (decides_cache || decides_question)
    }

    /// The tool's effect. `listed` is what its annotations say, or `None` if it was not listed.
    pub fn effect(&self, listed: Option<Effect>) -> Effect {
        self.configured_effect.or(listed).unwrap_or(Effect::Destructive)
    }

    pub fn needs_yes(&self, effect: Effect) -> bool {
        self.confirm.covers(effect)
    }

    /// How long equal calls share one result. `None` if each call runs by itself.
    pub fn cache_time(&self, effect: Effect) -> Option<Duration> {
        let time = self.tool_cache.or(self.server_cache.filter(|_| effect == Effect::Read));
        time.filter(|time| !time.is_zero() && !self.needs_yes(effect))
    }

    /// Whether a call may change what cached polls return, and so empties its process's cache.
    pub fn empties_cache(&self, effect: Effect) -> bool {
        effect != Effect::Read && self.cache_time(effect).is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EFFECTS: [Effect; 3] = [Effect::Read, Effect::Write, Effect::Destructive];

    fn confirm(word: &str) -> Rules {
        Rules { confirm: Confirm::from_word(word), ..Rules::default() }
    }

    #[test]
    fn the_nearest_confirm_counts_and_a_profile_only_tightens_it() {
        for (server, tool, profile, is_assistant, asked) in [
            ("", "", "", false, [false, false, false]),
            ("", "", "", true, [false, false, true]),
            ("", "", "never", true, [false, false, true]),
            ("never", "", "", true, [false, false, false]),
            ("always", "never", "", false, [false, false, false]),
            ("never", "writes", "destructive", false, [false, true, true]),
            ("writes", "never", "always", false, [true, true, true]),
        ] {
            let caller = Caller { profile: confirm(profile), is_assistant };
            let policy = ToolPolicy::new(confirm(server), confirm(tool), caller);
            assert_eq!(EFFECTS.map(|it| policy.needs_yes(it)), asked, "{server} {tool} {profile}");
            assert_eq!(policy.effect_matters(), asked[0] != asked[2]);
        }
    }

    #[test]
    fn a_profile_cannot_give_the_client_a_say_that_the_server_keeps_for_the_owner() {
        let by = |word| Rules { confirm_by: ConfirmBy::from_word(word), ..Rules::default() };
        for (server, tool, profile, expected) in [
            ("owner", "", "client", ConfirmBy::Owner),
            ("", "client", "owner", ConfirmBy::Owner),
            ("owner", "client", "", ConfirmBy::Client),
        ] {
            let caller = Caller { profile: by(profile), is_assistant: false };
            assert_eq!(ToolPolicy::new(by(server), by(tool), caller).confirm_by, expected);
        }
    }

    #[test]
    fn a_servers_cache_is_for_reads_and_no_cache_is_for_a_call_that_needs_a_yes() {
        let cache = |secs| Rules { cache: Some(Duration::from_secs(secs)), ..Rules::default() };
        for (server, tool, seconds, empties) in [
            (cache(2), Rules::default(), [2, 0, 0], [false, true, true]),
            (cache(2), cache(5), [5, 5, 5], [false, false, false]),
            (cache(2), cache(0), [0, 0, 0], [false, true, true]),
            (confirm("destructive"), cache(5), [5, 5, 0], [false, false, true]),
        ] {
            let policy = ToolPolicy::new(server, tool, Caller::default());
            assert_eq!(
                EFFECTS.map(|it| policy.cache_time(it).unwrap_or_default().as_secs()),
                seconds
            );
            assert_eq!(EFFECTS.map(|it| policy.empties_cache(it)), empties);
        }
    }
}
