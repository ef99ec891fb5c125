//! Rewrites a client's entry in the keys of `sump.toml`. Each value keeps its place in the client's
//! file, so that an error names the right line.

use super::entry::{Entry, URL_SPELLINGS};
use super::kind::Client;
use crate::config::document::{Member, Node, Value};
use crate::config::expand::Lookup;

/// What clients call some of sump's keys.
pub const SPELLINGS: &[(&str, &str)] = &[
    ("envFile", "env_file"),
    ("environment", "env"),
    ("http_headers", "headers"),
    ("includeTools", "allow"),
    ("enabled_tools", "allow"),
    ("excludeTools", "deny"),
    ("disabledTools", "deny"),
    ("disabled_tools", "deny"),
];

/// The entry's members under sump's names, less those that `is_read` calls the client's own.
pub fn translate(
    entry: &Entry<'_>,
    environment: Lookup<'_>,
    is_read: &dyn Fn(&str) -> bool,
) -> Result<Member, String> {
    let mut members = Members::default();
    for member in entry.node().members().iter().chain(nested_members(entry)) {
        let key = SPELLINGS.iter().find(|it| it.0 == member.key).map_or(&*member.key, |it| it.1);
        match (key, &member.node.value) {
            (_, Value::Null) | ("command" | "args", _) => {}
            _ if URL_SPELLINGS.contains(&key) || !is_read(key) => {}
            // A bare number is in the client's own unit, and `Entry::longer_timeouts` reads it.
            ("timeout", _) if member.node.scalar().is_some_and(|it| it.parse::<f64>().is_ok()) => {}
            ("tools", Value::List(_)) if entry.client == Client::Copilot => {
                members.add("allow", member);
            }
            ("tools", Value::List(_)) => {}
            ("tools", _) if entry.client == Client::Codex => {}
            // Clients have many words for the other transports, which sump tells apart by itself.
            ("type", _) if member.node.text() != Some("sse") => {}
            // These are the scopes of `claude mcp add`, which people copy into the entry.
            ("scope", _) if matches!(member.node.text(), Some("user" | "project" | "local")) => {}
            ("oauth", Value::Table(_)) => members.add(key, &oauth(member)),
            ("oauth", _) => {}
            _ => members.add(key, member),
        }
    }
    match (entry.url(), entry.launch()) {
        (Some(url), _) => {
            members.remove(&["env", "cwd"]);
            members.add("url", url);
            add_headers_from_variables(&mut members, entry, environment)?;
        }
        (None, Ok(launch)) => {
            members.remove(&["headers", "oauth", "type"]);
            let word = |node: &Node| Node {
                span: node.span.clone(),
                value: Value::Text(node.scalar().unwrap_or_default().into()),
            };
            let args = Value::List(launch.words[1..].iter().map(|it| word(it)).collect());
            let place = launch.table.member("args").unwrap_or(launch.command);
            members.add("command", &at(launch.command, "", word(launch.words[0]).value));
            members.add("args", &at(place, "", args));
        }
        (None, Err(problem)) => return Err(problem.into()),
    }
    Ok(at(entry.member, entry.name(), Value::Table(members.0)))
}

/// The members of Cline's `transport`, or of the table that older versions of Zed have as `command`.
fn nested_members<'a>(entry: &Entry<'a>) -> &'a [Member] {
    let table = entry.launch().map_or(entry.transport(), |launch| launch.table);
    if std::ptr::eq(table, entry.node()) { &[] } else { table.members() }
}

/// The settings for a login. The rest of a client's table is its own, such as its stored tokens.
fn oauth(table: &Member) -> Member {
    let translate = |member: &Member| {
        let key = match member.key.as_str() {
            "clientId" | "client_id" => "client_id",
            "clientSecret" | "client_secret" => "client_secret",
            "callbackPort" | "callback_port" => "callback_port",
            "scope" | "scopes" => "scopes",
            own @ ("grant" | "issuer" | "parameters") => own,
            _ => return None,
        };
        let word = |word: &str| at(member, "", Value::Text(word.into())).node;
        let value = match member.node.text().filter(|_| key == "scopes") {
            Some(words) => Value::List(words.split_whitespace().map(word).collect()),
            None => member.node.value.clone(),
        };
        Some(at(member, key, value))
    };
    at(table, "", Value::Table(table.node.members().iter().filter_map(translate).collect()))
}

/// Codex names variables that hold a header's value, or a bearer token.
fn add_headers_from_variables(
    members: &mut Members,
    entry: &Entry<'_>,
    environment: Lookup<'_>,
) -> Result<(), String> {
    let mut add = |place: &Member, header: &str, value: String| {
        let headers = Value::Table(vec![at(place, header, Value::Text(value))]);
        members.add("headers", &at(place, "", headers));
    };
    for header in entry.node().get("env_http_headers").map_or(&[][..], Node::members) {
        if let Some(value) = header.node.text().and_then(environment).filter(|it| !it.is_empty()) {
            add(header, &header.key, value);
        }
    }
    if let Some(variable) = entry.node().member("bearer_token_env_var") {
        let token = variable.node.text().and_then(environment);
        let token = token.ok_or("the variable that `bearer_token_env_var` names is not set")?;
        add(variable, "Authorization", format!("Bearer {token}"));
    }
    Ok(())
}

/// A new member that counts as standing where `place` does.
fn at(place: &Member, key: &str, value: Value) -> Member {
    let node = Node { span: place.node.span.clone(), value };
    Member { key: key.into(), key_span: place.key_span.clone(), node }
}

#[derive(Default)]
struct Members(Vec<Member>);

impl Members {
    /// Two spellings of `deny` or `headers` add up. Otherwise the last counts, as for the client.
    fn add(&mut self, key: &str, member: &Member) {
        let earlier = self.0.iter_mut().rfind(|earlier| earlier.key == key);
        match (earlier.map(|it| &mut it.node.value), member.node.value.clone()) {
            (Some(Value::List(items)), Value::List(more)) if key == "deny" => items.extend(more),
            (Some(Value::Table(pairs)), Value::Table(more)) if key == "headers" => {
                pairs.extend(more);
            }
            (Some(earlier), value) => *earlier = value,
            (None, value) => self.0.push(at(member, key, value)),
        }
    }

    fn remove(&mut self, keys: &[&str]) {
        self.0.retain(|member| !keys.contains(&member.key.as_str()));
    }
}
