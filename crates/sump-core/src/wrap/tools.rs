//! The server's tools, as far as their lists have passed through `wrap`.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use sump_wire::{Id, Message, raw};
use wildmatch::WildMatch;

use super::interface::WrapRules;
use crate::policy::Effect;

/// Past either of these a tool is not remembered, and so counts as destructive.
const MAX_TOOLS: usize = 10_000;
const MAX_NAME_BYTES: usize = 256;

pub struct Tools {
    allow: Vec<WildMatch>,
    deny: Vec<WildMatch>,
    effects: HashMap<Arc<str>, Effect>,
    /// The `tools/list` requests that the supervisor holds.
    awaited: BTreeSet<Id>,
    /// The patterns that no listed tool has matched, and that have not been warned of.
    unmatched: Vec<(&'static str, WildMatch)>,
}

impl Tools {
    pub fn new(rules: &WrapRules) -> Self {
        let [allow, deny]: [Vec<_>; 2] = [&rules.allow, &rules.deny]
            .map(|patterns| patterns.iter().map(|it| WildMatch::new(it)).collect());
        let unmatched = allow.iter().map(|pattern| ("--allow", pattern.clone()));
        let unmatched = unmatched.chain(deny.iter().map(|it| ("--deny", it.clone()))).collect();
        Self { allow, deny, effects: HashMap::new(), awaited: BTreeSet::new(), unmatched }
    }

    pub fn offers(&self, tool: &str) -> bool {
        let matches = |patterns: &[WildMatch]| patterns.iter().any(|it| it.matches(tool));
        (self.allow.is_empty() || matches(&self.allow)) && !matches(&self.deny)
    }

    /// The name to share with the history, and the effect if the tool was listed.
    pub fn look_up(&self, tool: &str) -> (Arc<str>, Option<Effect>) {
        match self.effects.get_key_value(tool) {
            Some((name, effect)) => (name.clone(), Some(*effect)),
            None => (tool.into(), None),
        }
    }

    pub fn await_list(&mut self, id: &Id) {
        self.awaited.insert(id.clone());
    }

    /// Says whether `id` was that of a list.
    pub fn stop_awaiting(&mut self, id: &Id) -> bool {
        self.awaited.remove(id)
    }

    /// What was a read may be one no longer.
    pub fn forget(&mut self) {
        self.effects.clear();
    }

    /// Learns from one page of the list, and gives it without the tools that are not offered.
    pub fn on_list(&mut self, reply: Message) -> Message {
        let Some(items) = reply.get(&["tools"]).and_then(raw::items) else { return reply };
        let (mut offered, mut page) = (Vec::new(), HashMap::new());
        for item in &items {
            let name = raw::get_str(item, &["name"]).unwrap_or_default();
            self.unmatched.retain(|(_, pattern)| !pattern.matches(&name));
            if self.offers(&name) {
                offered.push(*item);
                // Of two tools with one name, nobody knows which will run.
                let effect = page.entry(name).or_insert(Effect::Read);
                *effect = Effect::of_tool(item).max(*effect);
            }
        }
        for (name, effect) in page {
            let has_room = self.effects.len() < MAX_TOOLS && name.len() <= MAX_NAME_BYTES;
            if has_room || self.effects.contains_key(&*name) {
                self.effects.insert(name.into(), effect);
            }
        }
        if offered.len() == items.len() {
            return reply;
        }
        reply.with(&["tools"], &format!("[{}]", offered.join(",")))
    }

    /// If `reply` is the last page of the list, a warning for each pattern that matched no tool.
    pub fn take_warnings(&mut self, reply: &Message) -> Vec<String> {
        let is_last = || !reply.is_error() && reply.get_str(&["nextCursor"]).is_none();
        if self.unmatched.is_empty() || !is_last() {
            return Vec::new();
        }
        let warn = |(flag, pattern)| format!("{flag} {pattern} matches none of the server's tools");
        self.unmatched.drain(..).map(warn).collect()
    }
}
