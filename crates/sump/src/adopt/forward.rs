//! Plans an adoption.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;

use sump_gateway::config::client::{Client, Entry, Launch, entries};
use sump_gateway::config::document::Document;

use super::client_file::ClientFile;
use super::definition::{Definition, can_be_found, names_a_variable};
use super::edit::{Editor, quote};
use super::moved_servers::{MovedServers, Outdated, Placement};
use super::own_config::OwnConfig;
use super::plan::{Action, Change, FilePlan, Plan, outline};
use super::record::{FileRecord, Record, Shared};
use super::settings::Settings;
use super::{remote, share, wrap};

/// The `PATH` of a program that was started from the desktop, where no shell has set it up.
const DESKTOP_PATH: &str = "/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";

const SERVER_COMMAND_NOTE: &str = "Claude Code's `serverCommand` rules match an exact command \
    line, and these servers' lines now start with sump. If you have such rules, update them: an \
    allow rule would now block its server, and a deny rule would let it run.";

/// Which servers move into sump's config.
#[derive(Clone, Copy, PartialEq)]
pub enum Sharing {
    None,
    Commands,
    CommandsAndRemote,
}

pub fn adopt(
    files: &[ClientFile],
    record: &Record,
    config: &Path,
    sharing: Sharing,
    settings: &Settings,
) -> anyhow::Result<Plan> {
    let mut record = record.clone();
    let moved = match sharing {
        Sharing::None => None,
        _ => Some(MovedServers::new(OwnConfig::load(config)?, record.servers.clone())?),
    };
    let in_use = record.servers_in_use(files);
    let (unused, notes) = (BTreeSet::new(), BTreeSet::new());
    let mut planner = Planner { settings, sharing, moved, in_use, unused, notes };
    let mut plan = Plan::default();
    for file in files {
        let key = record.key_of(file.path());
        let (servers, edited) = planner.file(file, record.files.entry(key).or_default())?;
        plan.files.push(FilePlan { file: file.path().into(), servers });
        plan.push(file.rewrite(edited.text));
    }
    if plan.rewrites.is_empty() {
        return Ok(plan);
    }
    plan.notes.extend(planner.notes);
    let mut own = None;
    if let Some(mut moved) = planner.moved {
        planner.unused.iter().for_each(|name| moved.remove_if_unused(name));
        record.servers = moved.blocks;
        if !moved.changes.is_empty() {
            record.made_config |= !moved.config.exists();
            plan.notes.extend(moved.config.privacy_note());
            plan.files.push(FilePlan { file: config.into(), servers: moved.changes });
            own = Some(moved.config.rewrite()?);
        }
    }
    // First the way back, then the servers' new place, and only then the clients.
    let clients = std::mem::take(&mut plan.rewrites);
    plan.push(record.rewrite()?);
    plan.rewrites.extend(own.into_iter().chain(clients));
    Ok(plan)
}

/// By each entry's keys: the wrapped command line that it had, or why it keeps it.
type EarlierWraps = HashMap<Vec<String>, Result<Option<String>, String>>;

struct Planner<'a> {
    settings: &'a Settings,
    sharing: Sharing,
    moved: Option<MovedServers>,
    /// The servers of sump's config that some client still connects to.
    in_use: HashSet<String>,
    /// Those whose entries have been removed and added again.
    unused: BTreeSet<String>,
    notes: BTreeSet<String>,
}

impl Planner<'_> {
    fn file(
        &mut self,
        file: &ClientFile,
        record: &mut FileRecord,
    ) -> anyhow::Result<(Vec<Change>, Document)> {
        let (document, mut wraps) = self.unwrap_movable(file, record)?;
        let earlier: HashMap<_, _> = record.shared.iter().map(|it| (&it.keys, it)).collect();
        let mut editor = Editor::new(&document);
        let mut new = FileRecord::default();
        let mut changes = Vec::new();
        for entry in entries(&document, &file.context) {
            let outdated = earlier.get(&entry.keys).and_then(|shared| self.outdated(shared));
            let outdated = outdated.as_ref();
            let mut change = match entry.launch() {
                Ok(launch) => self.command(&mut editor, &entry, &launch, outdated, &mut new),
                Err(_) if entry.url().is_some() && self.sharing == Sharing::CommandsAndRemote => {
                    let moved = self.remote(&mut editor, &entry, outdated, &mut new);
                    moved.unwrap_or_else(|reason| Change::leave(entry.label(), reason))
                }
                Err(reason) => Change::leave(entry.label(), reason),
            };
            match wraps.remove(&entry.keys) {
                Some(Ok(line)) => change.before = line,
                Some(Err(why)) if change.action == Action::Leave => {
                    change.reason = Some(format!("it stays wrapped, since {why}"));
                }
                _ => {}
            }
            if entry.client == Client::ClaudeCode && change.action != Action::Leave {
                self.notes.insert(SERVER_COMMAND_NOTE.into());
            }
            changes.push(change);
        }
        self.notes.extend(file.context.problems.iter().cloned());
        record.update(new);
        Ok((changes, editor.finish()?))
    }

    /// The server that an entry was moved to earlier, if no client connects to it any more.
    fn outdated(&mut self, shared: &Shared) -> Option<Outdated> {
        if self.in_use.contains(&shared.server) {
            return None;
        }
        self.unused.insert(shared.server.clone());
        let values = shared.env.iter().map(|(name, _)| name.clone()).collect();
        Some(Outdated { server: shared.server.clone(), values })
    }

    /// Takes back an earlier run's `sump wrap` from each server that is now to be shared.
    fn unwrap_movable(
        &self,
        file: &ClientFile,
        earlier: &FileRecord,
    ) -> anyhow::Result<(Document, EarlierWraps)> {
        let earlier: HashMap<_, _> = earlier.wrapped.iter().map(|it| (&it.keys, it)).collect();
        let mut editor = Editor::new(&file.document);
        let mut wraps = HashMap::new();
        for entry in file.entries().iter().filter(|_| self.moved.is_some()) {
            let (Some(wrapped), Ok(launch)) = (earlier.get(&entry.keys), entry.launch()) else {
                continue;
            };
            let Some(at) = launch.wrapped_at() else { continue };
            let outcome = if launch.argv[1..at] != wrapped.words {
                Err("you have changed its flags".into())
            } else if let Some(why) = obstacle(entry, launch.argv[at]) {
                Err(why.into())
            } else {
                Definition::of_command(&editor, entry, &launch, &launch.argv[at..], self.settings)
                    .map(|_| outline(&launch.argv, at + 1))
            };
            if outcome.is_ok() {
                wrap::unwrap(&mut editor, &launch, at, wrapped.args_was);
            }
            wraps.insert(entry.keys.clone(), outcome);
        }
        Ok((editor.finish()?, wraps))
    }

    fn command(
        &mut self,
        editor: &mut Editor<'_>,
        entry: &Entry<'_>,
        launch: &Launch<'_>,
        outdated: Option<&Outdated>,
        record: &mut FileRecord,
    ) -> Change {
        let Settings { sump, path, .. } = self.settings;
        let (name, before) = (entry.label(), outline(&launch.argv, 1));
        if launch.runs_sump(sump) {
            let old = Path::new(launch.argv[0]);
            if old.is_relative() || old.exists() || entry.runs_elsewhere() {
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
        if let Some(moved) = &mut self.moved {
            match Definition::of_command(editor, entry, launch, &launch.argv, self.settings) {
                Ok(definition) => {
                    let (server, placement) =
                        moved.place(entry, definition, outdated, path, before.clone());
                    record.shared.push(share::share(editor, entry, launch, &server, self.settings));
                    return self.shared(entry, before, &server, placement);
                }
                Err(why) => reason = Some(format!("wrapped in place, since {why}")),
            }
        }
        self.warn_of_short_path(entry, launch);
        let wrapped = wrap::wrap(editor, entry, launch, sump);
        let after =
            before.as_ref().map(|line| format!("{sump} {} {line}", wrapped.words.join(" ")));
        record.wrapped.push(wrapped);
        Change { reason, ..Change::new(name, Action::Wrap, before, after) }
    }

    fn remote(
        &mut self,
        editor: &mut Editor<'_>,
        entry: &Entry<'_>,
        outdated: Option<&Outdated>,
        record: &mut FileRecord,
    ) -> Result<Change, String> {
        let definition = Definition::of_remote(editor, entry)?;
        let remote = remote::RemoteEntry::new(editor, entry)?;
        let moved = self.moved.as_mut().ok_or("it is a remote server")?;
        let before = Some(remote.outline());
        let (server, placement) = moved.place(entry, definition, outdated, "", before.clone());
        record.shared.push(remote.share(editor, &server, self.settings));
        let note = "A client's login does not move with a remote server. If one needs a login, \
                    run: sump login SERVER";
        self.notes.insert(note.into());
        Ok(self.shared(entry, before, &server, placement))
    }

    fn shared(
        &self,
        entry: &Entry<'_>,
        before: Option<String>,
        server: &str,
        placement: Placement,
    ) -> Change {
        let reason = match placement {
            Placement::New => None,
            Placement::Replaced => Some(format!("it replaces its earlier copy, {server}")),
            Placement::Merged => Some(format!("merged with the identical {server}")),
        };
        let after = Some(format!("{} connect {server}", self.settings.sump));
        Change { reason, ..Change::new(entry.label(), Action::Share, before, after) }
    }

    /// The editors read the `PATH` of the user's shell, and Claude Desktop may not.
    fn warn_of_short_path(&mut self, entry: &Entry<'_>, launch: &Launch<'_>) {
        let program = launch.argv[0];
        let has_own_path = launch.table.get("env").is_some_and(|env| env.get("PATH").is_some());
        if entry.client == Client::ClaudeDesktop
            && !has_own_path
            && !can_be_found(program, DESKTOP_PATH)
        {
            self.notes.insert(format!(
                "A desktop app's PATH is shorter than your shell's, and may not find {program}. \
                 If its server does not start, write its full path, or use: sump adopt --share"
            ));
        }
    }
}

/// Why sump could not start this server, though its client may.
fn obstacle(entry: &Entry<'_>, program: &str) -> Option<&'static str> {
    let is_a_line = program.split_once(char::is_whitespace).is_some_and(|(first, _)| {
        let may_be_a_path = first.contains('/') && names_a_variable(first);
        !may_be_a_path && !Path::new(program).is_file()
    });
    // VS Code also expands it in an argument, where wrapping puts the command.
    let is_still_expanded = entry.client == Client::VsCode && program.starts_with("~/");
    if entry.runs_elsewhere() {
        Some("it runs on another machine")
    } else if program.trim() != program {
        Some("its `command` has spaces around it")
    } else if is_a_line {
        Some("its `command` holds spaces and names no file; move any arguments to `args`")
    } else if program.starts_with('~') && !is_still_expanded {
        Some("only the client expands the `~` in its `command`; write the full path")
    } else {
        None
    }
}
