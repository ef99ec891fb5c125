//! Plans the way back. It works entry by entry, so whatever else was edited since stays.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use sump_gateway::config::client::{Entry, entries};
use sump_gateway::config::document::Document;

use super::client_file::ClientFile;
use super::definition::Definition;
use super::edit::Editor;
use super::own_config::{OwnConfig, is_only_heading};
use super::plan::{Action, Change, FilePlan, Plan, outline};
use super::record::{Added, FileRecord, Record};
use super::settings::Settings;
use super::{connect_entry, remote, share, wrap};

/// The clients come first, then sump's config, and the record last. So after a kill at any step
/// every server still works, and another run finishes the job.
pub fn undo(
    files: &[ClientFile],
    record: &Record,
    config: &Path,
    settings: &Settings,
) -> anyhow::Result<Plan> {
    let mut record = record.clone();
    let mut plan = Plan::default();
    let mut servers = Servers::default();
    // A config that cannot be read matters only if a server is to leave it.
    let own = OwnConfig::load(config);
    for file in files {
        let path = file.path();
        let Some(edits) = record.files.get_mut(&record.key_of(path)) else {
            plan.notes.push(format!("{} has not been adopted.", path.display()));
            continue;
        };
        let mut editor = Editor::new(&file.document);
        let mut restored = restore(&mut editor, file, edits, &mut servers);
        let mut edited = editor.finish()?;
        if let Ok(own) = &own {
            note_differences(&mut restored, &edited, file, own, settings);
        }
        let mut changes: Vec<_> = restored.into_iter().map(|it| it.change).collect();
        // The newest first, so that each finds the text around it as it left it.
        let added = std::mem::take(&mut edits.added);
        for Added { server, .. } in added.iter().rev() {
            let connects = |entry: &Entry<'_>| {
                entry.name() == server
                    && entry.launch().is_ok_and(|it| it.connects_to() == Some(server))
            };
            if let Some((without, label)) = connect_entry::remove(&edited, file, &added, connects)?
            {
                edited = without;
                let before = Some(format!("{} connect {server}", settings.sump));
                changes.push(Change::new(label, Action::Remove, before, None));
            }
        }
        plan.files.push(FilePlan { file: path.into(), servers: changes });
        plan.push(file.rewrite_or_remove(edited.text, edits.made_file));
    }
    servers.in_use.extend(record.files.values().flat_map(FileRecord::servers));
    let blocks = std::mem::take(&mut record.servers);
    let (kept, freed): (_, BTreeMap<_, _>) =
        blocks.into_iter().partition(|(name, _)| servers.in_use.contains(name));
    record.servers = kept;
    if !freed.is_empty() {
        let mut own = own?;
        let changes = remove_servers(&mut own, &freed, &servers.taken_back);
        plan.files.push(FilePlan { file: config.into(), servers: changes });
        let mut rewrite = own.rewrite()?;
        rewrite.after = rewrite.after.filter(|text| !(record.made_config && is_only_heading(text)));
        record.made_config &= rewrite.after.is_some();
        plan.push(rewrite);
    }
    plan.push(record.rewrite()?);
    Ok(plan)
}

/// Removes those of the `freed` servers that lose nothing by it.
fn remove_servers(
    own: &mut OwnConfig,
    freed: &BTreeMap<String, String>,
    taken_back: &HashSet<String>,
) -> Vec<Change> {
    let mut changes = Vec::new();
    for (name, block) in freed {
        let stays =
            |why| Change::leave(name.clone(), format!("{why}. To drop it: sump remove {name}"));
        if !own.has(name) {
            continue;
        } else if !taken_back.contains(name) {
            // sump's config may hold the only copy.
            changes.push(stays("no client has taken it back"));
        } else if own.is_unedited(name, block) {
            own.replace_block(name, block, "");
            changes.push(Change::removal(name));
        } else {
            changes.push(stays("it was edited here since"));
        }
    }
    changes
}

/// Names in sump's config.
#[derive(Default)]
struct Servers {
    /// Those for which a client has its own command or address again.
    taken_back: HashSet<String>,
    in_use: HashSet<String>,
}

struct Restored {
    change: Change,
    /// The entry's keys and its server in sump's config, if it was shared.
    shared: Option<(Vec<String>, String)>,
}

/// Restores the entries that `record` lists, and keeps in it only what could not be restored.
fn restore(
    editor: &mut Editor<'_>,
    file: &ClientFile,
    record: &mut FileRecord,
    servers: &mut Servers,
) -> Vec<Restored> {
    let entries = file.entries();
    let wrapped = std::mem::take(&mut record.wrapped);
    let shared = std::mem::take(&mut record.shared);
    let wrapped = Recorded::new(&wrapped, |it| &it.keys, &entries);
    let shared = Recorded::new(&shared, |it| &it.keys, &entries);
    let mut restored = Vec::new();
    for entry in &entries {
        let launch = entry.launch().ok();
        let connects = launch.as_ref().is_some_and(|it| it.argv.get(1) == Some(&"connect"));
        // The entry was added anew, or a run was killed before or after it was changed.
        if !connects && (launch.is_some() || entry.url().is_some()) {
            servers.taken_back.extend(shared.of(entry, |_| false).map(|it| it.server.clone()));
        }
        let Some(launch) = launch else { continue };
        let argv = &launch.argv;
        let change = |before, after| Change::new(entry.label(), Action::Restore, before, after);
        if let Some(at) = launch.wrapped_at()
            && let Some(wrapped) = wrapped
                .of(entry, |it| it.words.get(2).is_some_and(|name| Some(&&**name) == argv.get(3)))
        {
            wrap::unwrap(editor, &launch, at, wrapped.args_was);
            let change = change(outline(argv, at + 1), outline(&argv[at..], 1));
            restored.push(Restored { change, shared: None });
        } else if let Some(server) = launch.connects_to()
            && let Some(shared) = shared.of(entry, |it| it.server == server)
            && shared.server == server
        {
            let after = if shared.remote {
                remote::unshare(editor, &launch, shared);
                shared.program.clone()
            } else {
                share::unshare(editor, &launch, shared);
                format!("{} …", shared.program)
            };
            servers.taken_back.insert(server.into());
            let change = change(outline(argv, 3), Some(after));
            restored.push(Restored { change, shared: Some((entry.keys.clone(), server.into())) });
        } else if connects && !record.added.iter().any(|added| added.server == entry.name()) {
            servers.in_use.extend(argv[2..].iter().map(|word| word.to_string()));
            if let Some(shared) = shared.of(entry, |_| false) {
                record.shared.push(shared.clone());
                let why = format!("it no longer runs just `sump connect {}`", shared.server);
                restored.push(Restored { change: Change::leave(entry.label(), why), shared: None });
            }
        }
    }
    restored
}

/// Says of each entry which of its values the user has changed in sump's config since it moved.
fn note_differences(
    restored: &mut [Restored],
    edited: &Document,
    file: &ClientFile,
    own: &OwnConfig,
    settings: &Settings,
) {
    let editor = Editor::new(edited);
    let entries = entries(edited, &file.context);
    let entries: HashMap<_, _> = entries.iter().map(|entry| (&entry.keys, entry)).collect();
    for Restored { change, shared } in restored {
        let Some((keys, server)) = shared else { continue };
        let Some(entry) = entries.get(keys) else { continue };
        let definition = match entry.launch() {
            Ok(launch) => Definition::of_command(&editor, entry, &launch, &launch.argv, settings),
            Err(_) => Definition::of_remote(&editor, entry),
        };
        let keys = definition.map(|it| own.differences(server, &it)).unwrap_or_default();
        if !keys.is_empty() {
            change.reason = Some(format!(
                "it gets its earlier values back, and {server} in sump's config differs in: {}",
                keys.join(", ")
            ));
        }
    }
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
