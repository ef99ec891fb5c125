//! Adds servers to the end of sump's own config, and takes them out.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use sump_client::Limits;
use sump_gateway::config::document::{Document, Node, Syntax, Value};
use sump_gateway::config::{
    Config, ConfigError, Scope, Transport, VERSION, literal, make_valid_name,
};

use super::edit::{line_end_of, pair, quote};
use super::entry::Entry;
use super::save::{Rewrite, read_if_present};
use super::share::Movable;

/// Long enough for a break from work, after which a closed project's servers should be gone.
const IDLE_TIMEOUT: &str = "30m";

/// A command line, and its variables but for `PATH`.
type Identity = (Vec<String>, BTreeMap<String, String>);

struct Known {
    name: String,
    path: Option<String>,
    limits: Limits,
}

pub struct OwnConfig {
    pub path: PathBuf,
    before: Option<String>,
    text: String,
    defaults: Limits,
    /// In lower case.
    names: HashSet<String>,
    known: HashMap<Identity, Vec<Known>>,
}

fn heading() -> String {
    format!("version = {VERSION}\n")
}

/// The daemon's variables may differ from ours, so none is called missing.
fn meaning(document: &Document) -> Result<Config, ConfigError> {
    sump_gateway::config::from_document(document, &|name| {
        Some(std::env::var(name).unwrap_or_else(|_| format!("http://{name}")))
    })
}

impl OwnConfig {
    pub fn load(path: &Path) -> Result<Self, ConfigError> {
        let before = read_if_present(path)?;
        let document = Document::parse(path, before.clone().unwrap_or_else(heading))?;
        let config = meaning(&document)?;
        let mut known: HashMap<Identity, Vec<Known>> = HashMap::new();
        for server in config.servers {
            let offers_all = server.allow.is_none() && server.deny.is_empty();
            if let Transport::Command { program, mut args, mut env, cwd: None } = server.transport
                && server.scope == Scope::Directory
                && offers_all
            {
                args.insert(0, program);
                let path = env.remove("PATH");
                let server = Known { name: server.name, path, limits: server.limits };
                known.entry((args, env)).or_default().push(server);
            }
        }
        let servers = document.root.get("servers").map_or(&[][..], Node::members);
        let names = servers.iter().map(|server| server.key.to_ascii_lowercase()).collect();
        let (path, text, defaults) = (path.into(), document.text, config.defaults);
        Ok(Self { path, before, text, defaults, names, known })
    }

    pub fn exists(&self) -> bool {
        self.before.is_some()
    }

    pub fn others_can_read(&self) -> bool {
        self.path.metadata().is_ok_and(|file| file.mode() & 0o077 != 0)
    }

    /// The name under which the daemon runs this server, and the text appended if it is new.
    pub fn add(
        &mut self,
        entry: &Entry<'_>,
        server: &Movable<'_>,
        search_path: &str,
    ) -> (String, Option<String>) {
        let mut env = server.env.clone();
        let own_path = env.remove("PATH");
        let argv = server.argv.iter().map(|word| word.to_string()).collect();
        let variables = env.iter().map(|(name, value)| (name.to_string(), value.to_string()));
        let alike = self.known.entry((argv, variables.collect())).or_default();
        let same = alike.iter().find(|known| {
            own_path.is_none_or(|path| known.path.as_deref() == Some(path))
                && entry.patience(&known.limits).is_empty()
        });
        if let Some(same) = same {
            return (same.name.clone(), None);
        }

        let stem = make_valid_name(entry.name());
        let mut name = stem.clone();
        for number in 2.. {
            if self.names.insert(name.to_ascii_lowercase()) {
                break;
            }
            name = format!("{}-{number}", &stem[..stem.len().min(56)]);
        }
        let value = |text: &str| quote(&literal(text));
        let args: Vec<String> = server.argv[1..].iter().map(|word| value(word)).collect();
        let mut lines = vec![
            format!("[servers.{name}]"),
            format!("command = {}", value(server.argv[0])),
            format!("args = [{}]", args.join(", ")),
            "scope = \"directory\"".into(),
            format!("idle_timeout = \"{IDLE_TIMEOUT}\""),
        ];
        let mut limits = self.defaults.clone();
        for (key, seconds) in entry.patience(&self.defaults) {
            if limits.set(key, &format!("{seconds}s")).is_ok() {
                lines.push(format!("{key} = \"{seconds}s\""));
            }
        }
        let path = own_path.unwrap_or(search_path);
        for (variable, text) in env.into_iter().chain([("PATH", path)]) {
            lines.push(format!("env.{}", pair(Syntax::Toml, variable, &value(text))));
        }
        alike.push(Known { name: name.clone(), path: Some(path.into()), limits });

        let line_end = line_end_of(&self.text);
        let block = format!("{line_end}{}{line_end}", lines.join(line_end));
        self.text += &block;
        (name, Some(block))
    }

    /// The config with its new servers, once it is sure that the daemon can read it.
    pub fn rewrite(self) -> Result<Rewrite, ConfigError> {
        let document = Document::parse(&self.path, self.text)?;
        meaning(&document)?;
        Ok(Rewrite {
            path: self.path,
            before: self.before,
            after: Some(document.text),
            private: true,
        })
    }
}

/// The config without those of the appended `blocks` that the user has not edited, and their names.
pub fn without<'a>(
    path: &Path,
    blocks: impl Iterator<Item = (&'a String, &'a String)>,
    made_by_adopt: bool,
) -> Result<(Rewrite, Vec<&'a String>), ConfigError> {
    let before = read_if_present(path)?;
    let document = Document::parse(path, before.clone().unwrap_or_default())?;
    let servers = document.root.get("servers").map_or(&[][..], Node::members);
    let servers: HashMap<_, _> = servers.iter().map(|server| (&server.key, &server.node)).collect();
    let mut found = Vec::new();
    for (name, block) in blocks {
        let Some(server) = servers.get(name) else { continue };
        let lead = block.len() - block.trim_start().len();
        let start = server.span.start.saturating_sub(lead);
        let range = start..start + block.len();
        // A key added below the block would fall to the table above it.
        if document.text.get(range.clone()) == Some(block) && end_of(server) <= range.end {
            found.push((range, name));
        }
    }
    found.sort_by_key(|(range, _)| range.start);
    let mut text = String::new();
    let mut copied = 0;
    for (range, _) in &found {
        text += document.text.get(copied..range.start).unwrap_or_default();
        copied = range.end;
    }
    let rest = &document.text[copied..];
    if !found.is_empty() && !text.ends_with('\n') && !rest.is_empty() {
        text += line_end_of(&document.text);
    }
    let text = Document::parse(path, text + rest)?.text;
    let after = before.as_ref().and(Some(text)).filter(|text| !made_by_adopt || *text != heading());
    let rewrite = Rewrite { path: path.into(), before, after, private: false };
    Ok((rewrite, found.into_iter().map(|(_, name)| name).collect()))
}

fn end_of(node: &Node) -> usize {
    match &node.value {
        Value::Table(members) => {
            members.iter().map(|member| end_of(&member.node)).fold(node.span.end, usize::max)
        }
        _ => node.span.end,
    }
}
