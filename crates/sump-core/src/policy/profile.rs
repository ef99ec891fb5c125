//! A named view of the tools: which are offered, and which need confirming.

use wildmatch::WildMatch;

use super::rules::Rules;

/// A pattern of `SERVER.TOOL`, in which `*` is any text and `?` is one character.
#[derive(Clone, Debug, PartialEq)]
pub struct ToolPattern {
    server: WildMatch,
    tool: WildMatch,
}

impl ToolPattern {
    /// `None` if a part is missing. A server's name holds no dot, so the first dot divides the
    /// parts. `*` alone is every tool.
    pub fn parse(text: &str) -> Option<Self> {
        let (server, tool) = if text == "*" { ("*", "*") } else { text.split_once('.')? };
        (!server.is_empty() && !tool.is_empty()).then(|| Self::new(server, tool))
    }

    pub fn new(server: &str, tool: &str) -> Self {
        Self { server: WildMatch::new(server), tool: WildMatch::new(tool) }
    }

    pub fn matches(&self, server: &str, tool: &str) -> bool {
        self.matches_server(server) && self.tool.matches(tool)
    }

    pub fn matches_server(&self, server: &str) -> bool {
        self.server.matches(server)
    }

    /// Only a pattern that is all stars fits the empty name, and that one fits every name.
    pub fn matches_every_tool(&self, server: &str) -> bool {
        self.matches(server, "")
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    /// The only tools to offer. `None` offers all.
    pub allow: Option<Vec<ToolPattern>>,
    /// Tools never to offer.
    pub deny: Vec<ToolPattern>,
    /// Its `confirm` and `confirm_by`.
    pub rules: Rules,
    /// Whether its clients are offered `find_tools` and `call_tool` in place of the whole list.
    pub search: bool,
}

impl Profile {
    /// Whether the profile lets its clients see and call this tool.
    pub fn offers(&self, server: &str, tool: &str) -> bool {
        let matches = |pattern: &ToolPattern| pattern.matches(server, tool);
        self.allows(matches) && !self.deny.iter().any(matches)
    }

    /// Whether the server is hidden whole, whatever tools it turns out to have.
    pub fn hides(&self, server: &str) -> bool {
        !self.allows(|pattern| pattern.matches_server(server))
            || self.deny.iter().any(|pattern| pattern.matches_every_tool(server))
    }

    /// Whether a server with these tools is hidden whole, since none of them is offered. A server
    /// that has no tools, or whose own rules hide them all, is shown if the profile allows all of it.
    pub fn hides_listed<'a>(
        &self,
        server: &str,
        tools: impl IntoIterator<Item = &'a str>,
        server_offers: impl Fn(&str) -> bool,
    ) -> bool {
        let mut tools = tools.into_iter().filter(|tool| server_offers(tool)).peekable();
        if tools.peek().is_none() {
            return !self.offers(server, "");
        }
        !tools.any(|tool| self.offers(server, tool))
    }

    fn allows(&self, matches: impl Fn(&ToolPattern) -> bool) -> bool {
        self.allow.as_ref().is_none_or(|patterns| patterns.iter().any(matches))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn profile(allow: &[&str], deny: &[&str]) -> Profile {
        let parse =
            |texts: &[&str]| texts.iter().map(|it| ToolPattern::parse(it).unwrap()).collect();
        Profile { allow: Some(parse(allow)), deny: parse(deny), ..Profile::default() }
    }

    #[test]
    fn deny_wins_and_a_star_stays_within_its_part() {
        let profile = profile(&["git.*", "f*.read"], &["git.reset"]);
        assert!(profile.offers("git", "a.b") && profile.offers("files", "read"));
        assert!(!profile.offers("git", "reset") && !profile.offers("gitlab", "log"));
        assert!(!profile.offers("files", "delete.read"));
    }

    #[test]
    fn a_server_with_no_allowed_tool_is_hidden_whole() {
        let profile = profile(&["git.*", "docs.*", "f*.read"], &["git.*"]);
        assert_eq!(["git", "vm", "files"].map(|it| profile.hides(it)), [true, true, false]);
        let hides = |server, tools: &[&str]| profile.hides_listed(server, tools.to_vec(), |_| true);
        assert!(hides("files", &["write"]) && hides("files", &[]));
        assert!(!hides("files", &["write", "read"]));
        assert!(!hides("docs", &[]));
        assert!(profile.hides_listed("files", ["write", "read"], |tool| tool != "read"));
        assert!(profile.hides_listed("files", ["read"], |_| false));
        assert!(!profile.hides_listed("docs", ["read"], |_| false));
    }
}
