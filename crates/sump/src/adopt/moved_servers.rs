//! Gives each server that `adopt --share` moves its name and its table in sump's config.

use std::collections::{BTreeMap, HashMap, HashSet};

use sump_client::Limits;
use sump_gateway::config::client::Entry;
use sump_gateway::config::{Scope, Transport, make_valid_name};

use super::definition::{Definition, Target};
use super::own_config::{OwnConfig, limit_lines};
use super::plan::{Action, Change};

/// Long enough for a break from work, after which a closed project's servers should be gone.
const IDLE_TIMEOUT: &str = "30m";

/// A server in sump's config that an identical entry can use too.
struct Known {
    name: String,
    path: Option<String>,
    limits: Limits,
}

/// The copy in sump's config of an entry that has since been removed and added again.
pub struct Outdated {
    pub server: String,
    /// The variables or headers that came from the earlier entry.
    pub values: HashSet<String>,
}

pub enum Placement {
    New,
    Replaced,
    Merged,
}

pub struct MovedServers {
    pub config: OwnConfig,
    /// The text that each server was given. It tells whether the user has edited it since.
    pub blocks: BTreeMap<String, String>,
    /// What happens in sump's config.
    pub changes: Vec<Change>,
    defaults: Limits,
    /// Every name in lower case.
    names: HashSet<String>,
    /// By their definition without `PATH`.
    known: HashMap<Definition, Vec<Known>>,
    /// The names that entries were given in this run.
    given: HashSet<String>,
}

impl MovedServers {
    pub fn new(config: OwnConfig, blocks: BTreeMap<String, String>) -> anyhow::Result<Self> {
        let meaning = config.meaning()?;
        let mut known: HashMap<Definition, Vec<Known>> = HashMap::new();
        for server in meaning.servers {
            if server.scope != Scope::Directory || server.allow.is_some() || !server.deny.is_empty()
            {
                continue;
            }
            let (target, mut values) = match server.transport {
                Transport::Command { program, args, env, cwd: None } => {
                    (Target::Command([vec![program], args].concat()), env)
                }
                Transport::Command { .. } => continue,
                Transport::Url { url, headers } => (Target::Url(url), headers),
            };
            let path = values.remove("PATH");
            let server = Known { name: server.name, path, limits: server.limits };
            known.entry(Definition { target, values }).or_default().push(server);
        }
        let names = config.names().map(str::to_ascii_lowercase).collect();
        let (defaults, given) = (meaning.defaults, HashSet::new());
        Ok(Self { config, blocks, changes: vec![], defaults, names, known, given })
    }

    /// The name under which the daemon runs this entry's server. A command without a `PATH` of its
    /// own gets `search_path`. `shown` is the part of the entry that may be printed.
    pub fn place(
        &mut self,
        entry: &Entry<'_>,
        mut definition: Definition,
        outdated: Option<&Outdated>,
        search_path: &str,
        shown: Option<String>,
    ) -> (String, Placement) {
        let mut identity = definition.clone();
        let own_path = identity.values.remove("PATH");
        let same = self.known.get(&identity).into_iter().flatten().find(|known| {
            own_path.as_ref().is_none_or(|path| known.path.as_ref() == Some(path))
                && entry.longer_timeouts(&known.limits).is_empty()
        });
        if let Some(same) = same {
            self.given.insert(same.name.clone());
            return (same.name.clone(), Placement::Merged);
        }

        if let Target::Command(_) = definition.target {
            definition.values.entry("PATH".into()).or_insert_with(|| search_path.into());
        }
        let mut limits = self.defaults.clone();
        let mut settings =
            vec!["scope = \"directory\"".into(), format!("idle_timeout = \"{IDLE_TIMEOUT}\"")];
        settings.extend(limit_lines(entry.longer_timeouts(&self.defaults), &mut limits));
        let outdated = outdated.filter(|it| !self.given.contains(&it.server));
        let (name, placement, action) = match outdated {
            Some(outdated) if self.replace(outdated, &definition, &settings) => {
                (outdated.server.clone(), Placement::Replaced, Action::Replace)
            }
            _ => {
                let name = self.free_name(entry.name());
                let block = self.config.block(&name, &definition, &settings);
                self.config.append(&block);
                self.blocks.insert(name.clone(), block);
                (name, Placement::New, Action::Add)
            }
        };
        // A server that the user has edited may hide tools, so no other entry is merged with it.
        if matches!(placement, Placement::New) || !self.is_edited(&name, &definition, &settings) {
            let path = definition.values.get("PATH").cloned();
            self.known.entry(identity).or_default().push(Known {
                name: name.clone(),
                path,
                limits,
            });
        }
        self.given.insert(name.clone());
        self.changes.push(Change::new(name.clone(), action, None, shown));
        (name, placement)
    }

    fn is_edited(&self, name: &str, definition: &Definition, settings: &[String]) -> bool {
        self.blocks.get(name) != Some(&self.config.block(name, definition, settings))
    }

    /// Says whether it could. It cannot for a server that the user wrote, or has rewritten whole.
    fn replace(
        &mut self,
        outdated: &Outdated,
        definition: &Definition,
        settings: &[String],
    ) -> bool {
        let name = &outdated.server;
        let Some(block) = self.blocks.get_mut(name) else { return false };
        if self.config.is_unedited(name, block) {
            let new = self.config.block(name, definition, settings);
            self.config.replace_block(name, block, &new);
            *block = new;
        } else if self.config.can_redefine(name, definition) {
            self.config.redefine(name, definition.clone(), outdated.values.clone());
        } else {
            return false;
        }
        self.known.values_mut().for_each(|alike| alike.retain(|known| known.name != *name));
        true
    }

    /// Removes an outdated copy that no entry has taken over, unless the user has edited it.
    pub fn remove_if_unused(&mut self, name: &str) {
        let Some(block) = self.blocks.get(name).filter(|_| !self.given.contains(name)) else {
            return;
        };
        if self.config.is_unedited(name, block) {
            self.config.replace_block(name, block, "");
            self.blocks.remove(name);
            self.changes.push(Change::removal(name));
        }
    }

    fn free_name(&mut self, wanted: &str) -> String {
        let stem = make_valid_name(wanted);
        let mut name = stem.clone();
        let mut number = 1;
        while !self.names.insert(name.to_ascii_lowercase()) {
            number += 1;
            name = format!("{}-{number}", &stem[..stem.len().min(56)]);
        }
        name
    }
}
