//! Reads the top of a config: its version, `[daemon]`, `[defaults]` and the list of servers.

use std::cell::Cell;
use std::collections::HashMap;
use std::net::SocketAddr;

use sump_core::config::{Config, DaemonConfig};

use super::client;
use super::document::Document;
use super::error::ConfigError;
use super::expand::{Lookup, MAX_EXPANDED_BYTES, expand};
use super::name::{NAME_RULE, make_valid_name};
use super::policy;
use super::server::{ServerReader, server_keys};
use super::table::{Table, limit_keys};

/// The version of `sump.toml` that this build reads and writes.
pub const VERSION: u32 = 1;

pub const TOP_KEYS: &[&str] =
    &["version", "defaults", "daemon", "servers", "profiles", "assistant", "scenes"];
pub const DAEMON_KEYS: &[&str] = &[
    "max_connections",
    "http",
    "allowed_hosts",
    "allowed_origins",
    "list_timeout",
    "max_history",
    "keep_history",
];

/// Gives a parsed file its meaning, with variables (`HOME` too) taken from `environment`.
pub fn from_document(document: &Document, environment: Lookup<'_>) -> Result<Config, ConfigError> {
    let path = std::path::absolute(&document.path)
        .map_err(|error| ConfigError::new(&document.path, None, error))?;
    let mut config = Config { files: vec![path], ..Config::default() };
    let filled = if client::servers::is_a_clients(document) {
        client::servers::fill(&mut config, document, environment)
    } else {
        fill(&mut config, document, environment)
    };
    match filled {
        Ok(()) => Ok(config),
        Err(error) => Err(ConfigError { files: config.files, missing: false, ..error }),
    }
}

fn fill(
    config: &mut Config,
    document: &Document,
    environment: Lookup<'_>,
) -> Result<(), ConfigError> {
    let top = Table::root(document)?;
    own_settings(config, &top)?;
    config.assistant = super::assistant::read(&top, None)?;
    let Some(servers) = top.get("servers") else { return policy::complete(config, &top) };
    let bytes_left = &Cell::new(MAX_EXPANDED_BYTES);
    let servers = top.table(servers)?;
    let folder = config.files[0].with_file_name("");
    // A name is also that of a log file, and macOS does not tell file names apart by case.
    let mut taken = HashMap::new();
    for member in &servers.members {
        let name = make_valid_name(&member.key);
        if name != member.key {
            return Err(servers.error(member, format!("{NAME_RULE}; try `{name}`")));
        }
        let table = servers.table(member)?;
        table.allow_only(&server_keys())?;
        if table.get("enabled").map(|enabled| table.flag(enabled)).transpose()? == Some(false) {
            continue;
        }
        let reader =
            ServerReader { table, folder: &folder, environment, expand: &expand, bytes_left };
        let server = reader.read(name, &config.defaults, &mut config.files)?;
        if let Some(other) = taken.insert(server.name.to_ascii_lowercase(), &member.key) {
            return Err(servers.error(member, format!("is too like `{other}`; rename one")));
        }
        config.warnings.extend(reader.warnings(&server));
        config.servers.push(server);
    }
    policy::complete(config, &top)
}

fn own_settings(config: &mut Config, top: &Table<'_>) -> Result<(), ConfigError> {
    // First, since a later version's new keys would otherwise be called mistakes.
    if let Some(member) = top.get("version") {
        let problem = match top.scalar(member)?.parse::<u32>() {
            Ok(VERSION) => None,
            Ok(later) if later > VERSION => {
                Some(format!("this sump reads version {VERSION}, not {later}; upgrade sump"))
            }
            _ => Some(format!("must be {VERSION}")),
        };
        if let Some(problem) = problem {
            return Err(top.error(member, problem));
        }
    }
    top.allow_only(TOP_KEYS)?;
    if let Some(member) = top.get("defaults") {
        let defaults = top.table(member)?;
        let limits = limit_keys();
        defaults.allow_only(&[&limits, policy::DEFAULT_RULE_KEYS].concat())?;
        for member in defaults.members.iter().filter(|member| limits.contains(&&*member.key)) {
            defaults.set_limit(member, &mut config.defaults)?;
        }
    }
    if let Some(member) = top.get("daemon") {
        config.daemon = daemon(&top.table(member)?)?;
    }
    Ok(())
}

fn daemon(table: &Table<'_>) -> Result<DaemonConfig, ConfigError> {
    table.allow_only(DAEMON_KEYS)?;
    let mut daemon = DaemonConfig { history: policy::history(table)?, ..DaemonConfig::default() };
    if let Some(member) = table.get("max_connections") {
        let count = table.scalar(member)?.parse::<u32>().ok().filter(|count| *count > 0);
        let count = count.ok_or_else(|| table.error(member, "must be a whole number above 0"))?;
        daemon.max_connections = count as usize;
    }
    if let Some(member) = table.get("http") {
        let address = table.scalar(member)?.trim().replace("localhost:", "127.0.0.1:");
        daemon.http = Some(address.parse::<SocketAddr>().map_err(|_| {
            table.error(member, r#"must be an IP address and a port, such as "127.0.0.1:7867""#)
        })?);
    }
    for (key, list) in [
        ("allowed_hosts", &mut daemon.allowed_hosts),
        ("allowed_origins", &mut daemon.allowed_origins),
    ] {
        if let Some(member) = table.get(key) {
            list.extend(table.list(member)?.into_iter().map(str::to_owned));
        }
    }
    if let Some(member) = table.get("list_timeout") {
        daemon.list_timeout = table.duration(member)?;
    }
    Ok(daemon)
}
