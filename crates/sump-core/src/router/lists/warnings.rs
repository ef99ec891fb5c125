//! What a user should know about a server's tools, once it has listed them.

use sump_wire::text::{cut, one_line};
use wildmatch::WildMatch;

use super::catalog::Item;
use super::mend::{Fitness, fitness};
use super::names::{MAX_NAME_BYTES, is_allowed_in_name, short_name};
use crate::config::{Config, ServerConfig, ToolConfig};
use crate::policy::{CACHED_WRITE, Effect};

/// A status stays small, however many tools are bad.
const MAX_WARNINGS: usize = 20;

pub fn warnings(config: &Config, server: &ServerConfig, tools: &[Item]) -> Vec<String> {
    let names: Vec<&str> = tools.iter().map(|tool| tool.key.as_str()).collect();
    let mut warnings = unmatched_entries(server, &names);
    warnings.extend(doubtful_names(server, &names));
    warnings.extend(config.profile_warnings(&server.name, &names));
    let offered = tools.iter().filter(|tool| server.offers(&tool.key));
    let problems =
        offered.flat_map(|tool| [cached_write(server, tool), change_in_merged_list(server, tool)]);
    warnings.extend(problems.flatten().take(MAX_WARNINGS));
    warnings
}

/// A mistyped `deny` would silently leave its tool within reach.
fn unmatched_entries(server: &ServerConfig, tools: &[&str]) -> Vec<String> {
    let is_unmatched = |pattern: &&String| {
        let pattern = WildMatch::new(pattern);
        !tools.iter().any(|tool| pattern.matches(tool))
    };
    let allowed = server.allow.iter().flatten().filter(is_unmatched).map(|it| ("allow", it));
    let denied = server.deny.iter().filter(is_unmatched).map(|it| ("deny", it));
    let configured = server.tools.keys().filter(|tool| !tools.contains(&tool.as_str()));
    let warn = |(key, entry): (&str, &String)| {
        let place = place_of(server, entry);
        format!("{place}`{key}` names {entry:?}, which matches no tool of {}", server.name)
    };
    allowed.chain(denied).chain(configured.map(|it| ("tools", it))).map(warn).collect()
}

/// The new names that hide another tool, or that clients may refuse.
fn doubtful_names(server: &ServerConfig, tools: &[&str]) -> Vec<String> {
    let taken = server.taken_names();
    let warn = |(own, tool): (&String, &ToolConfig)| {
        let name = tool.name.as_deref()?;
        let problem = if taken.contains(name) && tools.contains(&name) {
            "which hides the server's own tool of that name"
        } else if !name.chars().all(is_allowed_in_name) {
            "but clients may refuse a name with anything but letters, digits, `_`, `-` and `.`"
        } else {
            return None;
        };
        Some(format!("{}{}.{own} is named {name:?}, {problem}", place_of(server, own), server.name))
    };
    server.tools.iter().filter_map(warn).collect()
}

/// The file and line of an entry, as the start of a warning.
fn place_of(server: &ServerConfig, entry: &str) -> String {
    server.lines.get(entry).map(|place| format!("{place}: ")).unwrap_or_default()
}

/// If the config states the tool's effect, the config's reader gives this warning.
fn cached_write(server: &ServerConfig, tool: &Item) -> Option<String> {
    let rules = server.tools.get(&tool.key)?.rules;
    let claims_to_write = rules.or(server.rules).effect.is_none()
        && Effect::is_annotated(&tool.json)
        && Effect::of_tool(&tool.json) != Effect::Read;
    (rules.caches() && claims_to_write).then(|| {
        let name = cut(&tool.key, 200);
        one_line(&format!("{}.{name} {CACHED_WRITE}", server.name)).into_owned()
    })
}

fn change_in_merged_list(server: &ServerConfig, tool: &Item) -> Option<String> {
    let change = match fitness(&tool.json) {
        Fitness::Unfit(cause) => {
            format!("{cause}. All servers as one leave it out. To end this warning, `deny` it")
        }
        Fitness::Mended(_) => "is no valid MCP tool. All servers as one list it mended".into(),
        Fitness::Fit => {
            let short = short_name(&server.name, server.shown_name(&tool.key))?;
            format!("is {short} in all servers as one, to stay within {MAX_NAME_BYTES} characters")
        }
    };
    Some(one_line(&format!("{}.{} {change}", server.name, cut(&tool.key, 200))).into_owned())
}
