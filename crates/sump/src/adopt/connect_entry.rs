//! Adds an entry that runs `sump connect NAME` to a client's config, and removes it.

use std::ops::Range;

use sump_gateway::config::client::{Client, Entry, entries};
use sump_gateway::config::document::{Document, Syntax, Value};

use super::client_file::ClientFile;
use super::edit::{Editor, line_end_of, quote};
use super::record::Added;
use super::settings::Settings;
use crate::exit::usage;

/// The edited file, and the text that was put into it.
pub fn insert(
    document: &Document,
    client: Client,
    server: &str,
    settings: &Settings,
) -> anyhow::Result<(Document, String)> {
    let mut editor = Editor::new(document);
    let (key, members) = (client.servers_key(), members(&editor, client, server, settings));
    let inserted = match (document.syntax, document.root.member(key)) {
        (Syntax::Toml, _) => {
            let (line_end, end) = (line_end_of(&document.text), document.text.len());
            let lines = members.join(line_end);
            let block = format!("{line_end}[{key}.{server}]{line_end}{lines}{line_end}");
            editor.replace(end..end, &block);
            block
        }
        (Syntax::Json, servers) => {
            let entry = editor.pair(server, &format!("{{ {} }}", members.join(", ")));
            match servers {
                Some(servers) if matches!(servers.node.value, Value::Table(_)) => {
                    editor.insert_first(&servers.node, &[entry])
                }
                Some(servers) => {
                    let problem = format!("`{key}` is not a table of servers");
                    return Err(usage(document.error(servers.key_span.start, problem)));
                }
                None => {
                    let lines = [editor.pair(key, "{"), format!("  {entry}"), "}".into()];
                    editor.insert_first(&document.root, &lines)
                }
            }
        }
    };
    Ok((editor.finish().map_err(|error| usage(format!("{error:#}")))?, inserted))
}

/// The entry's keys and values, as this client wants them.
fn members(editor: &Editor<'_>, client: Client, server: &str, settings: &Settings) -> Vec<String> {
    let words = [&settings.sump, "connect", server].map(quote);
    let mut members = match client {
        Client::Opencode | Client::Copilot => vec![("type", quote("local"))],
        Client::ClaudeCode | Client::VsCode => vec![("type", quote("stdio"))],
        _ => vec![],
    };
    if client == Client::Opencode {
        members.push(("command", format!("[{}]", words.join(", "))));
    } else {
        members.push(("command", words[0].clone()));
        members.push(("args", format!("[{}]", words[1..].join(", "))));
    }
    if let Some((name, value)) = &settings.finds_config {
        let key = if client == Client::Opencode { "environment" } else { "env" };
        members.push((key, format!("{{ {} }}", editor.pair(name, &quote(value)))));
    }
    if client == Client::Copilot {
        members.push(("tools", r#"["*"]"#.into()));
    }
    members.iter().map(|(key, value)| editor.pair(key, value)).collect()
}

/// `document` without the first entry that `is_it` accepts, and that entry's label. `None` if there
/// is no such entry. One at a time, since a removal decides which comma the next one takes.
pub fn remove(
    document: &Document,
    file: &ClientFile,
    added: &[Added],
    is_it: impl Fn(&Entry<'_>) -> bool,
) -> anyhow::Result<Option<(Document, String)>> {
    let entries = entries(document, &file.context);
    let Some(entry) = entries.iter().find(|entry| is_it(entry)) else { return Ok(None) };
    let mut editor = Editor::new(document);
    match added.iter().find_map(|added| untouched_insertion(document, entry, &added.text)) {
        Some(range) => editor.replace(range, ""),
        None => editor.remove_entry(entry.siblings, entry.member)?,
    }
    Ok(Some((editor.finish()?, entry.label())))
}

/// Where `inserted` stands, if it is still all of `entry` and nothing around it depends on it.
fn untouched_insertion(
    document: &Document,
    entry: &Entry<'_>,
    inserted: &str,
) -> Option<Range<usize>> {
    let text = &document.text;
    let mut ranges = text.match_indices(inserted).map(|(start, _)| start..start + inserted.len());
    let range = ranges.find(|range| range.contains(&entry.member.key_span.start))?;
    let (before, after) = (&text[..range.start], &text[range.end..]);
    let stands_alone = match document.syntax {
        Syntax::Toml => {
            entry.node().end() <= range.end && (after.is_empty() || before.ends_with('\n'))
        }
        Syntax::Json => {
            let is_only_member = before.ends_with('{') && after.trim_start().starts_with('}');
            inserted.ends_with(',') || is_only_member
        }
    };
    stands_alone.then_some(range)
}
