//! Plans `sump remove`.

use std::collections::HashSet;
use std::path::Path;

use sump_gateway::config::client::{Entry, user_files};
use sump_gateway::config::document::Document;
use sump_gateway::config::own_variable;
use sump_language::spelling::suggestion;

use super::client_file::ClientFile;
use super::connect_entry;
use super::own_config::OwnConfig;
use super::plan::{Action, Change, FilePlan, Plan};
use super::record::Record;
use super::settings::Settings;
use crate::exit::usage;

/// The clients come first, then sump's config, and the record last. So after a kill at any step no
/// client is left with an entry that cannot work, and another run finishes the job.
pub fn remove(
    name: &str,
    record: &Record,
    config: &Path,
    settings: &Settings,
) -> anyhow::Result<Plan> {
    let mut own = OwnConfig::load(config)?;
    let mut record = record.clone();
    let mut plan = Plan::default();
    let known = user_files(&settings.user_home, &own_variable).into_iter().map(|(_, path)| path);
    let paths: Vec<_> = known.chain(record.files.keys().cloned()).collect();
    let mut seen = HashSet::new();
    for path in paths.iter().filter(|path| path.canonicalize().is_ok_and(|real| seen.insert(real)))
    {
        match ClientFile::read(path) {
            Ok(file) => remove_from_client(name, &file, &mut record, &mut plan, settings)?,
            Err(error) => plan.notes.push(format!("{error}; so it may still name {name}")),
        }
    }
    let was_recorded = record.servers.remove(name).is_some();
    if own.has(name) {
        own.remove(name);
        plan.files.push(FilePlan { file: config.into(), servers: vec![Change::removal(name)] });
        plan.push(own.rewrite()?);
    } else if plan.rewrites.is_empty() && !was_recorded {
        let advice = suggestion(name, &own.names().collect::<Vec<_>>(), "servers");
        return Err(usage(format!("{} has no server {name}; {advice}", config.display())));
    }
    plan.push(record.rewrite()?);
    Ok(plan)
}

fn remove_from_client(
    name: &str,
    file: &ClientFile,
    record: &mut Record,
    plan: &mut Plan,
    settings: &Settings,
) -> anyhow::Result<()> {
    let edits = record.files.entry(record.key_of(file.path())).or_default();
    let connects = |entry: &Entry<'_>| {
        entry.launch().is_ok_and(|it| {
            it.runs_sump(&settings.sump)
                && it.connects_to() == Some(name)
                && !settings.is_for_another_home(&it)
        })
    };
    let mut changes = Vec::new();
    let mut edited: Option<Document> = None;
    while let Some((document, label)) = connect_entry::remove(
        edited.as_ref().unwrap_or(&file.document),
        file,
        &edits.added,
        connects,
    )? {
        let before = Some(format!("{} connect {name}", settings.sump));
        changes.push(Change::new(label, Action::Remove, before, None));
        edited = Some(document);
    }
    for entry in file.entries().iter().filter(|entry| !connects(entry)) {
        if let Ok(launch) = entry.launch()
            && launch.argv.get(1) == Some(&"connect")
            && launch.argv.contains(&name)
        {
            let why = if settings.is_for_another_home(&launch) {
                "it is for another SUMP_HOME".into()
            } else {
                format!("it runs more than `sump connect {name}`, so edit it yourself")
            };
            changes.push(Change::leave(entry.label(), why));
        }
    }
    edits.added.retain(|added| added.server != name);
    edits.shared.retain(|shared| shared.server != name);
    if let Some(edited) = edited {
        plan.push(file.rewrite_or_remove(edited.text, edits.made_file));
    }
    if !changes.is_empty() {
        plan.files.push(FilePlan { file: file.path().into(), servers: changes });
    }
    Ok(())
}
