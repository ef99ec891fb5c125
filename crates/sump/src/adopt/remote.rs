//! Turns the entry of a remote server into one that runs `sump connect`, and back.
//!
//! The address becomes the command and the headers become the arguments, each in its own place. So
//! the entry's other keys and its comments stay where they are.

use sump_gateway::config::client::{Client, Entry, Launch, URL_SPELLINGS};
use sump_gateway::config::document::Member;

use super::edit::{Editor, quote};
use super::record::{Field, Shared};
use super::settings::Settings;

pub struct RemoteEntry<'a> {
    entry: &'a Entry<'a>,
    url: &'a Member,
}

impl<'a> RemoteEntry<'a> {
    /// Fails with the reason if the entry is written in a way that could not be put back.
    pub fn new(editor: &Editor<'_>, entry: &'a Entry<'a>) -> Result<Self, &'static str> {
        let table = entry.transport();
        let url = entry.url().ok_or("it has no address")?;
        let others = URL_SPELLINGS.iter().chain(&["command", "args"]);
        if others.filter_map(|key| table.member(key)).count() > 1 {
            return Err("it has a second address, or a command too");
        }
        if entry.headers().is_some_and(|headers| editor.has_header(&headers.node)) {
            return Err("its headers are a table of their own; write them in braces");
        }
        Ok(Self { entry, url })
    }

    /// The address without its user, path and query, any of which may hold a key.
    pub fn outline(&self) -> String {
        let url = self.url.node.text().unwrap_or_default();
        let (scheme, rest) = url.split_once("://").unwrap_or_default();
        let authority = rest.split(['/', '?', '#']).next().unwrap_or_default();
        format!("{scheme}://{}/…", authority.rsplit('@').next().unwrap_or_default())
    }

    pub fn share(&self, editor: &mut Editor<'_>, server: &str, settings: &Settings) -> Shared {
        let (table, headers) = (self.entry.transport(), self.entry.headers());
        let words = [&settings.sump, "connect", server].map(quote);
        let env =
            settings.finds_config.iter().map(|(name, value)| editor.pair(name, &quote(value)));
        let env = format!("{{{}}}", env.collect::<Vec<_>>().join(", "));
        let needs_env = settings.finds_config.is_some();

        // Each new key and value, with the member whose place it takes.
        let mut members = Vec::new();
        if self.entry.client == Client::Opencode {
            members.push(("command", format!("[{}]", words.join(", ")), Some(self.url)));
            if needs_env || headers.is_some() {
                members.push(("environment", env, headers));
            }
            members.push(("type", quote("local"), table.member("type")));
        } else {
            members.push(("command", words[0].clone(), Some(self.url)));
            members.push(("args", format!("[{}]", words[1..].join(", ")), headers));
            if needs_env {
                members.push(("env", env, table.member("env")));
            }
            let kinds = ["type", "transportType"].map(|key| Some((key, table.member(key)?)));
            members
                .extend(kinds.into_iter().flatten().map(|it| (it.0, quote("stdio"), Some(it.1))));
        }

        let mut fields = Vec::new();
        for (key, after, old) in members {
            match old {
                Some(old) => editor.replace_member(old, &editor.key(key), &after),
                None => editor.add_member(table, self.url, key, &after),
            }
            fields.push(Field {
                key: key.into(),
                key_before: old.map(|old| editor.raw_key(old).into()),
                before: old.map(|old| editor.raw(&old.node).into()),
                after,
            });
        }
        let moved = headers.map_or(&[][..], |headers| headers.node.members()).iter();
        Shared {
            keys: self.entry.keys.clone(),
            server: server.into(),
            program: self.outline(),
            remote: true,
            fields,
            env: moved.map(|it| (it.key.clone(), editor.raw(&it.node).into())).collect(),
            added_env: vec![],
        }
    }
}

pub fn unshare(editor: &mut Editor<'_>, launch: &Launch<'_>, shared: &Shared) {
    for Field { key, key_before, before, .. } in &shared.fields {
        match (launch.table.member(key), key_before.as_ref().zip(before.as_ref())) {
            (Some(member), Some((key, value))) => editor.replace_member(member, key, value),
            (Some(member), None) => editor.remove_member(launch.table, launch.command, member),
            // Some clients drop an empty table when they save.
            (None, Some((key, value))) => {
                editor.add_member(
                    launch.table,
                    launch.command,
                    key.trim_matches(['"', '\'']),
                    value,
                );
            }
            (None, None) => {}
        }
    }
}
