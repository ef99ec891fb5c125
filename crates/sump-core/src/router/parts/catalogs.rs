//! What each instance offers, the readings of its lists that are under way, and the stored copies.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use sump_wire::paging::{Next, Pager};
use sump_wire::{Message, code};

use crate::policy::Effect;
use crate::router::id_map::IdMap;
use crate::router::ids::{CallId, InstanceId, expected};
use crate::router::lists::{Catalog, Introduction, Item, Listing};

/// Each kind of client in each directory gives a scoped server a catalog of its own.
pub const MAX_STORED_CATALOGS: usize = 512;

/// A list that changes while it is read is read again, but a server could change it for ever.
const MAX_REREADINGS: u8 = 2;

/// How many of an instance's resource links are remembered, and how long one may be.
const MAX_LINKS: usize = 1024;
const MAX_LINK_BYTES: usize = 2048;

pub struct Catalogs {
    by_instance: IdMap<InstanceId, InstanceCatalog>,
    /// As they are on disk, by name.
    stored: BTreeMap<String, Catalog>,
}

#[derive(Default)]
pub struct InstanceCatalog {
    catalog: Catalog,
    fetches: BTreeMap<Listing, Fetch>,
    /// The lists that some client has seen only from the cache, or not at all, and must be told of
    /// if the server's own turn out different.
    unverified: BTreeSet<Listing>,
    /// Why the last reading of each list failed.
    problems: BTreeMap<Listing, String>,
    /// What each tool's annotations claim.
    effects: BTreeMap<String, Effect>,
    /// Whether the running process gave the tools, and has announced no change since.
    has_current_tools: bool,
    /// When a list was first wanted from it.
    first_fetch_at: Option<Instant>,
    /// The URIs that its results have linked to, the oldest first.
    links: VecDeque<Box<str>>,
}

/// A list that is being read from a server, page by page.
struct Fetch {
    since: Instant,
    pager: Pager,
    items: Vec<Item>,
    waiters: BTreeSet<CallId>,
    /// The server announced a change after the first page was asked for.
    is_outdated: bool,
    rereadings: u8,
}

/// What follows a page.
pub enum AfterPage {
    /// Ask for another, with these params.
    Ask(String),
    Whole(Arc<[Item]>),
    /// The list is whole, but changed during every reading of it.
    Outdated(Arc<[Item]>),
    /// The words go on from the server's name.
    Failed(&'static str),
}

impl Catalogs {
    pub fn new(stored: BTreeMap<String, Catalog>) -> Self {
        Self { by_instance: IdMap::default(), stored }
    }

    pub fn stored(&self, name: &str) -> Option<&Catalog> {
        self.stored.get(name)
    }

    /// Says whether it differs from what was stored, and so must be written.
    pub fn store(&mut self, name: &str, catalog: &Catalog) -> bool {
        if self.stored.get(name) == Some(catalog) {
            return false;
        }
        if self.stored.len() >= MAX_STORED_CATALOGS && !self.stored.contains_key(name) {
            self.stored.pop_first();
        }
        self.stored.insert(name.into(), catalog.clone());
        true
    }

    pub fn add_instance(&mut self, id: InstanceId, catalog: Catalog) {
        self.by_instance.insert(id, InstanceCatalog { catalog, ..InstanceCatalog::default() });
    }

    pub fn remove_instance(&mut self, id: InstanceId) -> Option<InstanceCatalog> {
        expected(self.by_instance.remove(id))
    }

    #[track_caller]
    pub fn get(&self, id: InstanceId) -> Option<&InstanceCatalog> {
        expected(self.by_instance.get(id))
    }

    /// `None` if the instance has closed.
    pub fn find_mut(&mut self, id: InstanceId) -> Option<&mut InstanceCatalog> {
        self.by_instance.get_mut(id)
    }

    #[track_caller]
    pub fn get_mut(&mut self, id: InstanceId) -> Option<&mut InstanceCatalog> {
        expected(self.find_mut(id))
    }

    pub fn fetches(&self) -> usize {
        self.by_instance.values().map(|it| it.fetches.len()).sum()
    }
}

impl InstanceCatalog {
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    pub fn list(&self, listing: Listing) -> Option<&Arc<[Item]>> {
        self.catalog.lists.get(&listing)
    }

    /// The known list, if this page is all of it again. A long list is many times quicker to
    /// compare than to read, and a crowd of clients may ask for it without pause.
    pub fn list_repeated_by(&self, listing: Listing, page: &Message) -> Option<Arc<[Item]>> {
        let known = self.list(listing).filter(|_| !page.is_error())?;
        let [Some(items), None] = page.pick([listing.member(), "nextCursor"]) else { return None };
        let mut rest = items.strip_prefix('[')?;
        for item in known.iter() {
            rest = rest.trim_start_matches([',', ' ']).strip_prefix(item.json.as_str())?;
        }
        (rest.trim_start() == "]").then(|| known.clone())
    }

    pub fn replace(&mut self, catalog: Catalog) {
        self.catalog = catalog;
        self.effects.clear();
        self.has_current_tools = false;
    }

    pub fn introduce(&mut self, introduction: Introduction) {
        self.catalog.introduction = Some(introduction);
    }

    /// Takes a whole list from the server. Says whether it differs from the one that was known.
    pub fn set_list(&mut self, listing: Listing, items: Arc<[Item]>) -> bool {
        self.problems.remove(&listing);
        let differs =
            self.list(listing).is_none_or(|old| !Arc::ptr_eq(old, &items) && *old != items);
        if differs {
            self.catalog.lists.insert(listing, items);
            if listing == Listing::Tools {
                self.has_current_tools = false;
                self.effects.clear();
            }
        }
        differs
    }

    /// The list of tools has just been read from the running process.
    pub fn mark_tools_current(&mut self) {
        self.has_current_tools = true;
        // They are emptied whenever the list changes, and a long list is slow to read.
        if !self.effects.is_empty() {
            return;
        }
        for Item { key, json } in self.catalog.items(Listing::Tools) {
            let listed = Effect::of_tool(json);
            // Of two tools with one name either may run, so the worse effect counts.
            let known = self.effects.entry(key.clone()).or_insert(listed);
            *known = listed.max(*known);
        }
    }

    pub fn has_current_tools(&self) -> bool {
        self.has_current_tools
    }

    /// `None` if the running process has not listed such a tool.
    pub fn listed_effect(&self, tool: &str) -> Option<Effect> {
        self.effects.get(tool).copied().filter(|_| self.has_current_tools)
    }

    /// The server has announced that a list has changed.
    pub fn mark_changed(&mut self, listing: Listing) {
        self.has_current_tools &= listing != Listing::Tools;
        if let Some(fetch) = self.fetches.get_mut(&listing) {
            fetch.is_outdated = true;
        }
    }

    /// The process has ended, and the next one may have other tools.
    pub fn mark_process_ended(&mut self) {
        self.has_current_tools = false;
    }

    pub fn mark_unverified(&mut self, listing: Listing) {
        self.unverified.insert(listing);
    }

    /// Says whether it was unverified.
    pub fn mark_verified(&mut self, listing: Listing) -> bool {
        self.unverified.remove(&listing)
    }

    pub fn unverified(&self) -> Vec<Listing> {
        self.unverified.iter().copied().collect()
    }

    pub fn set_problem(&mut self, listing: Listing, problem: &str) {
        self.problems.insert(listing, problem.into());
    }

    pub fn problem(&self, listing: Listing) -> Option<&str> {
        self.problems.get(&listing).map(String::as_str)
    }

    /// Says whether the first page must be asked for, which is not so if a reading is under way.
    pub fn begin_fetch(&mut self, now: Instant, listing: Listing, max_bytes: usize) -> bool {
        self.first_fetch_at.get_or_insert(now);
        let is_new = !self.fetches.contains_key(&listing);
        if is_new {
            let fetch = Fetch {
                since: now,
                pager: Pager::new(max_bytes),
                items: Vec::new(),
                waiters: BTreeSet::new(),
                is_outdated: false,
                rereadings: 0,
            };
            self.fetches.insert(listing, fetch);
        }
        is_new
    }

    /// `None` if no reading of this list is under way.
    pub fn fetching_since(&self, listing: Listing) -> Option<Instant> {
        self.fetches.get(&listing).map(|fetch| fetch.since)
    }

    pub fn first_fetch_at(&self) -> Option<Instant> {
        self.first_fetch_at
    }

    pub fn take_page(&mut self, listing: Listing, reply: &Message, max_bytes: usize) -> AfterPage {
        let repeated = self.list_repeated_by(listing, reply);
        let Some(fetch) = expected(self.fetches.get_mut(&listing)) else {
            return AfterPage::Failed("answered a request that was not made");
        };
        if reply.error_code() == Some(code::METHOD_NOT_FOUND) {
            return AfterPage::Whole(Arc::default());
        }
        if let Some(list) = repeated.filter(|_| fetch.items.is_empty() && !fetch.is_outdated) {
            return AfterPage::Whole(list);
        }
        let page = fetch.pager.take_page(reply.body(), listing.member());
        let Some((items, next)) = page.filter(|_| !reply.is_error()) else {
            return AfterPage::Failed("answered with no list");
        };
        fetch.items.extend(listing.items(items));
        match next {
            Next::Ask(params) => AfterPage::Ask(params),
            Next::TooLong => AfterPage::Failed("has a list that is too long to merge"),
            Next::Done if fetch.is_outdated && fetch.rereadings < MAX_REREADINGS => {
                fetch.pager = Pager::new(max_bytes);
                fetch.items.clear();
                fetch.is_outdated = false;
                fetch.rereadings += 1;
                AfterPage::Ask("{}".into())
            }
            Next::Done if fetch.is_outdated => {
                AfterPage::Outdated(std::mem::take(&mut fetch.items).into())
            }
            Next::Done => AfterPage::Whole(std::mem::take(&mut fetch.items).into()),
        }
    }

    /// Gives the calls that waited for it.
    pub fn end_fetch(&mut self, listing: Listing) -> BTreeSet<CallId> {
        self.fetches.remove(&listing).map(|fetch| fetch.waiters).unwrap_or_default()
    }

    pub fn add_waiter(&mut self, listing: Listing, call: CallId) {
        if let Some(fetch) = expected(self.fetches.get_mut(&listing)) {
            fetch.waiters.insert(call);
        }
    }

    pub fn remove_waiter(&mut self, listing: Listing, call: CallId) {
        if let Some(fetch) = self.fetches.get_mut(&listing) {
            fetch.waiters.remove(&call);
        }
    }

    pub fn add_link(&mut self, uri: &str) {
        if uri.len() <= MAX_LINK_BYTES && !self.has_link(uri) {
            if self.links.len() >= MAX_LINKS {
                self.links.pop_front();
            }
            self.links.push_back(uri.into());
        }
    }

    pub fn has_link(&self, uri: &str) -> bool {
        self.links.iter().any(|link| **link == *uri)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_known_list_counts_as_repeated() {
        let (a, b) = (r#"{"name":"a"}"#, r#"{"name":"b"}"#);
        let mut catalog = InstanceCatalog::default();
        catalog.set_list(Listing::Tools, Listing::Tools.items(vec![a, b]).into());
        for (result, is_repeated) in [
            (format!(r#"{{"tools":[{a},{b}]}}"#), true),
            (format!(r#"{{"tools": [ {a}, {b} ]}}"#), true),
            (format!(r#"{{"tools":[{a},{b}],"nextCursor":"more"}}"#), false),
            (format!(r#"{{"tools":[{a}]}}"#), false),
            (format!(r#"{{"tools":[{b},{a}]}}"#), false),
            (format!(r#"{{"tools":[{a},{b},{a}]}}"#), false),
            (format!(r#"{{"prompts":[{a},{b}]}}"#), false),
        ] {
            let found =
                catalog.list_repeated_by(Listing::Tools, &Message::result(&0.into(), &result));
            assert_eq!(found.is_some(), is_repeated, "{result}");
        }
    }
}
