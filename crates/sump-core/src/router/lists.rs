//! Lists of tools, prompts and resources: from the cache, from one server, or gathered from all.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;
use std::time::{Duration, Instant};

use sump_wire::era::ClientIdentity;
use sump_wire::{Id, Message, code, raw, resource};

use super::address::SEPARATOR;
use super::calls::Purpose;
use super::catalog::{Catalog, Item, Listing};
use super::instance::{Instance, Key};
use super::{ClientId, InstanceId, Output, Router};
use crate::config::ServerConfig;

/// How long the list of all servers waits for one of which nothing is known, and for one whose
/// last list can stand in. What comes later is announced with `list_changed`.
const PATIENCE: Duration = Duration::from_secs(3);
const PATIENCE_WITH_CACHE: Duration = Duration::from_millis(500);

/// A server could hand out new cursors for ever.
const MOST_PAGES: usize = 1000;

/// Each directory of a scoped server has a catalog of its own.
pub const MOST_CATALOGS: usize = 512;

/// The member of a gathered list's `_meta` that says which servers are not in it, and why.
pub const MISSING: &str = "sump/missing";

/// A list that is being read from a server, page by page.
pub(super) struct Fetch {
    since: Instant,
    items: Vec<Item>,
    pages: usize,
    bytes: usize,
}

/// A request to all servers as one that waits for their lists.
pub(super) struct Gathering {
    pub client: ClientId,
    request: Message,
    identity: Option<Arc<ClientIdentity>>,
    /// The fetches that it waits for, and until when.
    awaited: Vec<(InstanceId, Listing, Instant)>,
    sources: Vec<InstanceId>,
    missing: BTreeMap<Arc<str>, String>,
}

fn visible<'a>(
    config: &'a ServerConfig,
    listing: Listing,
    items: &'a [Item],
) -> impl Iterator<Item = &'a Item> {
    items.iter().filter(move |item| listing != Listing::Tools || config.offers(&item.key))
}

fn array(items: impl Iterator<Item = impl AsRef<str>>) -> String {
    let mut json = String::from("[");
    for item in items {
        json.extend([if json.len() > 1 { "," } else { "" }, item.as_ref()]);
    }
    json + "]"
}

impl Router {
    /// The answer to a list request, if no process runs and the list is known.
    pub(super) fn list_from_cache(&mut self, id: InstanceId, request: &Message) -> Option<Message> {
        let listing =
            Listing::of(request.method()).filter(|_| request.get_str(&["cursor"]).is_none())?;
        let instance = self.instances.get_mut(&id).filter(|instance| !instance.ready)?;
        let items = visible(&instance.config, listing, instance.catalog.lists.get(&listing)?);
        let result =
            format!(r#"{{"{}":{}}}"#, listing.member(), array(items.map(|item| &item.json)));
        instance.unverified.insert(listing);
        Some(Message::result(request.id()?, &result))
    }

    /// Takes a server's own page on its way to a client: notes it, and hides what the config hides.
    pub(super) fn pass_list(
        &mut self,
        now: Instant,
        id: InstanceId,
        request: &Message,
        reply: Message,
    ) -> Message {
        let Some(listing) = Listing::of(request.method()) else { return reply };
        let (Some(items), Some(instance)) = (listing.items(&reply), self.instances.get(&id)) else {
            return reply;
        };
        let config =
            self.servers.get(&instance.name).map_or(&instance.config, |server| &server.config);
        let reply = match visible(config, listing, &items).count() == items.len() {
            true => reply,
            false => reply.with(
                &[listing.member()],
                &array(visible(config, listing, &items).map(|it| &it.json)),
            ),
        };
        match (request.get_str(&["cursor"]).is_some(), reply.get_str(&["nextCursor"]).is_some()) {
            (false, false) => self.note_list(id, listing, items),
            (false, true) if !instance.catalog.lists.contains_key(&listing) => {
                self.fetch(now, id, listing)
            }
            _ => {}
        }
        reply
    }

    pub(super) fn gather(
        &mut self,
        now: Instant,
        client: ClientId,
        request: Message,
        identity: Option<Arc<ClientIdentity>>,
        listings: &[Listing],
    ) {
        let names: Vec<Arc<str>> = self.in_order().map(|(name, _)| name.clone()).collect();
        let (mut sources, mut missing) = (Vec::new(), BTreeMap::new());
        for name in names {
            match self.seat(now, client, &name) {
                Ok(id) => sources.push(id),
                Err(failure) => drop(missing.insert(name, failure.cause().to_owned())),
            }
        }
        let wanted = sources.iter().flat_map(|id| listings.iter().map(|listing| (*id, *listing)));
        let awaited = wanted
            .filter_map(|(id, listing)| Some((id, listing, self.refresh(now, id, listing)?)))
            .collect();
        let number = self.fresh_id();
        self.gatherings
            .insert(number, Gathering { client, request, identity, awaited, sources, missing });
        self.clients.entry(client).and_modify(|client| client.backlog += 1);
        self.finish_gathering(now, number);
    }

    /// Fetches a list unless that would start a process for one that is known. Says until when the
    /// fetch is worth waiting for.
    fn refresh(&mut self, now: Instant, id: InstanceId, listing: Listing) -> Option<Instant> {
        let instance = self.instances.get_mut(&id)?;
        let cached = instance.catalog.lists.contains_key(&listing);
        if instance.catalog.offers(listing.capability()) == Some(false) && listing != Listing::Tools
        {
            return None;
        }
        if cached && !instance.ready {
            instance.unverified.insert(listing);
            return None;
        }
        self.fetch(now, id, listing);
        let since = self.instances.get(&id)?.fetches.get(&listing)?.since;
        Some(since + if cached { PATIENCE_WITH_CACHE } else { PATIENCE })
    }

    pub(super) fn fetch(&mut self, now: Instant, id: InstanceId, listing: Listing) {
        let Some(instance) = self.instances.get_mut(&id) else { return };
        if let Entry::Vacant(fetch) = instance.fetches.entry(listing) {
            fetch.insert(Fetch { since: now, items: Vec::new(), pages: 0, bytes: 0 });
            self.begin_own(now, id, listing.method(), "{}", Purpose::Fetch(listing));
        }
    }

    pub(super) fn on_page(
        &mut self,
        now: Instant,
        id: InstanceId,
        listing: Listing,
        reply: &Message,
    ) {
        let Some(instance) = self.instances.get_mut(&id) else { return };
        let Some(fetch) = instance.fetches.get_mut(&listing) else { return };
        let unknown = reply.error_code() == Some(code::METHOD_NOT_FOUND);
        let Some(items) = listing.items(reply).or(unknown.then(Vec::new)) else {
            return self.end_fetch(now, id, listing, Err("answered with no list".into()));
        };
        fetch.items.extend(items);
        (fetch.pages, fetch.bytes) = (fetch.pages + 1, fetch.bytes + reply.size());
        match reply.get_str(&["nextCursor"]) {
            None => {
                let items = std::mem::take(&mut fetch.items);
                self.end_fetch(now, id, listing, Ok(items));
            }
            Some(_)
                if fetch.pages >= MOST_PAGES
                    || fetch.bytes > instance.config.limits.max_message =>
            {
                self.end_fetch(
                    now,
                    id,
                    listing,
                    Err("has a list that is too long to merge".into()),
                );
            }
            Some(cursor) => {
                let params = raw::set("{}", &["cursor"], &raw::quote(&cursor));
                self.begin_own(now, id, listing.method(), &params, Purpose::Fetch(listing));
            }
        }
    }

    pub(super) fn end_fetch(
        &mut self,
        now: Instant,
        id: InstanceId,
        listing: Listing,
        outcome: Result<Vec<Item>, String>,
    ) {
        let Some(instance) = self.instances.get_mut(&id) else { return };
        instance.fetches.remove(&listing);
        match outcome {
            Ok(items) => self.note_list(id, listing, items),
            Err(cause) => {
                for gathering in self.gatherings.values_mut().filter(|it| it.sources.contains(&id))
                {
                    gathering.missing.insert(instance.name.clone(), cause.clone());
                }
            }
        }
        self.finish_gatherings(now);
    }

    fn note_list(&mut self, id: InstanceId, listing: Listing, items: Vec<Item>) {
        let Some(instance) = self.instances.get_mut(&id) else { return };
        let was_unverified = instance.unverified.remove(&listing);
        if instance.catalog.lists.get(&listing).is_none_or(|old| **old != items) {
            instance.catalog.lists.insert(listing, items.into());
            self.store_catalog(id);
            if was_unverified {
                self.tell_seated(id, &listing.changed());
            }
        }
    }

    pub(super) fn store_catalog(&mut self, id: InstanceId) {
        let Some(Instance { catalog, catalog_key, key, .. }) = self.instances.get(&id) else {
            return;
        };
        let mut catalog = catalog.clone();
        if let Key::Client(_) = key {
            // These may be the client's own doing, and the next client must not see them.
            catalog.lists.remove(&Listing::Resources);
        }
        if self.catalogs.get(catalog_key) != Some(&catalog) {
            if self.catalogs.len() >= MOST_CATALOGS {
                self.catalogs.pop_first();
            }
            self.catalogs.insert(catalog_key.clone(), catalog.clone());
            self.outputs.push_back(Output::Store(catalog_key.clone(), catalog));
        }
    }

    pub(super) fn cancel_gathering(&mut self, client: ClientId, id: &Id) {
        let is_it = |it: &Gathering| it.client == client && it.request.id() == Some(id);
        if self.gatherings.extract_if(.., |_, gathering| is_it(gathering)).next().is_some() {
            self.shorten_backlog(client);
        }
    }

    /// Answers the subscriptions that still wait for lists when `request` ends them.
    pub(super) fn overtake_subscriptions(&mut self, client: ClientId, request: &Message) {
        let is_ended = |it: &Gathering| {
            (it.client, it.request.method()) == (client, resource::SUBSCRIBE)
                && resource::uri(&it.request) == resource::uri(request)
        };
        for (_, ended) in self.gatherings.extract_if(.., |_, it| is_ended(it)).collect::<Vec<_>>() {
            self.shorten_backlog(client);
            self.tell(client, ended.request.answer("{}"));
        }
    }

    pub(super) fn finish_gatherings(&mut self, now: Instant) {
        let numbers: Vec<u64> = self.gatherings.keys().copied().collect();
        numbers.into_iter().for_each(|number| self.finish_gathering(now, number));
    }

    fn finish_gathering(&mut self, now: Instant, number: u64) {
        let Some(gathering) = self.gatherings.get_mut(&number) else { return };
        while let Some(&(id, listing, until)) = gathering.awaited.last() {
            if now < until
                && self.instances.get(&id).is_some_and(|it| it.fetches.contains_key(&listing))
            {
                return self.wake_by(until);
            }
            gathering.awaited.pop();
        }
        let Some(gathering) = self.gatherings.remove(&number) else { return };
        let client = gathering.client;
        self.shorten_backlog(client);
        match Listing::of(gathering.request.method()) {
            Some(listing) => {
                let reply = self.merge(gathering, listing);
                self.tell(client, reply);
            }
            None => self.ask_addressee(now, client, gathering.request, gathering.identity, false),
        }
    }

    fn merge(
        &mut self,
        Gathering { request, sources, mut missing, .. }: Gathering,
        listing: Listing,
    ) -> Message {
        let mut merged = Vec::new();
        for id in sources {
            let Some(instance) = self.instances.get_mut(&id) else { continue };
            let late = instance.fetches.contains_key(&listing);
            if late || missing.contains_key(&instance.name) {
                instance.unverified.insert(listing);
            }
            let Some(items) = instance.catalog.lists.get(&listing) else {
                missing.extend(
                    late.then(|| (instance.name.clone(), "has not sent its list yet".into())),
                );
                continue;
            };
            missing.remove(&instance.name);
            merged.extend(visible(&instance.config, listing, items).map(|item| {
                match listing.has_names() {
                    true => raw::set(
                        &item.json,
                        &["name"],
                        &raw::quote(&[&instance.name, SEPARATOR, &item.key].concat()),
                    ),
                    false => item.json.clone(),
                }
            }));
        }
        let mut result = format!(r#"{{"{}":{}}}"#, listing.member(), array(merged.iter()));
        if !missing.is_empty() {
            result =
                raw::set(&result, &["_meta", MISSING], &serde_json::json!(missing).to_string());
        }
        request.answer(&result)
    }

    /// Tells a client that whatever `catalog` offered may have changed.
    pub(super) fn announce_lists(&mut self, client: ClientId, catalog: &Catalog) {
        for listing in [Listing::Tools, Listing::Prompts, Listing::Resources] {
            if catalog.offers(listing.capability()) == Some(true) {
                self.tell(client, listing.changed());
            }
        }
    }

    /// Tells a client that has opened of servers that came or went, and of tools shown or hidden.
    pub(super) fn announce_config(&mut self, id: ClientId) {
        let Some(client) = self.clients.get(&id).filter(|it| it.capabilities.is_some()) else {
            return;
        };
        let listings = if client.origin.server.is_some() { 1 } else { 3 };
        Listing::ALL
            .into_iter()
            .take(listings)
            .for_each(|listing| self.tell(id, listing.changed()));
    }
}
