//! Points one entry at `sump connect`, and back at its own command.

use std::collections::BTreeMap;
use std::path::Path;

use sump_gateway::config::document::{Node, Value};

use super::Settings;
use super::edit::{Editor, quote};
use super::entry::{Entry, Launch};
use super::record::{Field, Shared};

/// What sump's config needs to start a server as its client would.
pub struct Movable<'a> {
    pub argv: &'a [&'a str],
    pub env: BTreeMap<&'a str, &'a str>,
}

/// The server whose command line is `argv`, or why the daemon could not run it with the same
/// meaning. A `cwd` is no obstacle: it stays with the client, which starts `sump connect` in it.
pub fn movable<'a>(
    editor: &Editor<'_>,
    entry: &Entry<'a>,
    launch: &Launch<'a>,
    argv: &'a [&'a str],
    settings: &Settings,
) -> Result<Movable<'a>, String> {
    if entry.is_disabled() {
        return Err("it is disabled, and the daemon would offer it".into());
    }
    let is_set = |node: &Node| match &node.value {
        Value::Null | Value::Bool(false) => false,
        Value::List(items) => !items.is_empty(),
        _ => true,
    };
    for key in ["envFile", "env_vars", "sandboxEnabled"] {
        if entry.node.get(key).is_some_and(is_set) {
            return Err(format!("only the client applies its `{key}`"));
        }
    }
    let mut env = BTreeMap::new();
    if let Some(table) = launch.table.get(launch.env_key()).filter(|table| is_set(table)) {
        if !matches!(table.value, Value::Table(_)) || !editor.is_in_one_piece(table) {
            return Err("its variables are not written as one table".into());
        }
        for member in table.members() {
            let value = member.node.scalar();
            let value = value.ok_or_else(|| format!("its variable {} has no text", member.key))?;
            env.insert(member.key.as_str(), value);
        }
    }
    if argv.iter().chain(env.values()).any(|text| names_a_variable(text)) {
        return Err("it names a variable that the client may have to expand".into());
    }
    let passes_on = |pair: &[&str]| {
        matches!(pair[0], "-e" | "--env") && !pair[1].contains('=') && !env.contains_key(pair[1])
    };
    let program = Path::new(argv[0]);
    if (program.ends_with("docker") || program.ends_with("podman"))
        && argv.windows(2).any(passes_on)
    {
        return Err("it passes one of the client's own variables into a container".into());
    }
    let path = env.get("PATH").copied().unwrap_or(&settings.path);
    if !argv[0].contains('/') && !std::env::split_paths(path).any(|f| f.join(program).is_file()) {
        return Err("its command is not on this PATH, so the daemon would not find it".into());
    }
    Ok(Movable { argv, env })
}

/// In any client's spelling: `${…}`, `$NAME`, `{env:…}` or `{file:…}`.
pub fn names_a_variable(text: &str) -> bool {
    let starts_name = |c: char| c == '{' || c == '_' || c.is_ascii_alphabetic();
    text.split('$').skip(1).any(|after| after.starts_with(starts_name))
        || text.contains("{env:")
        || text.contains("{file:")
}

pub fn share(
    editor: &mut Editor<'_>,
    entry: &Entry<'_>,
    launch: &Launch<'_>,
    server: &str,
    settings: &Settings,
) -> Shared {
    let words = [&settings.sump, "connect", server].map(quote);
    let command = &launch.command;
    let mut values = Vec::new();
    let filled = |key, items: &[String], [open, close]: [&str; 2]| match launch.table.get(key) {
        Some(node) if !matches!(node.value, Value::Null) => editor.refilled(node, items),
        _ => format!("{open}{}{close}", items.join(", ")),
    };
    if launch.is_one_list() {
        values.push((&*command.key, editor.refilled(&command.node, &words)));
    } else {
        values.push((&*command.key, words[0].clone()));
        values.push(("args", filled("args", &words[1..], ["[", "]"])));
    }
    // Left here, the variables would reach every server of a daemon that this entry starts.
    let moved = launch.table.get(launch.env_key()).map_or(&[][..], Node::members);
    let added = settings.finds_config.iter().map(|(name, value)| editor.pair(name, &quote(value)));
    let added: Vec<String> = added.collect();
    if !(moved.is_empty() && added.is_empty()) {
        values.push((launch.env_key(), filled(launch.env_key(), &added, ["{", "}"])));
    }

    let mut fields = Vec::new();
    for (key, after) in values {
        let node = launch.table.get(key);
        match node {
            Some(node) => editor.replace(editor.region(node), &after),
            None => editor.add_member(launch, key, &after),
        }
        fields.push(Field { key: key.into(), before: node.map(|n| editor.raw(n).into()), after });
    }
    Shared {
        keys: entry.keys.clone(),
        server: server.into(),
        program: launch.argv[0].into(),
        fields,
        env: moved
            .iter()
            .map(|member| (member.key.clone(), editor.raw(&member.node).into()))
            .collect(),
        added_env: settings.finds_config.iter().map(|(name, _)| name.to_string()).collect(),
    }
}

pub fn unshare(editor: &mut Editor<'_>, launch: &Launch<'_>, shared: &Shared) {
    for Field { key, before, after } in &shared.fields {
        let Some(member) = launch.table.member(key) else {
            // Some clients drop an empty table when they save.
            if !shared.env.is_empty() {
                let variables = merged_env(editor, None, shared).join(", ");
                editor.add_member(launch, key, &format!("{{{variables}}}"));
            }
            continue;
        };
        let region = editor.region(&member.node);
        let is_env = key == launch.env_key();
        let only_ours = member.node.members().iter().all(|m| shared.added_env.contains(&m.key));
        let untouched = only_ours && editor.document.text[region.start..].starts_with(after);
        match before {
            Some(before) if untouched => {
                editor.replace(region.start..region.start + after.len(), before)
            }
            Some(before) if !is_env || (only_ours && before == "null") => {
                editor.replace(region, before)
            }
            None if only_ours => editor.remove_member(launch, member),
            _ => {
                let variables = merged_env(editor, Some(&member.node), shared);
                let table = match member.node.value {
                    Value::Table(_) if editor.is_in_one_piece(&member.node) => {
                        editor.refilled(&member.node, &variables)
                    }
                    _ => format!("{{{}}}", variables.join(", ")),
                };
                editor.replace(region, table);
            }
        }
    }
}

/// The variables that moved out, and over them those that the user has set since.
fn merged_env(editor: &Editor<'_>, table: Option<&Node>, shared: &Shared) -> Vec<String> {
    let now = table.map_or(&[][..], Node::members).iter();
    let now: Vec<_> = now.filter(|member| !shared.added_env.contains(&member.key)).collect();
    let moved = shared.env.iter().filter(|(name, _)| now.iter().all(|member| member.key != *name));
    let moved = moved.map(|(name, value)| editor.pair(name, value));
    moved
        .chain(now.iter().map(|member| editor.pair(&member.key, editor.raw(&member.node))))
        .collect()
}
