//! Plans `sump add`.

use std::path::Path;

use sump_gateway::config::client::{Client, user_files};
use sump_gateway::config::own_variable;

use super::client_file::ClientFile;
use super::connect_entry;
use super::definition::Definition;
use super::own_config::{OwnConfig, literal_value};
use super::plan::{Action, Change, FilePlan, Plan};
use super::record::{Added, Record};
use super::settings::Settings;
use crate::exit::usage;

pub struct NewServer {
    pub definition: Definition,
    /// The folder that its relative paths start from, if it has any.
    pub cwd: Option<String>,
    pub scope: Option<String>,
}

/// Without `new`, it only gives `clients` a server that the config has already.
pub fn add(
    name: &str,
    new: Option<&NewServer>,
    clients: &[Client],
    record: &Record,
    config: &Path,
    settings: &Settings,
) -> anyhow::Result<Plan> {
    let mut own = OwnConfig::load(config)?;
    let mut plan = Plan::default();
    let same_name = own.names().find(|other| other.eq_ignore_ascii_case(name));
    match (new, same_name) {
        (Some(_), Some(other)) => {
            let advice = format!("choose another name, or first run: sump remove {other}");
            return Err(usage(format!("{} already has {other}; {advice}", config.display())));
        }
        (Some(new), None) => {
            let values = [("cwd", &new.cwd), ("scope", &new.scope)].into_iter();
            let lines = values.filter_map(|(key, value)| {
                Some(format!("{key} = {}", literal_value(value.as_ref()?)))
            });
            own.append(&own.block(name, &new.definition, &lines.collect::<Vec<_>>()));
            plan.notes.extend(own.privacy_note());
            let change =
                Change::new(name.into(), Action::Add, None, Some(format!("[servers.{name}]")));
            plan.files.push(FilePlan { file: config.into(), servers: vec![change] });
        }
        (None, _) if own.has(name) => {}
        (None, _) => return Err(usage(format!("give the URL of {name}, or its command after --"))),
    }
    let mut record = record.clone();
    let mut edits = Plan::default();
    for client in clients {
        add_to_client(name, *client, &mut record, &mut edits, settings)?;
    }
    plan.notes.extend(settings.warning().filter(|_| !clients.is_empty()));
    plan.files.extend(edits.files);
    // The server comes before the entries that need it, and the way back before what it undoes.
    if new.is_some() {
        plan.push(own.rewrite()?);
    }
    plan.push(record.rewrite()?);
    plan.rewrites.extend(edits.rewrites);
    Ok(plan)
}

fn add_to_client(
    name: &str,
    client: Client,
    record: &mut Record,
    plan: &mut Plan,
    settings: &Settings,
) -> anyhow::Result<()> {
    let mut paths = user_files(&settings.user_home, &own_variable);
    paths.retain(|(owner, _)| *owner == client);
    let Some((_, path)) = paths.iter().find(|(_, path)| path.exists()).or(paths.first()) else {
        return Ok(());
    };
    let file = ClientFile::read_or_empty(path).map_err(usage)?;
    let keys = [client.servers_key(), name];
    let change = if let Some(entry) = file.entries().iter().find(|entry| entry.keys == keys) {
        if !entry.launch().is_ok_and(|launch| launch.connects_to() == Some(name)) {
            let advice = "choose another name, or move that one with: sump adopt --share";
            return Err(usage(format!("{} already has {name}; {advice}", path.display())));
        }
        if entry.launch().is_ok_and(|launch| settings.is_for_another_home(&launch)) {
            let problem = format!("{} has {name} for another SUMP_HOME", path.display());
            return Err(usage(format!("{problem}; choose another name")));
        }
        Change::leave(name.into(), "it is there already")
    } else {
        let (edited, text) = connect_entry::insert(&file.document, client, name, settings)?;
        plan.push(file.rewrite(edited.text));
        let edits = record.files.entry(record.key_of(path)).or_default();
        edits.made_file |= !file.exists;
        edits.added.retain(|added| added.server != name);
        edits.added.push(Added { server: name.into(), text });
        Change::new(
            name.into(),
            Action::Add,
            None,
            Some(format!("{} connect {name}", settings.sump)),
        )
    };
    plan.files.push(FilePlan { file: path.clone(), servers: vec![change] });
    Ok(())
}
