//! What sump's config needs to know to reach a server, and which clients' entries can give that.

use std::collections::BTreeMap;
use std::path::Path;

use sump_gateway::config::client::{Client, Entry, Launch};
use sump_gateway::config::document::{Node, Value};

use super::edit::Editor;
use super::settings::Settings;

/// All of it is literal: nothing in it is to be expanded.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Definition {
    pub target: Target,
    /// A command's variables, or the headers for an address.
    pub values: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Target {
    /// The program and its arguments. Never empty.
    Command(Vec<String>),
    Url(String),
}

impl Definition {
    /// The key of `values` in sump's config.
    pub fn values_key(&self) -> &'static str {
        match self.target {
            Target::Command(_) => "env",
            Target::Url(_) => "headers",
        }
    }

    /// The server whose command line is `argv`, or why the daemon could not run it with the same
    /// meaning. A `cwd` is no obstacle: it stays with the client, which starts `sump connect` in it.
    pub fn of_command(
        editor: &Editor<'_>,
        entry: &Entry<'_>,
        launch: &Launch<'_>,
        argv: &[&str],
        settings: &Settings,
    ) -> Result<Self, String> {
        refuse_clients_own(entry, &["envFile", "env_vars", "sandboxEnabled"])?;
        let mut env = pairs(editor, launch.table.get(launch.env_key()), "variable")?;
        refuse_variables(argv.iter().copied().chain(env.values().map(String::as_str)))?;
        let mut argv: Vec<String> = argv.iter().map(|word| word.to_string()).collect();
        // VS Code expands a leading `~` in each word, and adds the entry's PATH to its own.
        if entry.client == Client::VsCode {
            for word in argv.iter_mut().filter(|word| *word == "~" || word.starts_with("~/")) {
                word.replace_range(..1, &settings.user_home.to_string_lossy());
            }
            if let Some(path) = env.get_mut("PATH") {
                *path = format!("{}:{path}", settings.path);
            }
        }
        let passes_on = |pair: &[String]| {
            matches!(&*pair[0], "-e" | "--env")
                && !pair[1].contains('=')
                && !env.contains_key(&pair[1])
        };
        let program = Path::new(&argv[0]);
        if (program.ends_with("docker") || program.ends_with("podman"))
            && argv.windows(2).any(passes_on)
        {
            return Err("it passes one of the client's own variables into a container".into());
        }
        if !can_be_found(&argv[0], env.get("PATH").unwrap_or(&settings.path)) {
            return Err("its command is not on this PATH, so the daemon would not find it".into());
        }
        Ok(Self { target: Target::Command(argv), values: env })
    }

    /// The remote server of this entry, or why the daemon could not reach it as the client does.
    pub fn of_remote(editor: &Editor<'_>, entry: &Entry<'_>) -> Result<Self, String> {
        let logins = ["oauth", "auth", "authProviderType", "scopes", "oauth_resource"];
        refuse_clients_own(entry, &logins)?;
        refuse_clients_own(entry, &["headersHelper", "bearer_token_env_var", "env_http_headers"])?;
        let url = entry.url().and_then(|url| url.node.text()).unwrap_or_default().trim();
        let headers = entry.headers().map(|headers| &headers.node);
        let headers = pairs(editor, headers, "header")?;
        refuse_variables([url].into_iter().chain(headers.values().map(String::as_str)))?;
        if !url.starts_with("http://") && !url.starts_with("https://") {
            return Err("its address does not start with http:// or https://".into());
        }
        Ok(Self { target: Target::Url(url.into()), values: headers })
    }
}

/// Whether `program` is a path, or the name of a file in one of the folders of `search_path`.
pub fn can_be_found(program: &str, search_path: &str) -> bool {
    program.contains('/') || std::env::split_paths(search_path).any(|it| it.join(program).is_file())
}

fn is_set(node: &Node) -> bool {
    match &node.value {
        Value::Null | Value::Bool(false) => false,
        Value::List(items) => !items.is_empty(),
        _ => true,
    }
}

fn refuse_clients_own(entry: &Entry<'_>, keys: &[&str]) -> Result<(), String> {
    if entry.is_disabled() {
        return Err("it is disabled, and the daemon would offer it".into());
    }
    match keys.iter().find(|key| entry.node().get(key).is_some_and(is_set)) {
        Some(key) => Err(format!("only the client applies its `{key}`")),
        None => Ok(()),
    }
}

fn refuse_variables<'a>(mut texts: impl Iterator<Item = &'a str>) -> Result<(), String> {
    if texts.any(names_a_variable) {
        return Err("it names a variable that the client may have to expand".into());
    }
    Ok(())
}

/// In any client's spelling: `${…}`, `$NAME`, `{env:…}` or `{file:…}`.
pub fn names_a_variable(text: &str) -> bool {
    let starts_name = |c: char| c == '{' || c == '_' || c.is_ascii_alphabetic();
    text.split('$').skip(1).any(|after| after.starts_with(starts_name))
        || text.contains("{env:")
        || text.contains("{file:")
}

/// The names and values in `table`. Errors call one of them a `noun`.
fn pairs(
    editor: &Editor<'_>,
    table: Option<&Node>,
    noun: &str,
) -> Result<BTreeMap<String, String>, String> {
    let mut pairs = BTreeMap::new();
    let Some(table) = table.filter(|table| is_set(table)) else { return Ok(pairs) };
    if !matches!(table.value, Value::Table(_)) || !editor.is_in_one_piece(table) {
        return Err(format!("its {noun}s are not written as one table"));
    }
    for member in table.members() {
        let value = member.node.scalar();
        let value = value.ok_or_else(|| format!("its {noun} {} has no text", member.key))?;
        pairs.insert(member.key.clone(), value.into());
    }
    Ok(pairs)
}
