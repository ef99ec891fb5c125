//! Plans an adoption.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use sump_gateway::config::document::{Document, Node};

use super::edit::{Editor, quote};
use super::entry::{Entry, Launch, entries};
use super::own_config::OwnConfig;
use super::plan::{Action, Change, FilePlan, Plan, outline};
use super::record::{FileRecord, Record};
use super::save::Rewrite;
use super::{share, wrap};
use crate::exit::usage;

pub struct Settings {
    /// The absolute path of this program.
    pub sump: String,
    /// The `PATH` that the user has now.
    pub path: String,
    /// The variable without which `sump connect` would look for the config elsewhere.
    pub finds_config: Option<(&'static str, String)>,
    /// sump's config, if servers are to move into it.
    pub share_into: Option<PathBuf>,
}

pub fn adopt(documents: &[Document], record: &Record, settings: &Settings) -> anyhow::Result<Plan> {
    let config = settings.share_into.as_deref().map(OwnConfig::load).transpose().map_err(usage)?;
    let mut planner = Planner { settings, record: record.clone(), config, added: vec![] };
    let mut plan = Plan::default();
    for document in documents {
        let (servers, edited) = planner.file(document)?;
        let (path, before) = (document.path.clone(), Some(document.text.clone()));
        plan.files.push(FilePlan { file: path.clone(), servers });
        plan.push(Rewrite { path, before, after: Some(edited.text), private: false });
    }
    if plan.rewrites.is_empty() {
        return Ok(plan);
    }
    // First the way back, then the servers' new place, and only then the clients.
    let clients = std::mem::take(&mut plan.rewrites);
    let Planner { mut record, config, added, .. } = planner;
    let config = config.filter(|_| !added.is_empty());
    record.made_config |= config.as_ref().is_some_and(|config| !config.exists());
    plan.push(record.rewrite()?);
    if let Some(config) = config {
        if config.others_can_read() {
            let file = config.path.display();
            plan.notes
                .push(format!("{file} takes in secrets, so only you will be able to read it."));
        }
        plan.files.push(FilePlan { file: config.path.clone(), servers: added });
        plan.push(
            config.rewrite().map_err(|e| usage(format!("the servers cannot be added: {e}")))?,
        );
    }
    plan.rewrites.extend(clients);
    Ok(plan)
}

/// By each entry's keys: the wrapped command line that it had, or why it keeps it.
type EarlierWraps = HashMap<Vec<String>, Result<Option<String>, String>>;

struct Planner<'a> {
    settings: &'a Settings,
    record: Record,
    config: Option<OwnConfig>,
    /// The servers that are new to sump's config.
    added: Vec<Change>,
}

impl Planner<'_> {
    fn file(&mut self, original: &Document) -> anyhow::Result<(Vec<Change>, Document)> {
        let key = self.record.key_of(&original.path);
        let mut earlier = self.record.files.remove(&key).unwrap_or_default();
        let (document, mut wraps) = self.unwrap_movable(original, &earlier)?;

        let mut editor = Editor::new(&document);
        let mut new = FileRecord::default();
        let mut changes = Vec::new();
        for entry in entries(&document) {
            let mut change = match entry.launch() {
                Ok(launch) => self.entry(&mut editor, &entry, &launch, &mut new),
                Err(reason) => Change::leave(entry.label(), reason),
            };
            match wraps.remove(&entry.keys) {
                Some(Ok(line)) => change.before = line,
                Some(Err(why)) if change.action == Action::Leave => {
                    change.reason = Some(format!("it stays wrapped, since {why}"));
                }
                _ => {}
            }
            changes.push(change);
        }
        let keys: HashSet<_> = new.wrapped.iter().map(|wrapped| &wrapped.keys).collect();
        earlier.wrapped.retain(|wrapped| !keys.contains(&wrapped.keys));
        let keys: HashSet<_> = new.shared.iter().map(|shared| &shared.keys).collect();
        earlier.shared.retain(|shared| !keys.contains(&shared.keys));
        earlier.wrapped.extend(new.wrapped);
        earlier.shared.extend(new.shared);
        self.record.files.insert(key, earlier);
        Ok((changes, editor.finish()?))
    }

    /// Takes back an earlier run's `sump wrap` from each server that is now to be shared.
    fn unwrap_movable(
        &self,
        document: &Document,
        earlier: &FileRecord,
    ) -> anyhow::Result<(Document, EarlierWraps)> {
        let earlier: HashMap<_, _> = earlier.wrapped.iter().map(|it| (&it.keys, it)).collect();
        let mut editor = Editor::new(document);
        let mut wraps = HashMap::new();
        for entry in entries(document).iter().filter(|_| self.config.is_some()) {
            let (Some(wrapped), Ok(launch)) = (earlier.get(&entry.keys), entry.launch()) else {
                continue;
            };
            let Some(at) = launch.wrapped_at() else { continue };
            let outcome = if launch.argv[1..at] != wrapped.words {
                Err("you have changed its flags".into())
            } else if let Some(why) = obstacle(entry, launch.argv[at]) {
                Err(why.into())
            } else {
                let movable =
                    share::movable(&editor, entry, &launch, &launch.argv[at..], self.settings);
                movable.map(|_| outline(&launch.argv, at + 1))
            };
            if outcome.is_ok() {
                wrap::unwrap(&mut editor, &launch, at, wrapped.args_was);
            }
            wraps.insert(entry.keys.clone(), outcome);
        }
        Ok((editor.finish()?, wraps))
    }

    fn entry(
        &mut self,
        editor: &mut Editor<'_>,
        entry: &Entry<'_>,
        launch: &Launch<'_>,
        record: &mut FileRecord,
    ) -> Change {
        let Settings { sump, path, .. } = self.settings;
        let (name, before) = (entry.label(), outline(&launch.argv, 1));
        if launch.runs_sump(sump) {
            let old = Path::new(launch.argv[0]);
            if old.is_relative() || old.exists() {
                return Change::leave(name, "it already runs sump");
            }
            editor.replace(launch.words[0].span.clone(), quote(sump));
            let change = Change::new(name, Action::Repoint, before, Some(format!("{sump} …")));
            return Change { reason: Some("sump has moved".into()), ..change };
        }
        if let Some(reason) = obstacle(entry, launch.argv[0]) {
            return Change::leave(name, reason);
        }
        let mut reason = None;
        if let Some(config) = &mut self.config {
            match share::movable(editor, entry, launch, &launch.argv, self.settings) {
                Ok(movable) => {
                    let (server, block) = config.add(entry, &movable, path);
                    record.shared.push(share::share(editor, entry, launch, &server, self.settings));
                    let after = Some(format!("{sump} connect {server}"));
                    let change = Change::new(name, Action::Share, before.clone(), after);
                    let Some(block) = block else {
                        return Change {
                            reason: Some(format!("merged with the identical {server}")),
                            ..change
                        };
                    };
                    self.record.servers.insert(server.clone(), block);
                    self.added.push(Change::new(server, Action::Add, None, before));
                    return change;
                }
                Err(why) => reason = Some(format!("wrapped in place, since {why}")),
            }
        }
        let wrapped = wrap::wrap(editor, entry, launch, sump);
        let after =
            before.as_ref().map(|line| format!("{sump} {} {line}", wrapped.words.join(" ")));
        record.wrapped.push(wrapped);
        Change { reason, ..Change::new(name, Action::Wrap, before, after) }
    }
}

/// Why sump could not start this server, though its client may.
fn obstacle(entry: &Entry<'_>, program: &str) -> Option<&'static str> {
    let is_a_line = program.split_once(char::is_whitespace).is_some_and(|(first, _)| {
        let may_be_a_path = first.contains('/') && share::names_a_variable(first);
        !may_be_a_path && !Path::new(program).is_file()
    });
    if program.trim() != program {
        Some("its `command` has spaces around it")
    } else if is_a_line {
        Some("its `command` holds spaces and names no file; move any arguments to `args`")
    } else if program.starts_with('~') {
        Some("only the client expands the `~` in its `command`; write the full path")
    } else if entry.node.get("remote").and_then(Node::flag) == Some(true) {
        Some("it runs on another machine")
    } else {
        None
    }
}
