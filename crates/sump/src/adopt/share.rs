//! Points one entry at `sump connect`, and back at its own command.

use sump_gateway::config::client::{Entry, Launch};
use sump_gateway::config::document::{Node, Value};

use super::edit::{Editor, quote};
use super::record::{Field, Shared};
use super::settings::Settings;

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
            None => editor.add_member(launch.table, launch.command, key, &after),
        }
        fields.push(Field {
            key: key.into(),
            key_before: None,
            before: node.map(|n| editor.raw(n).into()),
            after,
        });
    }
    Shared {
        keys: entry.keys.clone(),
        server: server.into(),
        program: launch.argv[0].into(),
        remote: false,
        fields,
        env: moved
            .iter()
            .map(|member| (member.key.clone(), editor.raw(&member.node).into()))
            .collect(),
        added_env: settings.finds_config.iter().map(|(name, _)| name.to_string()).collect(),
    }
}

pub fn unshare(editor: &mut Editor<'_>, launch: &Launch<'_>, shared: &Shared) {
    for Field { key, before, after, .. } in &shared.fields {
        let Some(member) = launch.table.member(key) else {
            // Some clients drop an empty table when they save.
            if !shared.env.is_empty() {
                let variables = merged_env(editor, None, shared).join(", ");
                editor.add_member(launch.table, launch.command, key, &format!("{{{variables}}}"));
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
            None if only_ours => editor.remove_member(launch.table, launch.command, member),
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
