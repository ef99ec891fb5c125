//! Reads a server's lists into its catalog, page by page, and keeps the stored copy up to date.

use std::sync::Arc;

use sump_wire::Message;

use super::finish::{Ending, finish, resume};
use super::{deliver, jobs, record};
use crate::failure::{Delivered, Failure};
use crate::router::ids::{CallId, Done, InstanceId};
use crate::router::lists::{self, Catalog, Item, Listing};
use crate::router::output::Output;
use crate::router::parts::Parts;
use crate::router::parts::calls::Stage;
use crate::router::parts::catalogs::AfterPage;
use crate::router::parts::job::{Job, JobKind};

/// Begins to read a list, unless that is under way.
pub fn begin(parts: &mut Parts, id: InstanceId, listing: Listing) {
    let Some(max_bytes) = max_bytes(parts, id) else { return };
    if parts.catalogs.get_mut(id).is_some_and(|it| it.begin_fetch(parts.now, listing, max_bytes)) {
        ask_for_page(parts, id, listing, "{}");
    }
}

/// Makes a call wait until a list has been read, or has failed.
pub fn wait_for(parts: &mut Parts, call: CallId, id: InstanceId, listing: Listing) {
    begin(parts, id, listing);
    record::begin(parts, call);
    if let Some(catalog) = parts.catalogs.get_mut(id) {
        catalog.add_waiter(listing, call);
        parts.calls.set_stage(call, Stage::AwaitsList(id, listing));
    }
}

/// A whole list may be as large as one message.
fn max_bytes(parts: &Parts, id: InstanceId) -> Option<usize> {
    parts.instances.get(id).map(|instance| instance.config.limits.max_message)
}

fn ask_for_page(parts: &mut Parts, id: InstanceId, listing: Listing, params: &str) {
    jobs::add(parts, Job::own(id, JobKind::Fetch(listing), listing.method(), params));
}

pub fn on_page(parts: &mut Parts, id: InstanceId, listing: Listing, reply: &Message) -> Done {
    let max_bytes = max_bytes(parts, id)?;
    let catalog = parts.catalogs.get_mut(id)?;
    match catalog.take_page(listing, reply, max_bytes) {
        AfterPage::Ask(params) => {
            ask_for_page(parts, id, listing, &params);
            return Some(());
        }
        AfterPage::Failed(problem) => catalog.set_problem(listing, problem),
        AfterPage::Outdated(items) => note_list(parts, id, listing, items),
        AfterPage::Whole(items) => {
            note_list(parts, id, listing, items);
            if listing == Listing::Tools {
                parts.catalogs.get_mut(id)?.mark_tools_current();
            }
        }
    }
    let waiters = parts.catalogs.get_mut(id)?.end_fetch(listing);
    for call in waiters {
        resume(parts, call);
    }
    Some(())
}

/// The job for a page has failed. If it never reached the server, then neither could the calls
/// that wait for this server alone, so they fail in the same way.
pub fn on_failure(parts: &mut Parts, id: InstanceId, listing: Listing, failure: &Failure) {
    let Some(catalog) = parts.catalogs.get_mut(id) else { return };
    catalog.set_problem(listing, failure.cause());
    let ending = Ending::from(failure.clone());
    for call in catalog.end_fetch(listing) {
        let has_server = parts.calls.get(call).is_some_and(|call| call.server.is_some());
        if has_server && failure.delivered == Delivered::No {
            finish(parts, call, ending.clone());
        } else {
            resume(parts, call);
        }
    }
}

/// Takes a whole list that the server has just given.
pub fn note_list(parts: &mut Parts, id: InstanceId, listing: Listing, items: Arc<[Item]>) {
    let Some(catalog) = parts.catalogs.get_mut(id) else { return };
    let (was_unverified, differs) =
        (catalog.mark_verified(listing), catalog.set_list(listing, items));
    if differs {
        store(parts, id);
    }
    if differs && was_unverified {
        deliver::to_attached(parts, id, &listing.changed());
    }
    if listing == Listing::Tools && (differs || was_unverified) {
        update_warnings(parts, id);
    }
}

/// Checks a server's config against the tools that one of its instances knows, and logs what is new.
pub fn update_warnings(parts: &mut Parts, id: InstanceId) -> Done {
    let (name, tools) =
        (&parts.instances.get(id)?.name, parts.catalogs.get(id)?.list(Listing::Tools)?);
    let warnings =
        lists::warnings(parts.servers.config(), &parts.servers.find(name)?.config, tools);
    let known = &mut parts.servers.record_mut(name)?.warnings;
    for warning in warnings.iter().filter(|warning| !known.contains(warning)) {
        parts.outputs.push_back(Output::Note(id, warning.clone()));
    }
    *known = warnings;
    Some(())
}

pub fn store(parts: &mut Parts, id: InstanceId) -> Done {
    let (instance, mut catalog) =
        (parts.instances.get(id)?, parts.catalogs.get(id)?.catalog().clone());
    if instance.key.is_private() {
        // These may be the client's own doing, and the next client must not see them.
        catalog.lists.remove(&Listing::Resources);
    }
    let name = instance.key.catalog_name(&instance.config);
    let opening_name = instance.key.opening_name(&instance.config);
    let introduction = catalog.introduction.clone();
    let opening = (opening_name != name)
        .then(|| (opening_name, Catalog { introduction, ..Catalog::default() }));
    for (name, catalog) in [(name, catalog)].into_iter().chain(opening) {
        if parts.catalogs.store(&name, &catalog) {
            parts.outputs.push_back(Output::Store(name, catalog));
        }
    }
    Some(())
}
