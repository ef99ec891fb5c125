//! Plans the way back. It works entry by entry, so whatever else was edited since stays.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use sump_gateway::config::document::Document;

use super::edit::Editor;
use super::entry::{Entry, entries};
use super::plan::{Action, Change, FilePlan, Plan, outline};
use super::record::{FileRecord, Record};
use super::save::Rewrite;
use super::{own_config, share, wrap};

pub fn undo(documents: &[Document], record: &Record, config: &Path) -> anyhow::Result<Plan> {
    let mut record = record.clone();
    let mut plan = Plan::default();
    let mut servers = Servers::default();
    for document in documents {
        let path = document.path.clone();
        let Some(file) = record.files.get_mut(&record.key_of(&path)) else {
            plan.notes.push(format!("{} has not been adopted.", path.display()));
            continue;
        };
        let mut editor = Editor::new(document);
        let changes = restore(&mut editor, file, &mut servers);
        plan.files.push(FilePlan { file: path.clone(), servers: changes });
        let (before, after) = (Some(document.text.clone()), Some(editor.finish()?.text));
        plan.push(Rewrite { path, before, after, private: false });
    }
    let still_shared = record.files.values().flat_map(|file| &file.shared);
    servers.in_use.extend(still_shared.map(|shared| shared.server.clone()));
    let blocks = std::mem::take(&mut record.servers);
    let (kept, freed): (_, BTreeMap<_, _>) =
        blocks.into_iter().partition(|(name, _)| servers.in_use.contains(name));
    record.servers = kept;
    if !freed.is_empty() {
        // Where no client took a server back, sump's config may hold the only copy.
        let restored = freed.iter().filter(|(name, _)| servers.restored.contains(*name));
        let (rewrite, removed) = own_config::without(config, restored, record.made_config)
            .map_err(crate::exit::usage)?;
        let removed: HashSet<_> = removed.into_iter().collect();
        let change = |name: &String| match (removed.contains(name), servers.restored.contains(name))
        {
            (true, _) => {
                Change::new(name.clone(), Action::Remove, Some(format!("[servers.{name}]")), None)
            }
            (false, true) => Change::leave(name.clone(), "it was edited here since"),
            (false, false) => Change::leave(name.clone(), "no client has taken it back"),
        };
        plan.files
            .push(FilePlan { file: config.into(), servers: freed.keys().map(change).collect() });
        record.made_config &= rewrite.after.is_some();
        plan.push(rewrite);
    }
    plan.push(record.rewrite()?);
    Ok(plan)
}

/// Names in sump's config.
#[derive(Default)]
struct Servers {
    restored: HashSet<String>,
    in_use: HashSet<String>,
}

/// Restores the entries that `record` lists, and keeps in it only what could not be restored.
fn restore(editor: &mut Editor<'_>, record: &mut FileRecord, servers: &mut Servers) -> Vec<Change> {
    let entries = entries(editor.document);
    let FileRecord { wrapped, shared } = std::mem::take(record);
    let wrapped = Recorded::new(&wrapped, |it| &it.keys, &entries);
    let shared = Recorded::new(&shared, |it| &it.keys, &entries);
    let mut changes = Vec::new();
    for entry in &entries {
        let Ok(launch) = entry.launch() else { continue };
        let argv = &launch.argv;
        let restored = |before, after| Change::new(entry.label(), Action::Restore, before, after);
        if let Some(at) = launch.wrapped_at()
            && let Some(wrapped) = wrapped
                .of(entry, |it| it.words.get(2).is_some_and(|name| Some(&&**name) == argv.get(3)))
        {
            wrap::unwrap(editor, &launch, at, wrapped.args_was);
            changes.push(restored(outline(argv, at + 1), outline(&argv[at..], 1)));
        } else if let Some(server) = launch.connects_to()
            && let Some(shared) = shared.of(entry, |it| it.server == server)
            && shared.server == server
        {
            share::unshare(editor, &launch, shared);
            servers.restored.insert(server.into());
            changes.push(restored(outline(argv, 3), Some(format!("{} …", shared.program))));
        } else if argv.get(1) == Some(&"connect") {
            servers.in_use.extend(argv[2..].iter().map(|word| word.to_string()));
            if let Some(shared) = shared.of(entry, |_| false) {
                record.shared.push(shared.clone());
                let why = format!("it no longer runs just `sump connect {}`", shared.server);
                changes.push(Change::leave(entry.label(), why));
            }
        }
    }
    changes
}

/// Recorded edits, found again though their entries may have been renamed.
struct Recorded<'a, T> {
    by_keys: HashMap<&'a Vec<String>, &'a T>,
    /// Those whose keys lead to no entry any more.
    strays: Vec<&'a T>,
}

impl<'a, T> Recorded<'a, T> {
    fn new(edits: &'a [T], keys: impl Fn(&T) -> &Vec<String>, entries: &[Entry<'_>]) -> Self {
        let present: HashSet<_> = entries.iter().map(|entry| &entry.keys).collect();
        Self {
            by_keys: edits.iter().map(|edit| (keys(edit), edit)).collect(),
            strays: edits.iter().filter(|edit| !present.contains(keys(edit))).collect(),
        }
    }

    fn of(&self, entry: &Entry<'_>, fits: impl Fn(&T) -> bool) -> Option<&'a T> {
        let renamed = || self.strays.iter().find(|edit| fits(edit));
        self.by_keys.get(&entry.keys).or_else(renamed).copied()
    }
}
