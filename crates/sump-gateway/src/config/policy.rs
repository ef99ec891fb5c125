//! Reads the keys about confirmation, caching and history, and the profiles.

use std::time::Duration;

use sump_core::config::{Config, HistoryConfig, ServerConfig, ToolMention};
use sump_core::limits::{parse_duration, parse_size};
use sump_core::policy::{CACHED_WRITE, Effect, Keyword, Profile, Rules, ToolPattern};
use sump_language::spelling::suggestion;

use super::document::Member;
use super::error::ConfigError;
use super::name::{NAME_RULE, is_valid_name};
use super::table::Table;

/// The rules that a server or a tool may set.
pub const RULE_KEYS: &[&str] = &["confirm", "confirm_by", "effect", "cache", "history"];
pub const DEFAULT_RULE_KEYS: &[&str] = &["confirm", "confirm_by", "history"];
pub const PROFILE_KEYS: &[&str] = &["allow", "deny", "confirm", "confirm_by", "search"];

/// Less than this would be spent on the file's own structure.
const MIN_HISTORY_BYTES: usize = 1 << 20;

/// The rules that `table` sets. The caller has refused those that do not belong in it.
pub fn rules(table: &Table<'_>) -> Result<Rules, ConfigError> {
    let cache = |member| match table.scalar(member)? {
        "off" | "false" => Ok(Duration::ZERO),
        text => parse_duration(text).map_err(|error| table.error(member, error.to_string())),
    };
    Ok(Rules {
        confirm: keyword(table, "confirm")?,
        confirm_by: keyword(table, "confirm_by")?,
        effect: keyword(table, "effect")?,
        cache: table.get("cache").map(cache).transpose()?,
        history: keyword(table, "history")?,
    })
}

fn keyword<K: Keyword>(table: &Table<'_>, key: &str) -> Result<Option<K>, ConfigError> {
    let Some(member) = table.get(key) else { return Ok(None) };
    member.node.text().and_then(K::from_word).map(Some).ok_or_else(|| {
        let words: Vec<String> = K::WORDS.iter().map(|(word, _)| format!("{word:?}")).collect();
        table.error(member, format!("must be one of {}", words.join(", ")))
    })
}

/// The history's keys in `[daemon]`.
pub fn history(daemon: &Table<'_>) -> Result<HistoryConfig, ConfigError> {
    let mut history = HistoryConfig::default();
    if let Some(member) = daemon.get("max_history") {
        let size = parse_size(daemon.scalar(member)?);
        history.max_bytes = size.map_err(|error| daemon.error(member, error.to_string()))?;
        if history.max_bytes < MIN_HISTORY_BYTES {
            return Err(daemon.error(member, "must be at least 1MiB"));
        }
    }
    if let Some(member) = daemon.get("keep_history") {
        let age = parse_duration(daemon.scalar(member)?);
        history.keep = age.map_err(|error| daemon.error(member, error.to_string()))?;
    }
    Ok(history)
}

/// The rules of `member`, one of a server's `tools`.
pub fn tool_rules<'a>(tools: &Table<'a>, member: &'a Member) -> Result<Rules, ConfigError> {
    let rules = rules(&tools.table(member)?)?;
    // Taken literally it would match nothing, and the calls would quietly go unconfirmed.
    if rules != Rules::default() && member.key.contains(['*', '?']) {
        return Err(tools.error(member, "must be one tool's name, not a pattern"));
    }
    Ok(rules)
}

/// A warning for each of a server's `tools` that is cached, although the config says that it writes.
pub fn cache_warnings(tools: &Table<'_>, server: &ServerConfig) -> Vec<String> {
    let writes_and_caches = |member: &&&Member| {
        let rules = server.tools[&member.key].rules;
        rules.caches() && rules.or(server.rules).effect.is_some_and(|it| it != Effect::Read)
    };
    let members = tools.members.iter().filter(writes_and_caches);
    members.map(|member| tools.error(member, CACHED_WRITE).to_string()).collect()
}

/// Reads what spans servers, once they are in `config`: the default rules and the profiles.
pub fn complete(config: &mut Config, top: &Table<'_>) -> Result<(), ConfigError> {
    if let Some(member) = top.get("defaults") {
        let defaults = rules(&top.table(member)?)?;
        for server in &mut config.servers {
            server.rules = server.rules.or(defaults);
        }
    }
    let Some(member) = top.get("profiles") else { return Ok(()) };
    let profiles = top.table(member)?;
    let servers = top.get("servers").map_or(&[][..], |servers| servers.node.members());
    let servers: Vec<&str> = servers.iter().map(|server| server.key.as_str()).collect();
    for member in &profiles.members {
        if !is_valid_name(&member.key) {
            return Err(profiles.error(member, NAME_RULE));
        }
        let profile = profile(config, &profiles.table(member)?, &servers)?;
        config.profiles.insert(member.key.clone(), profile);
    }
    Ok(())
}

/// `servers` includes those that are switched off, which a profile may go on naming.
fn profile(
    config: &mut Config,
    table: &Table<'_>,
    servers: &[&str],
) -> Result<Profile, ConfigError> {
    table.allow_only(PROFILE_KEYS)?;
    let mut read = |key| table.get(key).map(|it| patterns(config, table, it, servers)).transpose();
    Ok(Profile {
        allow: read("allow")?,
        deny: read("deny")?.unwrap_or_default(),
        rules: rules(table)?,
        search: table.get("search").map(|member| table.flag(member)).transpose()?.unwrap_or(false),
    })
}

fn patterns<'a>(
    config: &mut Config,
    table: &Table<'a>,
    member: &'a Member,
    servers: &[&str],
) -> Result<Vec<ToolPattern>, ConfigError> {
    let mut patterns = Vec::new();
    for text in table.list(member)? {
        let problem = |problem: &str| table.error(member, format!("`{text}` {problem}"));
        if text.contains(['[', '{', '|', ',', ' ']) {
            return Err(problem("is no pattern: one knows only `*` and `?`, and has no spaces"));
        }
        let pattern = ToolPattern::parse(text)
            .ok_or_else(|| problem("is not SERVER.TOOL; all the tools of a server are SERVER.*"))?;
        let server = text.split('.').next().unwrap_or_default();
        if !servers.iter().any(|name| pattern.matches_server(name)) {
            let advice = suggestion(server, servers, "servers");
            config.warnings.push(problem(&format!("matches no server; {advice}")).to_string());
        } else if servers.contains(&server) {
            let warning = problem(&format!("matches none of the tools of {server}")).to_string();
            config.tool_mentions.push(ToolMention { pattern: pattern.clone(), warning });
        }
        patterns.push(pattern);
    }
    Ok(patterns)
}
