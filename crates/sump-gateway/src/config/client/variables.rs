//! Expands the variables in a client's entry as that client does.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::context::FileContext;
use super::kind::Client;
use crate::config::document::read_text;
use crate::config::expand::{Lookup, expand, is_variable_name, within_size_limit};

/// Expands the values of one entry, and notes what that took.
pub struct Expander<'a> {
    client: Client,
    context: &'a FileContext,
    /// The config's folder, where `{file:…}` starts.
    folder: &'a Path,
    /// The files whose text was put in.
    pub files: RefCell<BTreeSet<PathBuf>>,
    /// The variables that were not set, where the client starts the server anyway.
    pub unset: RefCell<BTreeSet<String>>,
}

/// What a client puts in place of a variable that is not set.
enum IfUnset {
    AsWritten,
    Nothing,
}

impl<'a> Expander<'a> {
    pub fn new(client: Client, context: &'a FileContext, folder: &'a Path) -> Self {
        Self { client, context, folder, files: RefCell::default(), unset: RefCell::default() }
    }

    /// Expands `text` once: what a variable holds is never expanded again.
    pub fn expand(&self, text: &str, lookup: Lookup<'_>) -> Result<String, String> {
        let mut expanded = String::new();
        let mut rest = text;
        match self.client {
            Client::Zed | Client::Codex => return Ok(text.into()),
            Client::Unknown => return expand(text, lookup),
            // VS Code does this itself. For the others it only mends a path that could not work.
            _ if text == "~" || text.starts_with("~/") => {
                expanded = expand("~", lookup)?;
                rest = &text[1..];
            }
            _ => {}
        }
        while let Some(start) = rest.find(['$', '{']) {
            expanded += &rest[..start];
            rest = &rest[start..];
            let (written, inside) = self.reference(rest).unwrap_or((&rest[..1], ""));
            match inside {
                "" => expanded += written,
                _ => expanded += &self.value(written, inside, lookup)?,
            }
            within_size_limit(&expanded)?;
            rest = &rest[written.len()..];
        }
        Ok(expanded + rest)
    }

    /// The reference that `text` starts with, whole and without its `$` and braces.
    fn reference<'t>(&self, text: &'t str) -> Option<(&'t str, &'t str)> {
        let braced = |opening: usize| {
            let end = opening + text[opening..].find(['{', '}'])?;
            text[end..].starts_with('}').then(|| (&text[..=end], &text[opening..end]))
        };
        match self.client {
            Client::Opencode if text.starts_with("{env:") || text.starts_with("{file:") => {
                braced(1)
            }
            Client::Opencode => None,
            _ if text.starts_with("${") => braced(2),
            Client::Gemini | Client::Copilot => {
                let name = text.strip_prefix('$')?;
                let after =
                    name.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || c == '_');
                let name = &name[..name.len() - after.len()];
                Some((&text[..=name.len()], name))
            }
            _ => None,
        }
    }

    fn value(&self, written: &str, inside: &str, lookup: Lookup<'_>) -> Result<String, String> {
        let project = self.context.project.as_deref();
        let from_project = |part: fn(&Path) -> Option<&str>| {
            project.and_then(part).map(String::from).ok_or_else(|| {
                format!("only a project's own file can use `{written}`; write its value")
            })
        };
        match (inside, inside.split_once(':')) {
            ("workspaceFolder" | "workspaceRoot", _) => return from_project(Path::to_str),
            ("workspaceFolderBasename", _) => return from_project(|it| it.file_name()?.to_str()),
            ("pathSeparator" | "/", _) => return Ok("/".into()),
            ("userHome", _) => return expand("~", lookup),
            (_, Some(("input" | "config" | "command" | "workspaceFolder", _))) => {
                return Err(format!("only the client can expand `{written}`; write its value"));
            }
            (_, Some(("file", path))) => return self.text_of(path, lookup),
            _ => {}
        }
        let reference = inside.trim_start_matches("env:");
        let (name, default) = reference.split_once(":-").unzip();
        let name = name.unwrap_or(reference);
        if !is_variable_name(name) {
            return Ok(written.into());
        }
        let is_project = matches!(name, "CLAUDE_PROJECT_DIR" | "CLAUDE_PLUGIN_ROOT");
        let project = project.filter(|_| is_project).and_then(Path::to_str).map(String::from);
        let value = project.or_else(|| lookup(name));
        let value = value.filter(|value| default.is_none() || !value.is_empty());
        if let Some(value) = value.or(default.map(String::from)) {
            return Ok(value);
        }
        let if_unset = match self.client {
            // Claude Code refuses the entry too, so this gives sump's own error.
            Client::ClaudeCode => return expand(&format!("${{{name}}}"), &|_| None),
            Client::Gemini | Client::Copilot | Client::Cline | Client::ClaudeDesktop => {
                IfUnset::AsWritten
            }
            _ if inside.starts_with("env:") => IfUnset::Nothing,
            _ => IfUnset::AsWritten,
        };
        // Without braces it may be the rest of a password, which no warning may show.
        if written.ends_with('}') {
            self.unset.borrow_mut().insert(name.into());
        }
        Ok(match if_unset {
            IfUnset::AsWritten => written.into(),
            IfUnset::Nothing => String::new(),
        })
    }

    fn text_of(&self, path: &str, lookup: Lookup<'_>) -> Result<String, String> {
        let path = self.folder.join(expand(path, lookup)?);
        self.files.borrow_mut().insert(path.clone());
        let text = read_text(&path).map_err(|error| error.to_string())?;
        Ok(sump_wire::text::without_bom(text.as_str()).trim().into())
    }
}
