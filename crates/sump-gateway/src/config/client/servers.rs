//! Makes a client's config the daemon's. An entry that sump cannot use becomes a warning, since the
//! file was not written for sump and its other entries are still good.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};

use sump_core::config::{Config, Scope, ServerConfig, Transport};
use sump_language::spelling::suggestion;

use super::context::FileContext;
use super::entry::{Entry, URL_SPELLINGS, entries};
use super::kind::Client;
use super::translate::{SPELLINGS, translate};
use super::variables::Expander;
use crate::config::document::{Document, Syntax};
use crate::config::error::ConfigError;
use crate::config::expand::{Lookup, MAX_EXPANDED_BYTES};
use crate::config::name::make_valid_name;
use crate::config::server::{COMMAND_KEYS, ServerReader, server_keys};
use crate::config::table::{Table, nearly_one_of};

/// The keys under which clients keep their servers.
const SERVERS_KEYS: [&str; 6] =
    ["mcpServers", "servers", "context_servers", "mcp", "mcp_servers", "projects"];

/// Beside those of the command, the keys that decide which server it is and what it may do.
const ESSENTIAL_KEYS: [&str; 7] =
    ["url", "headers", "allow", "deny", "confirm", "enabled", "disabled"];

/// Whether this is a client's config and not one in sump's own format.
pub fn is_a_clients(document: &Document) -> bool {
    let has = |key| document.root.get(key).is_some();
    document.syntax == Syntax::Json
        || has("mcp_servers") && !has("servers") && !document.path.ends_with("sump.toml")
}

/// Fails only if entries were refused and none is left to serve.
pub fn fill(
    config: &mut Config,
    document: &Document,
    environment: Lookup<'_>,
) -> Result<(), ConfigError> {
    let context = FileContext::of(&document.path, environment);
    config.files.extend(context.related_files.iter().cloned());
    config.warnings.extend(context.problems.iter().cloned());
    let entries = entries(document, &context);
    if entries.is_empty() {
        return refuse_without_servers(document);
    }
    let here = std::env::current_dir().unwrap_or_default();
    let is_for_here = |entry: &Entry<'_>| entry.only_for_project().map(Path::new) == Some(&here);
    let overridden: HashSet<&str> =
        entries.iter().filter(|entry| is_for_here(entry)).map(Entry::name).collect();
    let reader = EntryReader {
        document,
        environment,
        here: &here,
        bytes_left: Cell::new(MAX_EXPANDED_BYTES),
    };

    let mut refused = Vec::new();
    // A name is also that of a log file, and macOS does not tell file names apart by case.
    let mut taken = HashMap::new();
    for entry in entries.iter().filter(|entry| !entry.is_disabled()) {
        if let Some(project) = entry.only_for_project().filter(|_| !is_for_here(entry)) {
            let warning = format!("is served only by a daemon that was started in {project}");
            config.warnings.push(reader.error(entry, &warning).to_string());
            continue;
        }
        if overridden.contains(entry.name()) && !is_for_here(entry) {
            continue;
        }
        match reader.read(entry, config) {
            Ok(server) => match taken.get(&server.name.to_ascii_lowercase()) {
                Some(other) => {
                    refused
                        .push(reader.error(entry, &format!("is too like `{other}`; rename one")));
                }
                None => {
                    taken.insert(server.name.to_ascii_lowercase(), entry.name());
                    config.servers.push(server);
                }
            },
            Err(error) => refused.push(error),
        }
    }
    if config.servers.is_empty() && !refused.is_empty() {
        return Err(refused.swap_remove(0));
    }
    config.warnings.extend(refused.iter().map(|error| format!("{error}; this server is left out")));
    Ok(())
}

/// An empty table of servers is fine. A file without one is probably the wrong file.
fn refuse_without_servers(document: &Document) -> Result<(), ConfigError> {
    let top = Table::root(document)?;
    match SERVERS_KEYS.iter().find_map(|key| top.get(key)) {
        Some(servers) => top.table(servers).map(drop),
        None => {
            top.refuse_typos(&["mcpServers"])?;
            let problem = "has no `mcpServers` key, nor another client's table of servers";
            Err(ConfigError::new(&document.path, None, problem))
        }
    }
}

struct EntryReader<'a> {
    document: &'a Document,
    environment: Lookup<'a>,
    /// The daemon's working directory, which stands for the client's.
    here: &'a Path,
    bytes_left: Cell<usize>,
}

impl EntryReader<'_> {
    fn error(&self, entry: &Entry<'_>, problem: &str) -> ConfigError {
        let problem = format!("{}: {problem}", entry.keys.join("."));
        self.document.error(entry.member.key_span.start, problem)
    }

    /// Adds its warnings and the files that it names to `config`.
    fn read(&self, entry: &Entry<'_>, config: &mut Config) -> Result<ServerConfig, ConfigError> {
        if entry.runs_elsewhere() {
            return Err(self.error(entry, "the client runs it on another machine"));
        }
        if entry.node().get("sandboxEnabled").and_then(|it| it.flag()) == Some(true) {
            return Err(self.error(entry, "only the client can give it its sandbox"));
        }
        let known = server_keys();
        let path = entry.keys.join(".");
        config.warnings.extend(self.check_spelling(entry, &known)?);
        let is_read = |key: &str| known.contains(&key);
        let translated = translate(entry, self.environment, &is_read);
        let translated = translated.map_err(|problem| self.error(entry, &problem))?;

        let config_folder = config.files[0].with_file_name("");
        let expander = Expander::new(entry.client, entry.context, &config_folder);
        let reader = ServerReader {
            bytes_left: &self.bytes_left,
            table: Table::of(self.document, path, &translated)?,
            folder: &self.base_folder(entry, &config_folder),
            environment: self.environment,
            expand: &|text, lookup| expander.expand(text, lookup),
        };
        let mut limits = config.defaults.clone();
        for (key, seconds) in entry.longer_timeouts(&config.defaults) {
            let raised = limits.set(key, &format!("{seconds}s"));
            raised.map_err(|error| self.error(entry, &error.to_string()))?;
        }
        let server = reader.read(make_valid_name(entry.name()), &limits, &mut config.files);
        config.warnings.extend(server.iter().flat_map(|server| reader.warnings(server)));
        for file in expander.files.take() {
            if !config.files.contains(&file) {
                config.files.push(file);
            }
        }
        let mut server = server?;
        for name in expander.unset.take() {
            let warning = format!("the variable {name} is not set where sump was started");
            config.warnings.push(self.error(entry, &warning).to_string());
        }
        self.start_as_the_client_does(entry, &mut server);
        Ok(server)
    }

    /// Gives a warning for each key that is nearly one of sump's, and may also be the client's own.
    /// It is an error if the entry would start another server, or offer more, than was meant.
    fn check_spelling(
        &self,
        entry: &Entry<'_>,
        known: &[&str],
    ) -> Result<Vec<String>, ConfigError> {
        let mut spelled = [known, &URL_SPELLINGS, &["disabled", "auth", "scopes"]].concat();
        spelled.extend(SPELLINGS.iter().map(|spelling| spelling.0));
        let is_essential = |key: &str| {
            let key = SPELLINGS.iter().find(|it| it.0 == key).map_or(key, |it| it.1);
            COMMAND_KEYS.contains(&key) || ESSENTIAL_KEYS.contains(&key)
        };
        let essential: Vec<&str> = spelled.iter().copied().filter(|it| is_essential(it)).collect();
        let mut warnings = Vec::new();
        for typo in entry.node().members().iter().filter(|it| nearly_one_of(&it.key, &spelled)) {
            let advice = suggestion(&typo.key, &spelled, "keys here");
            let problem = format!("{}.{}: unknown key; {advice}", entry.keys.join("."), typo.key);
            let error = self.document.error(typo.key_span.start, problem);
            if nearly_one_of(&typo.key, &essential) {
                return Err(error);
            }
            warnings.push(error.to_string());
        }
        Ok(warnings)
    }

    /// Where the entry's relative `cwd` starts.
    fn base_folder(&self, entry: &Entry<'_>, config_folder: &Path) -> PathBuf {
        let FileContext { client, project, home, .. } = entry.context;
        match (project, client) {
            (Some(project), _) => project.clone(),
            (None, Client::Unknown) => config_folder.into(),
            (None, Client::VsCode) => home.clone().unwrap_or(self.here.into()),
            (None, _) => self.here.into(),
        }
    }

    fn start_as_the_client_does(&self, entry: &Entry<'_>, server: &mut ServerConfig) {
        let Transport::Command { env, cwd, .. } = &mut server.transport else { return };
        if cwd.is_none() && server.scope == Scope::Shared {
            cwd.clone_from(&entry.context.project);
        }
        // VS Code adds an entry's PATH to its own, where the others replace it.
        if entry.client == Client::VsCode
            && let Some(own) = env.get_mut("PATH")
            && let Some(inherited) = (self.environment)("PATH")
        {
            *own = format!("{inherited}:{own}");
        }
    }
}
