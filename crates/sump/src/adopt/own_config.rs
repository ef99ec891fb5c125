//! Adds servers to sump's own config, changes them and takes them out. The rest of the file stays
//! as the user wrote it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use sump_client::Limits;
use sump_gateway::config::document::{Document, Member, Node, Syntax};
use sump_gateway::config::{Config, ConfigError, VERSION, literal};

use super::definition::{Definition, Target};
use super::edit::{Editor, line_end_of, pair, quote};
use super::save::{Rewrite, read_if_present};
use crate::exit::usage;

pub struct OwnConfig {
    /// Only the heading, if the file does not exist.
    document: Document,
    exists: bool,
    /// Each server's index among the members of `servers`.
    indexes: HashMap<String, usize>,
    appended: String,
    edits: Vec<Edit>,
}

enum Edit {
    Replace(Range<usize>, String),
    Remove { server: String },
    Redefine { server: String, definition: Definition, dropped: HashSet<String> },
}

fn heading() -> String {
    format!("version = {VERSION}\n")
}

/// The daemon's variables may differ from ours, so one that is missing gets a value that any key
/// accepts.
fn meaning(document: &Document) -> Result<Config, ConfigError> {
    sump_gateway::config::from_document(document, &|name| {
        Some(std::env::var(name).unwrap_or_else(|_| format!("http://{name}")))
    })
}

/// A string as sump's config must spell it so that nothing in it is expanded.
pub fn literal_value(text: &str) -> String {
    quote(&literal(text))
}

impl OwnConfig {
    pub fn load(path: &Path) -> anyhow::Result<Self> {
        let text = read_if_present(path).map_err(usage)?;
        let exists = text.is_some();
        let document = Document::parse(path, text.unwrap_or_else(heading)).map_err(usage)?;
        let servers = document.root.get("servers").map_or(&[][..], Node::members).iter();
        let indexes = servers.enumerate().map(|(index, it)| (it.key.clone(), index)).collect();
        Ok(Self { document, exists, indexes, appended: String::new(), edits: vec![] })
    }

    pub fn path(&self) -> &Path {
        &self.document.path
    }

    pub fn exists(&self) -> bool {
        self.exists
    }

    /// What the file meant when it was loaded.
    pub fn meaning(&self) -> anyhow::Result<Config> {
        meaning(&self.document).map_err(usage)
    }

    /// What to tell the user before secrets go into a file that others could read so far.
    pub fn privacy_note(&self) -> Option<String> {
        let others_can_read = self.path().metadata().is_ok_and(|file| file.mode() & 0o077 != 0);
        let file = self.path().display();
        others_can_read
            .then(|| format!("{file} takes in secrets, so only you will be able to read it."))
    }

    /// The servers that the file had when it was loaded, those that are switched off included.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        let servers = self.document.root.get("servers").map_or(&[][..], Node::members);
        servers.iter().map(|server| server.key.as_str())
    }

    fn server(&self, name: &str) -> Option<&Member> {
        self.document.root.get("servers")?.members().get(*self.indexes.get(name)?)
    }

    pub fn has(&self, name: &str) -> bool {
        self.indexes.contains_key(name)
    }

    /// A server's table as text, with the blank line before it. `settings` are whole lines.
    pub fn block(&self, name: &str, definition: &Definition, settings: &[String]) -> String {
        let lines = [format!("[servers.{name}]")].into_iter().chain(target_lines(definition));
        let lines = lines.chain(settings.iter().cloned()).chain(value_lines(definition));
        let line_end = line_end_of(&self.document.text);
        format!("{line_end}{}{line_end}", lines.collect::<Vec<_>>().join(line_end))
    }

    pub fn append(&mut self, block: &str) {
        self.appended += block;
    }

    /// Where `block` stands, if it is still all that the file says about this server.
    fn range_of(&self, name: &str, block: &str) -> Option<Range<usize>> {
        let server = &self.server(name)?.node;
        let lead = block.len() - block.trim_start().len();
        let start = server.span.start.saturating_sub(lead);
        let range = start..start + block.len();
        // A key added below the block would fall to the table above it if the block were removed.
        let is_whole = server.end() <= range.end;
        (self.document.text.get(range.clone()) == Some(block) && is_whole).then_some(range)
    }

    pub fn is_unedited(&self, name: &str, block: &str) -> bool {
        self.range_of(name, block).is_some()
    }

    /// Puts `new` in the place of the server's `block`, unless the user has edited that.
    pub fn replace_block(&mut self, name: &str, block: &str, new: &str) {
        self.edits.extend(self.range_of(name, block).map(|it| Edit::Replace(it, new.into())));
    }

    /// Removes a server, however it is written.
    pub fn remove(&mut self, name: &str) {
        self.edits.push(Edit::Remove { server: name.into() });
    }

    /// Whether the server has a table with a header, and is of the same kind as `definition`.
    pub fn can_redefine(&self, name: &str, definition: &Definition) -> bool {
        let is_remote = matches!(definition.target, Target::Url(_));
        self.server(name).is_some_and(|server| {
            self.document.text[server.node.span.clone()].starts_with('[')
                && server.node.get("url").is_some() == is_remote
        })
    }

    /// Gives a server another command line or address and other values. Its other keys stay, and
    /// so do those of its values that are neither `dropped` nor in `definition`.
    pub fn redefine(&mut self, name: &str, definition: Definition, dropped: HashSet<String>) {
        self.edits.push(Edit::Redefine { server: name.into(), definition, dropped });
    }

    /// The keys in which the file's server differs from `definition`.
    pub fn differences(&self, name: &str, definition: &Definition) -> Vec<String> {
        let Some(Member { node: server, .. }) = self.server(name) else { return vec![] };
        let is =
            |node: Option<&Node>, text: &str| node.and_then(Node::scalar) == Some(&literal(text));
        let mut keys = Vec::new();
        match &definition.target {
            Target::Url(url) if !is(server.get("url"), url) => keys.push("url".into()),
            Target::Url(_) => {}
            Target::Command(argv) => {
                if !is(server.get("command"), &argv[0]) {
                    keys.push("command".into());
                }
                let args = server.get("args").and_then(Node::list).unwrap_or_default();
                let mut pairs = args.iter().zip(&argv[1..]);
                if args.len() != argv.len() - 1 || !pairs.all(|(arg, word)| is(Some(arg), word)) {
                    keys.push("args".into());
                }
            }
        }
        let table = definition.values_key();
        let values = server.get(table).map_or(&[][..], Node::members).iter();
        let values: BTreeMap<_, _> = values.map(|value| (&value.key, &value.node)).collect();
        // Unless the entry had a PATH, the one here is sump's own addition.
        let names = values.keys().copied().filter(|name| *name != "PATH");
        for name in names.chain(definition.values.keys()).collect::<BTreeSet<_>>() {
            if !definition.values.get(name).is_some_and(|it| is(values.get(name).copied(), it)) {
                keys.push(format!("{table}.{name}"));
            }
        }
        keys
    }

    /// The change to the file. If it adds or redefines a server, the daemon is sure to accept it.
    pub fn rewrite(self) -> anyhow::Result<Rewrite> {
        let mut editor = Editor::new(&self.document);
        let text = &self.document.text;
        let mut takes_in_secrets = !self.appended.is_empty();
        for edit in &self.edits {
            match edit {
                Edit::Replace(range, new) => {
                    takes_in_secrets |= !new.is_empty();
                    // The blank line in front of a block may also be the end of the line above.
                    let joins_lines = new.is_empty()
                        && range.end < text.len()
                        && !text[range.end..].starts_with(['\r', '\n'])
                        && !text[..range.start].ends_with('\n');
                    editor
                        .replace(range.clone(), if joins_lines { line_end_of(text) } else { new });
                }
                Edit::Remove { server } => {
                    if let Some((servers, server)) =
                        self.document.root.get("servers").zip(self.server(server))
                    {
                        editor.remove_entry(servers, server).map_err(usage)?;
                    }
                }
                Edit::Redefine { server, definition, dropped } => {
                    takes_in_secrets = true;
                    if let Some(server) = self.server(server) {
                        redefine(&mut editor, &server.node, definition, dropped);
                    }
                }
            }
        }
        editor.replace(text.len()..text.len(), &self.appended);
        let refuse =
            |error: anyhow::Error| usage(format!("the config cannot be changed: {error:#}"));
        let edited = editor.finish().map_err(refuse)?;
        // A removal may be the very way to mend a config, so it need not leave a valid one.
        if takes_in_secrets || meaning(&self.document).is_ok() {
            meaning(&edited).map_err(|error| {
                refuse(anyhow::Error::from(error).context("afterwards it would have this mistake"))
            })?;
        }
        Ok(Rewrite {
            path: self.path().into(),
            after: (self.exists || takes_in_secrets).then_some(edited.text),
            before: self.exists.then(|| text.clone()),
            private: takes_in_secrets,
        })
    }
}

/// Whether this is all that a config holds before its first server is added.
pub fn is_only_heading(text: &str) -> bool {
    text == heading()
}

/// The lines for limits that must be longer than the config's defaults, which they also raise.
pub fn limit_lines(longer: Vec<(&'static str, u64)>, limits: &mut Limits) -> Vec<String> {
    let longer = longer.into_iter().map(|(key, seconds)| (key, format!("{seconds}s")));
    let valid = longer.filter(|(key, value)| limits.set(key, value).is_ok());
    valid.map(|(key, value)| format!("{key} = \"{value}\"")).collect()
}

fn target_lines(definition: &Definition) -> Vec<String> {
    match &definition.target {
        Target::Url(url) => vec![format!("url = {}", literal_value(url))],
        Target::Command(argv) => {
            let args: Vec<String> = argv[1..].iter().map(|word| literal_value(word)).collect();
            vec![
                format!("command = {}", literal_value(&argv[0])),
                format!("args = [{}]", args.join(", ")),
            ]
        }
    }
}

fn value_lines(definition: &Definition) -> impl Iterator<Item = String> {
    let line = |(name, value): (&String, &String)| {
        format!("{}.{}", definition.values_key(), pair(Syntax::Toml, name, &literal_value(value)))
    };
    definition.values.iter().map(line)
}

fn redefine(editor: &mut Editor<'_>, server: &Node, new: &Definition, dropped: &HashSet<String>) {
    let table = new.values_key();
    let values = server.get(table).map_or(&[][..], Node::members).iter();
    let kept = values.filter(|it| !dropped.contains(&it.key) && !new.values.contains_key(&it.key));
    let kept = kept.map(|it| format!("{table}.{}", editor.pair(&it.key, editor.raw(&it.node))));
    let values: Vec<String> = value_lines(new).chain(kept).collect();
    for member in ["command", "args", "url", table].iter().filter_map(|key| server.member(key)) {
        editor.remove_lines(member);
    }
    editor.add_lines_after(server.span.start, &target_lines(new));
    editor.add_lines_after(editor.end_of_own_keys(server), &values);
}
